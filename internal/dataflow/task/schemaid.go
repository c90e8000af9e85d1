package task

import (
	"bytes"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// decoded says whether some source of the task makes more than bytes or text of its keys, or values.
func (t *Task) decoded(isKey bool) *bool {
	name := "decoded values"
	if isKey {
		name = "decoded keys"
	}
	return Shared(t, name, func() *bool { return new(bool) })
}

// headersOfStored returns the headers in hand, for a key and value as a store has encoded them.
func (t *Task) headersOfStored() []serde.Header {
	headers := t.Headers
	for _, isKey := range []bool{true, false} {
		if len(headers) > 0 && *t.decoded(isKey) {
			headers = codec.WithoutSchemaID(headers, isKey)
		}
	}
	return headers
}

// ForSource says that the coder reads the task's input.
func (c *RefCoder) ForSource() *RefCoder {
	if !c.verbatim {
		*c.op.decoded(c.context.IsKey) = true
	}
	return c
}

// DropStaleID returns headers without a schema id that describes other bytes than those of v, which
// is about to be written.
func (c *RefCoder) DropStaleID(headers []serde.Header, v Ref, null bool) []serde.Header {
	id := codec.SchemaID(headers, c.context.IsKey)
	if len(id) == 0 || (c.verbatim && !null && c.passesOn(id, v)) {
		return headers
	}
	return codec.WithoutSchemaID(headers, c.context.IsKey)
}

// passesOn reports whether v is the bytes that came with the header id.
func (c *RefCoder) passesOn(id []byte, v Ref) bool {
	if o := c.op.origin; o.input != nil && o.raw == &o.input.head {
		if own := codec.SchemaID(o.raw.Headers, c.context.IsKey); len(own) > 0 && &own[0] == &id[0] {
			input := o.raw.Value
			if c.context.IsKey {
				input = o.raw.Key
			}
			data, err := c.TryBytes(v)
			return err == nil && bytes.Equal(data, input)
		}
	}
	// The record has waited somewhere, and its bytes are gone. A program that decodes none carries them.
	return !*c.op.decoded(c.context.IsKey)
}
