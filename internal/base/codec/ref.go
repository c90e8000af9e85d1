package codec

import (
	"errors"
	"reflect"

	"github.com/freshet-go/freshet/internal/base/fastjson"
	"github.com/freshet-go/freshet/serde"
)

// Ref is a *T that points at a key or value of a user's type T. Code that deals in Refs is compiled
// once for all types, where generic code is compiled again in each package that uses it. Making a
// Ref allocates nothing, and using one as another type panics.
type Ref any

// Type is what code that deals in Refs knows of their T.
type Type struct {
	Reflect reflect.Type
	// Flat is set if a T holds no pointer at all, and so cannot share memory with anything.
	Flat bool
	// Immutable is set if a copy of a T is safe from changes to the original.
	Immutable bool
	// Optional is set if T is a serde.Optional, and so can stand for null.
	Optional bool
	// Zero must not be written to.
	Zero Ref
	// Copy assigns one variable to another.
	Copy func(to, from Ref)

	serde reflect.Type // serde.Serde[T]
	json  reflect.Type // typedJSON[T]
	bind  func(s any) (appendFunc, decodeFunc)
}

type (
	appendFunc func(sc *serde.Context, dst []byte, v Ref) ([]byte, error)
	decodeFunc func(sc *serde.Context, data []byte, into Ref) error
)

// TypeOf describes T.
//
//go:noinline
func TypeOf[T any]() *Type {
	return newType(new(T), new(serde.Serde[T]), (*typedJSON[T])(nil), func(to, from Ref) { *to.(*T) = *from.(*T) }, func(s any) (appendFunc, decodeFunc) {
		typed, _ := s.(serde.Serde[T])
		return func(sc *serde.Context, dst []byte, v Ref) ([]byte, error) { return typed.Append(sc, dst, *v.(*T)) },
			func(sc *serde.Context, data []byte, into Ref) (err error) {
				*into.(*T), err = typed.Decode(sc, data)
				return err
			}
	})
}

func newType(zero, noSerde, noJSON Ref, assign func(to, from Ref), bind func(any) (appendFunc, decodeFunc)) *Type {
	t := reflect.TypeOf(zero).Elem()
	return &Type{
		Reflect: t, Flat: onlyValues(t, false), Immutable: onlyValues(t, true), Optional: IsOptional(t), Zero: zero, Copy: assign,
		serde: reflect.TypeOf(noSerde).Elem(), json: reflect.TypeOf(noJSON).Elem(), bind: bind,
	}
}

// New returns a new variable.
func (t *Type) New() Ref { return reflect.New(t.Reflect).Interface() }

// Clear sets a variable to its zero value.
func (t *Type) Clear(v Ref) { t.Copy(v, t.Zero) }

// IsNull reports whether v stands for null.
func (t *Type) IsNull(v Ref) bool { return t.Optional && isNull(v) }

func isNull(optional Ref) bool { return optional.(interface{ IsNull() bool }).IsNull() }

// Is reports whether both describe one type.
func (t *Type) Is(other *Type) bool { return t.Reflect == other.Reflect }

// SerdeType returns the type serde.Serde[T].
func (t *Type) SerdeType() reflect.Type { return t.serde }

// String names T as Go does.
func (t *Type) String() string { return t.Reflect.String() }

// With pairs the type with a serde.Serde[T], or with nil.
func (t *Type) With(s any) Serde { return Serde{t, s} }

// Serde is a type with its serde.
type Serde struct {
	Type *Type
	// Serde is a serde.Serde[T], or nil where none is known.
	Serde any
}

// SerdeOf hides the type of s.
func SerdeOf[T any](s serde.Serde[T]) Serde { return Serde{TypeOf[T](), s} }

// RefCodec is a [Codec] for Refs. It is safe for concurrent use.
type RefCodec struct {
	*Type
	// Copies is set if no decoded value shares memory with its bytes.
	Copies   bool
	appendTo appendFunc
	decode   decodeFunc
}

// Codec wraps the serde.
func (s Serde) Codec() RefCodec {
	c := RefCodec{Type: s.Type, Copies: s.Type.Flat}
	if j := refsOf(s.Serde); j != nil {
		c.appendTo, c.decode, c.Copies = j.append, j.decode, true // which allocate nothing
		return c
	}
	c.appendTo, c.decode = s.Type.bind(s.Serde)
	if j, ok := s.Serde.(interface{ Pointers() *fastjson.PointerCodec }); ok {
		c.appendTo, c.decode = inPlace(j.Pointers(), c.decode)
		c.Copies = true
	}
	return c
}

// Append adds the bytes of v, which is not null, to dst. The result is never nil.
func (c *RefCodec) Append(sc *serde.Context, dst []byte, v Ref) (out []byte, err error) {
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
	}()
	if out, err = c.appendTo(sc, dst, v); out == nil {
		out = []byte{}
	}
	returned = true
	return out, err
}

// Encode returns v's bytes in new memory, or nil for null.
func (c *RefCodec) Encode(sc *serde.Context, v Ref) ([]byte, error) {
	if c.IsNull(v) {
		return nil, nil
	}
	return c.Append(sc, nil, v)
}

// Decode reads a value into a variable. Null gives the zero value without asking the serde.
func (c *RefCodec) Decode(sc *serde.Context, data []byte, into Ref) (err error) {
	if data == nil {
		c.Clear(into)
		return nil
	}
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
	}()
	err = c.decode(sc, data, into)
	returned = true
	return err
}

// DecodeOrNull is Decode that reports a null, be it Kafka's or one that the serde finds in the bytes.
func (c *RefCodec) DecodeOrNull(sc *serde.Context, data []byte, into Ref) (null bool, err error) {
	if err = c.Decode(sc, data, into); err == nil {
		return data == nil || c.IsNull(into), nil
	}
	if errors.Is(err, serde.ErrNull) {
		c.Clear(into)
		return true, nil
	}
	return false, err
}
