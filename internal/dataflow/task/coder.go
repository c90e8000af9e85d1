package task

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// Ref points at a key or value of a user's type. One that is passed to a function is valid only
// during the call, and must not be written to unless that function says so.
type Ref = codec.Ref

// RefCoder is one operator's use of a serde for one topic or store. It reports its own failures.
//
// The record in hand is seldom the one that a stored value came from. So the serde sees no headers,
// unless the coder is for that record's own key or value.
type RefCoder struct {
	codec.RefCodec
	op      *Op
	context serde.Context
	// These say that the serde is serde.String or serde.Bytes, which cannot fail and need no context.
	text, raw bool
	verbatim  bool // also if the serde only wraps one of those
	buffer    []byte
	strings   shortStrings
	headers   headerUse
	watch     *headerWatch // nil for a built-in serde
	// Check, if set, may refuse a value that has been encoded.
	Check func(v Ref) error
}

// headerUse says what becomes of the headers of the record in hand.
type headerUse uint8

const (
	noHeaders     headerUse = iota // the bytes stand alone
	storedHeaders                  // they are stored with the bytes, but not what the serde adds
	recordHeaders                  // they are the bytes' own, with what the serde adds
)

// headerWatch is what a task knows of one type of serde. One that reads a header and never writes it
// gives itself away only at a source.
type headerWatch struct{ stored, reads bool }

// NewRefCoder binds s to an operator, for bytes that are kept or compared without headers. For a
// store, topic is its changelog.
func NewRefCoder(op *Op, s codec.Serde, topic string, isKey bool) *RefCoder {
	c := NewRecordCoder(op, s, topic, isKey)
	if c.headers = noHeaders; c.watch != nil {
		c.watch.stored = true
	}
	return c
}

// NewRecordCoder is NewRefCoder for the key or value of the record in hand, with its headers.
func NewRecordCoder(op *Op, s codec.Serde, topic string, isKey bool) *RefCoder {
	c := &RefCoder{
		RefCodec: s.Codec(), op: op, text: s.Serde == any(serde.String()), raw: s.Serde == any(serde.Bytes()), buffer: []byte{},
		context: serde.Context{Context: op.Context, Topic: topic, IsKey: isKey}, headers: recordHeaders, verbatim: s.Verbatim(),
	}
	if custom := s.Custom(); custom != nil {
		c.watch = Shared(op.Task, fmt.Sprint("headers ", custom, " ", isKey), func() *headerWatch { return new(headerWatch) })
	}
	return c
}

// KeepHeaders is for a store that keeps each record's headers, and has them in hand when it is read.
// A built-in serde needs none, and would take the schema id of the input for that of the stored bytes.
func (c *RefCoder) KeepHeaders() {
	if c.watch != nil {
		c.headers = storedHeaders
	}
}

func (c *RefCoder) shownHeaders() []serde.Header {
	if c.headers == noHeaders {
		return nil
	}
	return slices.Clip(c.op.Headers)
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

// View is Bytes for a caller that only reads the result, and only while v stays as it is.
func (c *RefCoder) View(v Ref) ([]byte, bool) {
	var data []byte
	if c.text {
		s := *v.(*string)
		data = unsafe.Slice(unsafe.StringData(s), len(s))
	} else if c.raw {
		data = slices.Clip(*v.(*[]byte))
	}
	if len(data) == 0 {
		return c.Bytes(v)
	}
	c.context.Headers = c.shownHeaders()
	return data, true
}

// TryBytes is Bytes for a caller that deals with the failure.
func (c *RefCoder) TryBytes(v Ref) ([]byte, error) {
	c.context.Headers = c.shownHeaders()
	switch {
	case c.text:
		c.buffer = append(c.buffer[:0], *v.(*string)...)
	case c.raw:
		c.buffer = append(c.buffer[:0], *v.(*[]byte)...)
	case c.IsNull(v):
		return nil, nil
	default:
		data, err := c.Append(&c.context, c.buffer[:0], v)
		if err == nil && c.watch != nil && c.headers != recordHeaders {
			err = c.checkStored(data, v)
		}
		if err == nil && c.Check != nil {
			err = c.Check(v)
		}
		if err != nil {
			err = fmt.Errorf("encoding the %s for %s: %w", c.part(), c.context.Topic, err)
			if errors.Is(err, codec.ErrNeedsHeaders) || errors.Is(err, codec.ErrUnexported) {
				c.op.Fail(&RecordError{Position: c.op.Position(), Operator: c.op.Name, Stage: Producing, Err: err})
			}
			return nil, err
		}
		c.buffer = data
	}
	return c.buffer, nil
}

// checkStored fails if data, which was just encoded, would not read back as v for want of a header.
func (c *RefCoder) checkStored(data []byte, v Ref) error {
	switch kept := c.shownHeaders(); {
	case len(c.context.Headers) > len(kept):
		return c.CheckHeaders(c.context, data, kept)
	case len(c.context.Headers) < len(kept), c.watch.reads && c.headers == noHeaders:
		c.context.Headers = kept
		return c.CheckValue(c.context, data, v)
	}
	return nil
}

// Headers returns the record's headers as the last encoding left them.
func (c *RefCoder) Headers() []serde.Header { return c.context.Headers }

// Read decodes part of an input record into a variable, and reports whether it is null. A failure
// goes to the error policy.
func (c *RefCoder) Read(data []byte, into Ref) (null, ok bool) {
	switch {
	case c.text:
		*into.(*string) = c.strings.of(data)
	case c.raw:
		*into.(*[]byte) = slices.Clip(data)
	default:
		c.context.Headers = c.shownHeaders()
		null, err := c.DecodeOrNull(&c.context, data, into)
		if w := c.watch; w != nil && w.stored && !w.reads && err == nil && len(c.context.Headers) > 0 {
			err = c.CheckHeaders(c.context, data, nil)
			if w.reads = errors.Is(err, codec.ErrNeedsHeaders); w.reads {
				err = nil
			}
		}
		if err != nil {
			c.op.Reject(Decoding, fmt.Errorf("decoding the %s: %w", c.part(), err))
		}
		return null, err == nil
	}
	return data == nil, true
}

// Stored decodes bytes from a store into a variable, without keeping them. A failure stops the
// task, since skipping the record in hand would not mend the store.
func (c *RefCoder) Stored(data []byte, into Ref) bool { return c.stored(data, into, false) }

// Row is Stored for a table's value, and reports whether there is one. An earlier release may have
// copied a null that is spelled out in bytes from the table's topic.
func (c *RefCoder) Row(data []byte, into Ref) (found bool) { return c.stored(data, into, true) }

func (c *RefCoder) stored(data []byte, into Ref, mayBeNull bool) bool {
	if c.text {
		*into.(*string) = string(data)
		return true
	}
	if !c.Copies {
		data = bytes.Clone(data)
	}
	c.context.Headers = c.shownHeaders()
	err := c.Decode(&c.context, data, into)
	if err == nil {
		return !mayBeNull || !c.IsNull(into)
	}
	if !mayBeNull || !errors.Is(err, serde.ErrNull) {
		c.op.Fail(fmt.Errorf("%s cannot decode a stored %s of %s; if its serde or type changed, give the store a new name: %w",
			c.op.Name, c.part(), c.context.Topic, err))
	}
	return false
}

func (c *RefCoder) part() string {
	if c.context.IsKey {
		return "key"
	}
	return "value"
}
