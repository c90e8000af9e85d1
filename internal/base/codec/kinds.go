package codec

import (
	"reflect"
	"time"
)

func onlyValues(t reflect.Type, allowReadOnly bool) bool {
	if t.Kind() == reflect.String || t == reflect.TypeFor[time.Time]() {
		return allowReadOnly
	}
	switch t.Kind() {
	case reflect.Array:
		return onlyValues(t.Elem(), allowReadOnly)
	case reflect.Struct:
		for field := range t.Fields() {
			if !onlyValues(field.Type, allowReadOnly) {
				return false
			}
		}
		return true
	default:
		return t.Kind() <= reflect.Complex128
	}
}

// IsZero reports whether v is its type's zero value. It allocates, and is never inlined so that
// its callers' values stay on the stack.
//
//go:noinline
func IsZero[T any](v T) bool { return reflect.ValueOf(&v).Elem().IsZero() }
