// Package serde turns Go values into Kafka bytes and back.
//
// The built-in serdes give the same bytes as Java's. Null is not a serde's concern: callers
// deal with it first, and [Optional] is the one type that stands for it. A format that has a null
// of its own reports it with [ErrNull].
package serde

import (
	"context"
	"errors"
	"fmt"
)

// Serde converts values of one type. It must be safe for concurrent use. A serde for keys must
// give equal bytes for equal values, since a key's identity is its bytes.
type Serde[T any] interface {
	// Append adds v's bytes to dst and returns the result.
	Append(c *Context, dst []byte, v T) ([]byte, error)
	// Decode reads one value. It may keep data, and must not change it.
	Decode(c *Context, data []byte) (T, error)
}

// Context tells a serde where the bytes belong. It is valid only during the call.
//
// Stores keep no headers, except for the buffer of streams.JoinGrace. So if a serde of your own reads an input
// and also serves a store, an app decodes each record that has headers twice, to learn whether it needs them.
type Context struct {
	// Context ends with the run or send that the call is part of.
	Context context.Context
	// Topic is the topic written or read; for a store, its changelog.
	Topic string
	// IsKey tells keys from values.
	IsKey bool
	// Headers are the record's. Append may add to them, and must not change those present.
	// What is stored has none, so a store's serde must keep the whole value in its bytes.
	Headers []Header
}

// Header is a record header. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

// Topic is a topic's name and the serdes of its keys and values. Sources, sinks, producers and
// tests share one value, so that they cannot disagree about its types.
type Topic[K, V any] struct {
	Name  string
	Key   Serde[K]
	Value Serde[V]
}

// NewTopic describes a topic. It does not create it.
func NewTopic[K, V any](name string, key Serde[K], value Serde[V]) Topic[K, V] {
	return Topic[K, V]{Name: name, Key: key, Value: value}
}

// ErrNull is what Decode returns for bytes that stand for no value, such as JSON's null for a struct.
// The key or value is then treated as Kafka's null.
var ErrNull = errors.New("the bytes stand for null")

// ErrOutage marks a failure of a service rather than of a record. An app never skips or
// dead-letters a record for it: it goes back to its last commit and tries again.
var ErrOutage = errors.New("outage")

// Outage wraps err so that it matches [ErrOutage]. Serdes and callbacks may return it. It returns
// nil for nil.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrOutage, err)
}

// Funcs makes a serde from a pair of functions that need no [Context].
func Funcs[T any](appendTo func(dst []byte, v T) ([]byte, error), decode func(data []byte) (T, error)) Serde[T] {
	return funcs[T]{appendTo, decode}
}

type funcs[T any] struct {
	appendTo func([]byte, T) ([]byte, error)
	decode   func([]byte) (T, error)
}

func (f funcs[T]) Append(_ *Context, dst []byte, v T) ([]byte, error) { return f.appendTo(dst, v) }
func (f funcs[T]) Decode(_ *Context, data []byte) (T, error)          { return f.decode(data) }
