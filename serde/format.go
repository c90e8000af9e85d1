package serde

import (
	"reflect"
	"strconv"
)

// These methods are for the upgrade check. Format names a serde's encoding, and gives the type whose
// JSON it writes, if it does. Unwrap returns the serde whose bytes it passes on.

func (stringSerde) Format() (string, reflect.Type)  { return "String", nil }
func (bytesSerde) Format() (string, reflect.Type)   { return "Bytes", nil }
func (s integer[T]) Format() (string, reflect.Type) { return "Int" + strconv.Itoa(8*s.size), nil }
func (jsonSerde[T]) Format() (string, reflect.Type) { return "JSON", reflect.TypeFor[T]() }

func (jacksonSerde[T]) Format() (string, reflect.Type) { return "Jackson", reflect.TypeFor[T]() }

// named is a pair of functions whose encoding has a name.
type named[T any] struct {
	name string
	funcs[T]
}

func (n named[T]) Format() (string, reflect.Type) { return n.name, nil }

func (n nullable[T]) Unwrap() any { return n.inner }
