// Package codec adds to a serde what every caller needs: nulls, and panics turned into errors.
package codec

import (
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/freshet-go/freshet/serde"
)

// Codec is a serde that knows null. It is safe for concurrent use.
type Codec[T any] struct {
	serde  serde.Serde[T]
	isNull func(T) bool
}

// New wraps s.
func New[T any](s serde.Serde[T]) Codec[T] { return Codec[T]{s, NullTest[T]()} }

// IsNull reports whether v stands for null.
func (c Codec[T]) IsNull(v T) bool { return c.isNull != nil && c.isNull(v) }

// Append adds the bytes of v, which is not null, to dst. The result is never nil.
func (c Codec[T]) Append(sc *serde.Context, dst []byte, v T) (out []byte, err error) {
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
	}()
	if out, err = c.serde.Append(sc, dst, v); out == nil {
		out = []byte{}
	}
	returned = true
	return out, err
}

// Encode returns v's bytes in new memory, or nil for null.
func (c Codec[T]) Encode(sc *serde.Context, v T) ([]byte, error) {
	if c.IsNull(v) {
		return nil, nil
	}
	return c.Append(sc, nil, v)
}

// Decode reads a value. Null gives the zero value without asking the serde.
func (c Codec[T]) Decode(sc *serde.Context, data []byte) (v T, err error) {
	if data == nil {
		return v, nil
	}
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
	}()
	v, err = c.serde.Decode(sc, data)
	returned = true
	return v, err
}

// NullTest returns T's test for null if T is a serde.Optional, and nil for every other type.
func NullTest[T any]() func(T) bool {
	test, _ := nullTest(reflect.TypeFor[T]()).(func(T) bool)
	return test
}

func nullTest(t reflect.Type) any {
	if !IsOptional(t) {
		return nil
	}
	method, _ := t.MethodByName("IsNull")
	return method.Func.Interface()
}

// IsOptional reports whether t is a serde.Optional.
func IsOptional(t reflect.Type) bool {
	return t.PkgPath() == reflect.TypeFor[serde.Header]().PkgPath() && strings.HasPrefix(t.Name(), "Optional[")
}

// Panic is a panic in a user's code.
type Panic struct {
	Value string
	Stack string
}

func (p *Panic) Error() string { return "panic: " + p.Value }

// Recover stores a panic in err as a *Panic. It must be deferred.
func Recover(err *error) {
	if v := recover(); v != nil {
		*err = Caught(v)
	}
}

// Caught makes a *Panic of what recover returned. It is for code that runs for every record, which
// saves the call to recover unless it is panicking.
func Caught(v any) error { return &Panic{Value: fmt.Sprint(v), Stack: string(debug.Stack())} }
