package streams

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// BuildGlobal is [FromGlobal] for a table that your own function fills, in a store of that name.
// apply gets every record of the topic, one at a time, while the table loads and afterwards alike.
// Each partition's records come in order. Its failures go to errors.processing.policy.
//
// The store outlives a restart, so give it a new name when apply changes. It takes [KeySerde] and
// [ValueSerde] for the table's entries, and [InMemory].
func BuildGlobal[K, V, K2, V2 any](b *Builder, topic serde.Topic[K, V], name string, apply func(Record[K, V], *GlobalWriter[K2, V2]) error, opts ...Option) GlobalTable[K2, V2] {
	c := b.call("BuildGlobal", opts)
	c.need(apply != nil)
	topic.Key, topic.Value = resolve(c, "KeySerde", topic.Key), resolve(c, "ValueSerde", topic.Value)
	entries := serde.NewTopic(topic.Name, keySerde(c, inherit[K2](topic.Key)), valueSerde(c, inherit[V2](topic.Value)))
	label := "BuildGlobal " + name
	return addGlobal(c, name, entries, func(ctx context.Context) state.Layout {
		decode := globalDecoder(ctx, label, topic)
		w := &GlobalWriter[K2, V2]{keys: codec.New(entries.Key), values: codec.New(entries.Value), context: serde.Context{Context: ctx, Topic: topic.Name}}
		run := func(r Record[K, V]) (err error) {
			defer codec.Recover(&err)
			return apply(r, w)
		}
		return globalLayout(func(p *state.Partition, raw *record.Record) error {
			r, err := decode(raw)
			if err != nil {
				return err
			}
			w.part, w.time = p, raw.Time
			if err := run(r); err != nil && p.Err() == nil {
				return &task.RecordError{Operator: label, Stage: task.Processing, Err: err}
			}
			return p.Err()
		})
	})
}

// GlobalWriter is the table that [BuildGlobal] fills. It is valid only during the call that gets it.
type GlobalWriter[K, V any] struct {
	keys    codec.Codec[K]
	values  codec.Codec[V]
	context serde.Context
	part    *state.Partition
	time    int64
}

// Get returns a key's value, and whether it has one.
func (w *GlobalWriter[K, V]) Get(key K) (value V, found bool, err error) {
	k, err := w.encode(key)
	if err != nil {
		return value, false, err
	}
	data, _, found := state.GetValue(w.part, k)
	if !found {
		return value, false, w.part.Err()
	}
	value, err = w.values.Decode(w.contextFor(false), bytes.Clone(data))
	return value, err == nil, err
}

// Put sets a key's value. A null Optional deletes it.
func (w *GlobalWriter[K, V]) Put(key K, value V) error {
	data, err := w.values.Encode(w.contextFor(false), value)
	if err != nil {
		return fmt.Errorf("encoding the value: %w", err)
	}
	return w.write(key, data)
}

// Delete removes a key.
func (w *GlobalWriter[K, V]) Delete(key K) error { return w.write(key, nil) }

func (w *GlobalWriter[K, V]) write(key K, value []byte) error {
	k, err := w.encode(key)
	if err != nil {
		return err
	}
	return state.KeyValue{}.Apply(w.part, &record.Record{Key: k, Value: value, Time: w.time})
}

func (w *GlobalWriter[K, V]) encode(key K) ([]byte, error) {
	k, err := w.keys.Encode(w.contextFor(true), key)
	if err == nil && k == nil {
		err = errNullKey
	}
	return k, err
}

func (w *GlobalWriter[K, V]) contextFor(isKey bool) *serde.Context {
	w.context.IsKey, w.context.Headers = isKey, nil
	return &w.context
}

// globalLayout is a function as a state.Layout.
type globalLayout func(*state.Partition, *record.Record) error

func (f globalLayout) Apply(p *state.Partition, r *record.Record) error { return f(p, r) }

// globalDecoder returns what decodes a global topic's records. Its errors lack only their position.
func globalDecoder[K, V any](ctx context.Context, label string, topic serde.Topic[K, V]) func(*record.Record) (Record[K, V], error) {
	keys, values, sc := codec.New(topic.Key), codec.New(topic.Value), &serde.Context{Context: ctx, Topic: topic.Name}
	return func(raw *record.Record) (r Record[K, V], err error) {
		r = Record[K, V]{Time: time.UnixMilli(raw.Time), Headers: raw.Headers, NullKey: raw.Key == nil, NullValue: raw.Value == nil}
		part := "key"
		sc.IsKey, sc.Headers = true, raw.Headers
		if r.Key, err = keys.Decode(sc, raw.Key); err == nil {
			part, sc.IsKey = "value", false
			r.Value, err = values.Decode(sc, raw.Value)
		}
		if err != nil {
			return r, &task.RecordError{Operator: label, Stage: task.Decoding, Err: fmt.Errorf("decoding the %s: %w", part, err)}
		}
		return r, nil
	}
}
