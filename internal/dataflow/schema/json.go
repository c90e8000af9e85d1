package schema

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// forms finds what encoding/json makes of types. It holds those of the named ones that it has met.
type forms map[reflect.Type]*form

func (known forms) of(t reflect.Type) *form {
	if known[t] != nil {
		return known[t]
	}
	f := new(form)
	if t.Name() != "" && !codec.IsOptional(t) {
		known[t] = f
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		f.kind = "time"
	case codec.IsOptional(t):
		f.kind, f.elem = nullable, known.of(t.Field(0).Type)
	case t == reflect.TypeFor[json.Number](), implements[json.Marshaler](t), implements[json.Unmarshaler](t):
		f.kind = custom
	case implements[encoding.TextMarshaler](t):
		f.kind = text
	case kind == reflect.Interface:
		f.kind = anything
	case kind == reflect.Pointer:
		f.kind, f.elem = nullable, known.of(t.Elem())
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !implements[json.Marshaler](t.Elem()) && !implements[encoding.TextMarshaler](t.Elem()):
		f.kind = "base64"
	case kind == reflect.Slice:
		f.kind, f.elem = list, known.of(t.Elem())
	case kind == reflect.Array:
		f.kind, f.length, f.elem = array, t.Len(), known.of(t.Elem())
	case kind == reflect.Map:
		f.kind, f.key, f.elem = mapping, &form{kind: scalar(t.Key())}, known.of(t.Elem())
		if f.key.kind != "string" && implements[encoding.TextMarshaler](t.Key()) {
			f.key.kind = text
		}
	case kind == reflect.Struct:
		f.kind, f.fields = object, known.fields(t)
	default:
		f.kind = scalar(t)
	}
	return f
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func scalar(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Int:
		return "int64"
	case kind == reflect.Uint, kind == reflect.Uintptr:
		return "uint64"
	case kind <= reflect.Float64, kind == reflect.String:
		return kind.String()
	}
	return custom // It has no JSON.
}

// member is a struct's field, or that of a struct embedded in it.
type member struct {
	name    string
	typ     reflect.Type
	options []string
	// Of the members with one name, the one with the lowest rank is written. A tie hides them all.
	rank int
}

func (known forms) fields(t reflect.Type) (fields []field) {
	all := members([]reflect.Type{t})
	for i, m := range all {
		hides := func(other member) bool { return other.name == m.name && other.rank <= m.rank }
		if slices.ContainsFunc(all[:i], hides) || slices.ContainsFunc(all[i+1:], hides) {
			continue
		}
		f := field{name: m.name, form: known.of(m.typ)}
		for _, option := range omitOptions {
			if slices.Contains(m.options, option) {
				f.omit = append(f.omit, option)
			}
		}
		if slices.Contains(m.options, "string") {
			f.form = quoted(m.typ, f.form)
		}
		fields = append(fields, f)
	}
	return fields
}

var omitOptions = []string{"omitempty", "omitzero"}

const quotedPrefix = "quoted_"

// quoted applies the tag's option string, which only plain scalars take.
func quoted(t reflect.Type, f *form) *form {
	if t.Kind() == reflect.Pointer && t.Name() == "" && t.Elem().Kind() != reflect.Pointer {
		return &form{kind: nullable, elem: quoted(t.Elem(), f.elem)}
	}
	if f.kind == custom || f.kind != scalar(t) {
		return f
	}
	return &form{kind: quotedPrefix + f.kind}
}

// members lists those of the last struct in path, each of which is embedded in the one before.
func members(path []reflect.Type) (all []member) {
	for sf := range path[len(path)-1].Fields() {
		inner, tag := sf.Type, sf.Tag.Get("json")
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct
		options := strings.Split(tag, ",")
		switch m := (member{options[0], sf.Type, options[1:], 2 * len(path)}); {
		case tag == "-", !sf.IsExported() && !embedded:
		case validName(m.name):
			all = append(all, m)
		case !embedded:
			m.name, m.rank = sf.Name, m.rank+1
			all = append(all, m)
		case !slices.Contains(path, inner):
			all = append(all, members(append(slices.Clip(path), inner))...)
		}
	}
	return all
}

func validName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}
