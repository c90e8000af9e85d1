package streams

import "reflect"

// Option adjusts one call. Each says where it applies; anywhere else it is an error. The zero
// Option does nothing.
type Option struct {
	name  string
	value any
}

// Named labels a stateless operator in descriptions, errors and metrics, in place of its file and line.
func Named(name string) Option { return Option{"Named", name} }

// callback is the value of an option that takes a generic function.
type callback struct {
	typed any
	// refs is the form of it that deals in refs.
	refs any
}

// values returns the values of every option of that name, which thereby has a meaning in this call.
// Each must be of the type wanted, or be a callback that is.
func (c *call) values(name string, want reflect.Type) (values []any) {
	for i, o := range c.options {
		if o.name != name {
			continue
		}
		given := o.value
		if f, ok := given.(callback); ok {
			given = f.typed
		}
		if hasType(given, want) {
			values = append(values, o.value)
		} else if !c.used[i] {
			c.fail("the option %s was given a %T, but needs a %s here", name, given, want)
		}
		c.used[i] = true
	}
	return values
}

// hasType is a type assertion.
func hasType(v any, want reflect.Type) bool {
	t := reflect.TypeOf(v)
	return t == want || (t != nil && want.Kind() == reflect.Interface && t.Implements(want))
}

// value returns the last of values, or nil.
func (c *call) value(name string, want reflect.Type) any {
	if values := c.values(name, want); len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// callbackOf returns the refs form of an option's function, whose parameters and results must be
// those given. It is nil if the option is missing, or was given nil.
func callbackOf[F any](c *call, name string, parameters []reflect.Type, results ...reflect.Type) (f F, given bool) {
	found, given := c.value(name, reflect.FuncOf(parameters, results, false)).(callback)
	if given && !reflect.ValueOf(found.typed).IsNil() {
		f = found.refs.(F)
	}
	return f, given
}

// all is values for a type that is known.
func all[T any](c *call, name string) (values []T) {
	for _, v := range c.values(name, reflect.TypeFor[T]()) {
		values = append(values, v.(T))
	}
	return values
}

// option returns the last value of the option.
func option[T any](c *call, name string) (value T, ok bool) {
	value, ok = c.value(name, reflect.TypeFor[T]()).(T)
	return value, ok
}

// flag reports whether an option that takes no value was given.
func flag(c *call, name string) bool { return len(all[bool](c, name)) > 0 }
