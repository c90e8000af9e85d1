package codec

import (
	"reflect"
	"time"
)

// Flat reports whether a T holds no pointer at all, and so cannot share memory with anything.
func Flat[T any]() bool { return onlyValues(reflect.TypeFor[T](), false) }

// Immutable reports whether a copy of a T is safe from changes to the original.
func Immutable[T any]() bool { return onlyValues(reflect.TypeFor[T](), true) }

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
