package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// maxScratch is the largest encoding buffer that is kept for reuse.
const maxScratch = 64 << 10

// Writer sends Go values to one topic. A null [serde.Optional] is sent as Kafka's null, so a
// topic with a [serde.Nullable] value can carry tombstones. It is safe for concurrent use.
type Writer[K, V any] struct {
	p     *Producer
	topic serde.Topic[K, V]
	key   codec.Codec[K]
	value codec.Codec[V]
}

// To returns a writer that sends through p. It needs no closing.
func To[K, V any](p *Producer, topic serde.Topic[K, V]) *Writer[K, V] {
	return &Writer[K, V]{p: p, topic: topic, key: codec.New(topic.Key), value: codec.New(topic.Value)}
}

// Send encodes a key and value, and is then [Producer.Send].
func (w *Writer[K, V]) Send(ctx context.Context, key K, value V, done func(Receipt, error)) error {
	s, _ := scratches.Get().(*scratch)
	defer s.release()
	r, err := w.encode(ctx, s, key, value, nil)
	if err != nil {
		return w.p.refuse(w.topic.Name, err)
	}
	return w.p.Send(ctx, r, done)
}

// SendSync encodes a key and value, and is then [Producer.SendSync].
func (w *Writer[K, V]) SendSync(ctx context.Context, key K, value V) (Receipt, error) {
	r, err := w.Encode(ctx, key, value)
	if err != nil {
		return unsent(w.topic.Name), w.p.refuse(w.topic.Name, err)
	}
	return w.p.SendSync(ctx, r)
}

// Encode returns the record that Send would send, with headers, which the serdes see and may add
// to. Set its Time or Partition, and pass it to [Producer.Send].
func (w *Writer[K, V]) Encode(ctx context.Context, key K, value V, headers ...serde.Header) (Record, error) {
	return w.encode(ctx, new(scratch), key, value, headers)
}

// encode returns a record whose bytes are in s.
func (w *Writer[K, V]) encode(ctx context.Context, s *scratch, key K, value V, headers []serde.Header) (Record, error) {
	if w.topic.Key == nil || w.topic.Value == nil {
		return Record{}, errors.New("the topic lacks a serde for its key or value; use serde.NewTopic")
	}
	r := Record{Topic: w.topic.Name}
	s.context = serde.Context{Context: ctx, Topic: r.Topic, IsKey: true, Headers: slices.Clip(headers)}
	var err error
	if !w.key.IsNull(key) {
		if s.key, err = w.key.Append(&s.context, s.key[:0], key); err != nil {
			return Record{}, fmt.Errorf("encode the key: %w", err)
		}
		r.Key = s.key
	}
	s.context.IsKey = false
	if !w.value.IsNull(value) {
		if s.value, err = w.value.Append(&s.context, s.value[:0], value); err != nil {
			return Record{}, fmt.Errorf("encode the value: %w", err)
		}
		r.Value = s.value
	}
	r.Headers = s.context.Headers
	return r, nil
}

// scratch is what encoding one record needs.
type scratch struct {
	context    serde.Context
	key, value []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	if cap(s.key)+cap(s.value) <= maxScratch {
		s.context = serde.Context{}
		scratches.Put(s)
	}
}
