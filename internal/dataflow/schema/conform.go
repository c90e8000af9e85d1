package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// scalars has a Go type for each form that holds no other.
var scalars = map[string]reflect.Type{"time": reflect.TypeFor[time.Time](), "base64": reflect.TypeFor[[]byte](), text: reflect.TypeFor[string]()}

func init() {
	for _, v := range []any{false, "", int8(0), int16(0), int32(0), int64(0), uint8(0), uint16(0), uint32(0), uint64(0), float32(0), float64(0)} {
		scalars[fmt.Sprintf("%T", v)] = reflect.TypeOf(v)
	}
}

// conformer checks valid JSON against a form as encoding/json would, and spells it as that would.
type conformer struct {
	use Use
	// doubt is about the first part that could not be checked, or that would be ignored.
	doubt string
}

func (c *conformer) conform(path string, f *form, value []byte) ([]byte, error) {
	if string(value) == "null" {
		return value, nil
	}
	switch f.kind {
	case nullable:
		return c.conform(path, f.elem, value)
	case object:
		return c.object(path, f, value)
	case mapping:
		return c.mapping(path, f, value)
	case list, array:
		return c.list(path, f, value)
	case custom, text:
		c.doubt = cmp.Or(c.doubt, placeOf(path)+" has a type that only the app's own code can read")
	}
	kind, quoted := strings.CutPrefix(f.kind, quotedPrefix)
	if scalars[kind] == nil {
		var compact bytes.Buffer
		err := json.Compact(&compact, value)
		return compact.Bytes(), err
	}
	inner, v := value, reflect.New(scalars[kind]).Interface()
	if quoted {
		var s string
		if json.Unmarshal(value, &s) != nil {
			return nil, mismatch(path, value, kind+" in quotes")
		}
		inner = []byte(s)
	}
	if json.Unmarshal(inner, v) != nil {
		return nil, mismatch(path, value, kind)
	} else if quoted {
		return Marshal(string(Marshal(v))), nil
	}
	return Marshal(v), nil
}

func (c *conformer) object(path string, f *form, value []byte) ([]byte, error) {
	var given map[string]json.RawMessage
	if json.Unmarshal(value, &given) != nil {
		return nil, mismatch(path, value, object)
	}
	members := make([][]byte, len(f.fields))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(f.fields, func(f field) bool { return f.name == name })
		if i < 0 {
			i = slices.IndexFunc(f.fields, func(f field) bool { return strings.EqualFold(f.name, name) })
		}
		var err error
		switch {
		case i >= 0:
			members[i], err = c.conform(path+"."+name, f.fields[i].form, given[name])
		case c.use == Key:
			err = fmt.Errorf("its type has no field %q", strings.TrimPrefix(path+"."+name, "."))
		default:
			c.doubt = cmp.Or(c.doubt, fmt.Sprintf("its type has no field %q, so the app would ignore that", strings.TrimPrefix(path+"."+name, ".")))
		}
		if err != nil {
			return nil, err
		}
	}
	var written [][]byte
	for i, field := range f.fields {
		if members[i] == nil && c.use == Key && len(field.omit) == 0 {
			return nil, fmt.Errorf("%s is missing", placeOf(path+"."+field.name))
		} else if members[i] != nil && !field.omits(members[i]) {
			written = append(written, slices.Concat(Marshal(field.name), []byte(":"), members[i]))
		}
	}
	return enclose("{", written, "}"), nil
}

// omits reports whether the field's options leave out a value, which is spelt as encoding/json does.
func (f field) omits(value []byte) bool {
	switch kind := f.form.kind; {
	case len(f.omit) == 0:
		return false
	case string(value) == "null":
		return true
	case kind == list || kind == mapping || kind == "base64":
		return len(value) == 2 && slices.Contains(f.omit, "omitempty")
	case kind == "time":
		return bytes.Equal(value, Marshal(time.Time{})) && slices.Contains(f.omit, "omitzero")
	default:
		return scalars[kind] != nil && slices.Contains([]string{"0", `""`, "false"}, string(value))
	}
}

func (c *conformer) mapping(path string, f *form, value []byte) ([]byte, error) {
	var given map[string]json.RawMessage
	if json.Unmarshal(value, &given) != nil {
		return nil, mismatch(path, value, object)
	}
	var written [][]byte
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := Marshal(name)
		if strings.Contains(f.key.kind, "int") {
			key = []byte(name)
		}
		if _, err := c.conform(path+"."+name, f.key, key); err != nil {
			return nil, err
		}
		member, err := c.conform(path+"."+name, f.elem, given[name])
		if err != nil {
			return nil, err
		}
		written = append(written, slices.Concat(Marshal(name), []byte(":"), member))
	}
	return enclose("{", written, "}"), nil
}

func (c *conformer) list(path string, f *form, value []byte) (_ []byte, err error) {
	var given []json.RawMessage
	if json.Unmarshal(value, &given) != nil {
		return nil, mismatch(path, value, list)
	} else if f.kind == array && len(given) != f.length {
		return nil, mismatch(path, value, fmt.Sprintf("list of %d", f.length))
	}
	written := make([][]byte, len(given))
	for i, item := range given {
		if written[i], err = c.conform(fmt.Sprintf("%s[%d]", path, i), f.elem, item); err != nil {
			return nil, err
		}
	}
	return enclose("[", written, "]"), nil
}

func enclose(open string, parts [][]byte, end string) []byte {
	return slices.Concat([]byte(open), bytes.Join(parts, []byte(",")), []byte(end))
}

func placeOf(path string) string {
	if path == "" {
		return "it"
	}
	return fmt.Sprintf("its field %q", strings.TrimPrefix(path, "."))
}

func mismatch(path string, value []byte, want string) error {
	return fmt.Errorf("%s is %s, which is no %s", placeOf(path), excerpt(value), want)
}
