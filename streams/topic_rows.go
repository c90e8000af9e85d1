package streams

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// topicPart reads the keys or the values of a topic outside any task.
type topicPart struct {
	codec.RefCodec
	context                 serde.Context
	custom, exact, readsIDs bool
	// What was last read.
	value ref
	null  bool

	buffer []byte
}

func newTopicPart(ctx context.Context, topic string, s codec.Serde, isKey bool) *topicPart {
	return &topicPart{
		RefCodec: s.Codec(), context: serde.Context{Context: ctx, Topic: topic, IsKey: isKey},
		custom: s.Custom() != nil, exact: s.Exact(), readsIDs: s.ReadsSchemaIDs(), value: s.Type.New(),
	}
}

func (p *topicPart) read(data []byte, headers []serde.Header) (err error) {
	p.context.Headers = headers
	p.null, err = p.DecodeOrNull(&p.context, data, p.value)
	return p.explain("decoding", err)
}

// needsHeaders reports whether data, which was last read, means something else without its headers.
func (p *topicPart) needsHeaders(data []byte) (bool, error) {
	if !p.custom || p.null || len(p.context.Headers) == 0 {
		return false, nil
	}
	err := p.CheckHeaders(p.context, data, nil)
	if errors.Is(err, codec.ErrNeedsHeaders) {
		return true, nil
	}
	return false, p.explain("decoding", err)
}

// stored returns the bytes to store for data, which was last read. They are valid until the next
// call. With respell they are those that the serde writes.
func (p *topicPart) stored(data []byte, respell bool) ([]byte, error) {
	if p.null {
		return nil, nil
	}
	if p.readsIDs && !respell {
		data, err := p.WithSchemaID(p.context, data)
		return data, p.explain("decoding", err)
	}
	needs, err := p.needsHeaders(data)
	if err != nil || (!needs && (!respell || p.exact)) {
		return data, err
	}
	if p.buffer, err = p.AppendAlone(&p.context, p.buffer[:0], p.value); err == nil && needs {
		err = p.CheckValue(p.context, p.buffer, p.value)
	}
	return p.buffer, p.explain("encoding", err)
}

func (p *topicPart) explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case p.context.IsKey:
		return fmt.Errorf("%s the key: %w", doing, err)
	}
	return fmt.Errorf("%s the value: %w", doing, err)
}

// spellKeys reads keys from one topic, and writes them as for another.
func spellKeys(from, to *topicPart) layout.KeySpelling {
	return func(key []byte, headers []serde.Header) (_ []byte, err error) {
		if err := from.read(key, headers); err != nil {
			return nil, err
		} else if from.null {
			return nil, task.ErrNullKey
		}
		to.buffer, err = to.AppendAlone(&to.context, to.buffer[:0], from.value)
		return to.buffer, err
	}
}

// topicReader decodes the records of a topic that fills a store.
type topicReader struct {
	label      string
	key, value *topicPart
}

func newTopicReader(ctx context.Context, label, topic string, key, value codec.Serde) topicReader {
	return topicReader{label, newTopicPart(ctx, topic, key, true), newTopicPart(ctx, topic, value, false)}
}

func (t topicReader) read(r *record.Record) error {
	err := t.key.read(r.Key, r.Headers)
	if err == nil {
		err = t.value.read(r.Value, r.Headers)
	}
	return t.failure(err)
}

// failure returns an error for task.Settings.ReplayPolicy, which lacks only its position.
func (t topicReader) failure(err error) error {
	if err == nil {
		return nil
	}
	return &task.RecordError{Operator: t.label, Stage: task.Decoding, Err: err}
}

// topicRows is the layout of a table that is filled from its topic outside any task. It gives the
// rows that a running [FromTable] would have.
type topicRows struct {
	topicReader
	// timed is set if a record needs a timestamp.
	timed bool
}

func (t topicRows) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return task.ErrNullKey
	}
	switch err := t.read(r); {
	case err != nil:
		return err
	case t.timed && r.Time < 0:
		return t.failure(fmt.Errorf("the timestamp %d is negative", r.Time))
	case t.key.null:
		return task.ErrNullKey
	}
	row := record.Record{Time: r.Time}
	var err error
	if row.Key, err = t.key.stored(r.Key, true); err == nil {
		row.Value, err = t.value.stored(r.Value, false)
	}
	if err != nil {
		return t.failure(err)
	}
	if !bytes.Equal(row.Key, r.Key) {
		p.Delete(r.Key) // An earlier release kept the row under the topic's spelling.
	}
	return state.KeyValue{}.Apply(p, &row)
}
