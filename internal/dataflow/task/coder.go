package task

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// Ref points at a key or value of a user's type. One that is passed to a function is valid only
// during the call, and must not be written to unless that function says so.
type Ref = codec.Ref

// RefCoder is one operator's use of a serde for one topic or store. It reports its own failures.
type RefCoder struct {
	codec.RefCodec
	op      *Op
	context serde.Context
	// These say that the serde is serde.String or serde.Bytes, which cannot fail and need no context.
	text, raw bool
	buffer    []byte
}

// NewRefCoder binds s to an operator. For a store, topic is its changelog.
func NewRefCoder(op *Op, s codec.Serde, topic string, isKey bool) *RefCoder {
	return &RefCoder{
		RefCodec: s.Codec(), op: op, text: s.Serde == any(serde.String()), raw: s.Serde == any(serde.Bytes()), buffer: []byte{},
		context: serde.Context{Context: op.Context, Topic: topic, IsKey: isKey},
	}
}

// SetTopic changes the topic that the serde is told.
func (c *RefCoder) SetTopic(topic string) { c.context.Topic = topic }

// Bytes encodes v, giving nil for a null Optional. The result is valid until the next call.
// A failure goes to the error policy.
func (c *RefCoder) Bytes(v Ref) ([]byte, bool) {
	data, err := c.TryBytes(v)
	if err != nil {
		c.op.Reject(Producing, err)
	}
	return data, err == nil
}

// TryBytes is Bytes for a caller that deals with the failure.
func (c *RefCoder) TryBytes(v Ref) ([]byte, error) {
	c.context.Headers = slices.Clip(c.op.Headers)
	switch {
	case c.text:
		c.buffer = append(c.buffer[:0], *v.(*string)...)
	case c.raw:
		c.buffer = append(c.buffer[:0], *v.(*[]byte)...)
	case c.IsNull(v):
		return nil, nil
	default:
		data, err := c.Append(&c.context, c.buffer[:0], v)
		if err != nil {
			return nil, fmt.Errorf("encoding the %s for %s: %w", c.part(), c.context.Topic, err)
		}
		c.buffer = data
	}
	return c.buffer, nil
}

// Headers returns the record's headers as the last encoding left them.
func (c *RefCoder) Headers() []serde.Header { return c.context.Headers }

// Read decodes part of an input record into a variable. A failure goes to the error policy.
func (c *RefCoder) Read(data []byte, into Ref) bool {
	switch {
	case c.text:
		*into.(*string) = string(data)
	case c.raw:
		*into.(*[]byte) = slices.Clip(data)
	default:
		c.context.Headers = c.op.Headers
		if err := c.Decode(&c.context, data, into); err != nil {
			c.op.Reject(Decoding, fmt.Errorf("decoding the %s: %w", c.part(), err))
			return false
		}
	}
	return true
}

// Stored decodes bytes from a store into a variable, without keeping them. A failure stops the
// task, since skipping the record in hand would not mend the store.
func (c *RefCoder) Stored(data []byte, into Ref) bool {
	if c.text {
		*into.(*string) = string(data)
		return true
	}
	if !c.Flat {
		data = bytes.Clone(data)
	}
	c.context.Headers = c.op.Headers
	err := c.Decode(&c.context, data, into)
	if err != nil {
		c.op.Fail(fmt.Errorf("%s cannot decode a stored %s of %s; if its serde or type changed, give the store a new name: %w",
			c.op.Name, c.part(), c.context.Topic, err))
	}
	return err == nil
}

func (c *RefCoder) part() string {
	if c.context.IsKey {
		return "key"
	}
	return "value"
}
