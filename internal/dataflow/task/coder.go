package task

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// Coder is one operator's use of a serde for one topic or store. It reports its own failures.
type Coder[T any] struct {
	codec.Codec[T]
	op      *Op
	context serde.Context
	flat    bool
	// plain says that the serde is serde.String, which cannot fail and keeps nothing.
	plain  bool
	buffer []byte
}

// NewCoder binds s to an operator. For a store, topic is its changelog.
func NewCoder[T any](op *Op, s serde.Serde[T], topic string, isKey bool) *Coder[T] {
	return &Coder[T]{
		Codec: codec.New(s), op: op, flat: codec.Flat[T](), plain: any(s) == any(serde.String()),
		context: serde.Context{Context: op.Context, Topic: topic, IsKey: isKey},
	}
}

// SetTopic changes the topic that the serde is told.
func (c *Coder[T]) SetTopic(topic string) { c.context.Topic = topic }

// Bytes encodes v, giving nil for a null Optional. The result is valid until the next call.
// A failure goes to the error policy.
func (c *Coder[T]) Bytes(v T) ([]byte, bool) {
	data, err := c.TryBytes(v)
	if err != nil {
		c.op.Reject(Producing, err)
	}
	return data, err == nil
}

// TryBytes is Bytes for a caller that deals with the failure.
func (c *Coder[T]) TryBytes(v T) ([]byte, error) {
	c.context.Headers = slices.Clip(c.op.Headers)
	if c.plain && c.buffer != nil {
		c.buffer = append(c.buffer[:0], *any(&v).(*string)...)
		return c.buffer, nil
	}
	if c.IsNull(v) {
		return nil, nil
	}
	data, err := c.Append(&c.context, c.buffer[:0], v)
	if err != nil {
		return nil, fmt.Errorf("encoding the %s for %s: %w", c.part(), c.context.Topic, err)
	}
	c.buffer = data
	return data, nil
}

// Headers returns the record's headers as the last encoding left them.
func (c *Coder[T]) Headers() []serde.Header { return c.context.Headers }

// Read decodes part of an input record. A failure goes to the error policy.
func (c *Coder[T]) Read(data []byte) (T, bool) {
	c.context.Headers = c.op.Headers
	v, err := c.Decode(&c.context, data)
	if err != nil {
		c.op.Reject(Decoding, fmt.Errorf("decoding the %s: %w", c.part(), err))
	}
	return v, err == nil
}

// Stored decodes bytes from a store, without keeping them. A failure stops the task, since
// skipping the record in hand would not mend the store.
func (c *Coder[T]) Stored(data []byte) (T, bool) {
	if !c.flat && !c.plain {
		data = bytes.Clone(data)
	}
	c.context.Headers = c.op.Headers
	v, err := c.Decode(&c.context, data)
	if err != nil {
		c.op.Fail(fmt.Errorf("%s cannot decode a stored %s of %s; if its serde or type changed, give the store a new name: %w",
			c.op.Name, c.part(), c.context.Topic, err))
	}
	return v, err == nil
}

func (c *Coder[T]) part() string {
	if c.context.IsKey {
		return "key"
	}
	return "value"
}

// Flat reports whether a T holds no pointers.
func (c *Coder[T]) Flat() bool { return c.flat }
