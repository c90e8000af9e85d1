package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// ErrUnexported says that storing a value as JSON would drop a field that is set. No error policy
// skips it, since the type is at fault and not the record.
var ErrUnexported = errors.New("is not exported, so the store would lose it")

// CheckUnexported returns a function that fails for a value of which s would drop an unexported field
// that is set. It is nil if s can drop none, or does not say that it writes JSON.
func (s Serde) CheckUnexported() func(v Ref) error {
	inner, _ := innermost(s.Serde)
	described, ok := inner.(interface{ Format() (string, reflect.Type) })
	if !ok {
		return nil
	}
	if _, asJSON := described.Format(); asJSON == nil || !hasUnexported(s.Type.Reflect, map[reflect.Type]bool{}) {
		return nil
	}
	walk := walks{}.of(s.Type.Reflect)
	return func(v Ref) error { return walk.check(reflect.ValueOf(v).Elem()) }
}

// parts returns the types within t that JSON writes, by field index or 0 for an element, and the
// indexes of the unexported fields that it drops.
func parts(t reflect.Type) (written map[int]reflect.Type, dropped []int) {
	pointer := reflect.PointerTo(t)
	protobuf := pointer.Implements(reflect.TypeFor[interface{ ProtoMessage() }]()) // Its unexported fields are only caches.
	switch kind := t.Kind(); {
	case IsOptional(t):
		return map[int]reflect.Type{0: t.Field(0).Type}, nil
	case protobuf, pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return nil, nil
	case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, kind):
		return map[int]reflect.Type{0: t.Elem()}, nil
	case kind != reflect.Struct:
		return nil, nil
	}
	written = map[int]reflect.Type{}
	for f := range t.Fields() {
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case f.Tag.Get("json") == "-":
		case f.IsExported(), f.Anonymous && inner.Kind() == reflect.Struct:
			written[f.Index[0]] = f.Type
		default:
			dropped = append(dropped, f.Index[0])
		}
	}
	return written, dropped
}

func hasUnexported(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	written, dropped := parts(t)
	for _, inner := range written {
		if hasUnexported(inner, seen) {
			return true
		}
	}
	return len(dropped) > 0
}

// walk visits only the parts of a type that lead to unexported fields.
type walk struct {
	dropped []int
	within  map[int]*walk
}

type walks map[reflect.Type]*walk

func (known walks) of(t reflect.Type) *walk {
	if known[t] != nil {
		return known[t]
	}
	written, dropped := parts(t)
	w := &walk{dropped, map[int]*walk{}}
	known[t] = w
	for i, inner := range written {
		if hasUnexported(inner, map[reflect.Type]bool{}) {
			w.within[i] = known.of(inner)
		}
	}
	return w
}

// check takes a value that has been encoded, and so has no cycle.
func (w *walk) check(v reflect.Value) (err error) {
	for _, i := range w.dropped {
		if !v.Field(i).IsZero() {
			return fmt.Errorf("the field %s of %s %w: capitalise its name, or tag it `json:\"-\"` if it need not be kept", v.Type().Field(i).Name, v.Type(), ErrUnexported)
		}
	}
	for i, inner := range w.within {
		switch v.Kind() {
		case reflect.Struct:
			err = inner.check(v.Field(i))
		case reflect.Pointer:
			if !v.IsNil() {
				err = inner.check(v.Elem())
			}
		case reflect.Map:
			for entry := v.MapRange(); err == nil && entry.Next(); {
				err = inner.check(entry.Value())
			}
		default:
			for j := 0; err == nil && j < v.Len(); j++ {
				err = inner.check(v.Index(j))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
