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

// all returns the values of every option of that name, which thereby has a meaning in this call.
func all[T any](c *call, name string) []T {
	var values []T
	for i, o := range c.options {
		if o.name != name {
			continue
		}
		if v, ok := o.value.(T); ok {
			values = append(values, v)
		} else if !c.used[i] {
			c.fail("the option %s was given a %T, but needs a %s here", name, o.value, reflect.TypeFor[T]())
		}
		c.used[i] = true
	}
	return values
}

// option returns the last value of the option.
func option[T any](c *call, name string) (value T, ok bool) {
	if values := all[T](c, name); len(values) > 0 {
		return values[len(values)-1], true
	}
	return value, false
}

// flag reports whether an option that takes no value was given.
func flag(c *call, name string) bool { return len(all[bool](c, name)) > 0 }
