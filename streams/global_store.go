package streams

import (
	"bytes"
	"cmp"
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
//
// A [serde.ErrOutage] from the topic's serdes is retried for task.timeout.ms. One from apply stops the app.
func BuildGlobal[K, V, K2, V2 any](b *Builder, topic serde.Topic[K, V], name string, apply func(Record[K, V], *GlobalWriter[K2, V2]) error, opts ...Option) GlobalTable[K2, V2] {
	c := b.call("BuildGlobal", opts)
	c.need(apply != nil)
	types := globalTypes{codec.SerdeOf(topic.Key), codec.SerdeOf(topic.Value), codec.TypeOf[K2](), codec.TypeOf[V2]()}
	return GlobalTable[K2, V2]{plain: buildGlobal(c, name, topic.Name, types, func(plain *globalWriter) globalApply {
		w := &GlobalWriter[K2, V2]{plain: plain}
		return func(k, v *topicPart, raw *record.Record) error {
			return apply(Record[K, V]{*k.value.(*K), *v.value.(*V), time.UnixMilli(raw.Time), raw.Headers, k.null, v.null}, w)
		}
	})}
}

// globalTypes are the serdes of a topic, and the types of the table that is built from it.
type globalTypes struct {
	key, value           codec.Serde
	entryKey, entryValue *codec.Type
}

// globalApply hands a decoded record to the user's function.
type globalApply func(k, v *topicPart, raw *record.Record) error

func buildGlobal(c *call, name, topic string, types globalTypes, newApply func(*globalWriter) globalApply) *handle {
	key, value := resolve(c, "KeySerde", types.key), resolve(c, "ValueSerde", types.value)
	entryKey, entryValue := keySerde(c, inherit(types.entryKey, key)), valueSerde(c, inherit(types.entryValue, value))
	label := "BuildGlobal " + name
	return addGlobal(c, name, topic, entryKey, entryValue, func(ctx context.Context) state.Layout {
		in := newTopicReader(ctx, label, topic, key, value)
		w := &globalWriter{keys: newGlobalPart(ctx, topic, entryKey, key, true), values: newGlobalPart(ctx, topic, entryValue, value, false)}
		apply := newApply(w)
		run := func(raw *record.Record) (err error) {
			defer codec.Recover(&err)
			return apply(in.key, in.value, raw)
		}
		return globalLayout(func(p *state.Partition, raw *record.Record) error {
			if err := in.read(raw); err != nil {
				return err
			}
			if err := cmp.Or(w.keys.watch(in.key, raw.Key), w.values.watch(in.value, raw.Value)); err != nil {
				return in.failure(err)
			}
			w.part, w.time = p, raw.Time
			if err := run(raw); err != nil && p.Err() == nil {
				return &task.RecordError{Operator: label, Stage: task.Processing, Err: err}
			}
			return p.Err()
		})
	})
}

// GlobalWriter is the table that [BuildGlobal] fills. It is valid only during the call that gets it.
type GlobalWriter[K, V any] struct {
	plain *globalWriter
	// Variables for the call in hand.
	key   K
	value V
}

// globalWriter is a GlobalWriter with its types hidden.
type globalWriter struct {
	keys, values *globalPart
	part         *state.Partition
	time         int64
}

// Get returns a key's value, and whether it has one.
func (w *GlobalWriter[K, V]) Get(key K) (value V, found bool, err error) {
	w.key = key
	if found, err = w.plain.get(&w.key, &w.value); found {
		value = w.value
	}
	return value, found, err
}

func (w *globalWriter) get(key, into ref) (found bool, err error) {
	k, err := w.encode(key)
	if err != nil {
		return false, err
	}
	data, _, found := state.GetValue(w.part, k)
	if !found {
		return false, w.part.Err()
	}
	err = w.values.Decode(&w.values.context, bytes.Clone(data), into)
	return err == nil, err
}

// Put sets a key's value. A null Optional deletes it.
func (w *GlobalWriter[K, V]) Put(key K, value V) error {
	w.key, w.value = key, value
	return w.plain.put(&w.key, &w.value)
}

func (w *globalWriter) put(key, value ref) error {
	data, err := w.values.encode(value)
	if err != nil {
		return fmt.Errorf("encoding the value: %w", err)
	}
	return w.write(key, data)
}

// Delete removes a key.
func (w *GlobalWriter[K, V]) Delete(key K) error {
	w.key = key
	return w.plain.write(&w.key, nil)
}

func (w *globalWriter) write(key ref, value []byte) error {
	k, err := w.encode(key)
	if err != nil {
		return err
	}
	return state.KeyValue{}.Apply(w.part, &record.Record{Key: k, Value: value, Time: w.time})
}

func (w *globalWriter) encode(key ref) ([]byte, error) {
	k, err := w.keys.encode(key)
	if err == nil && k == nil {
		err = errNullKey
	}
	return k, err
}

// globalPart is the serde for the keys or the values of a table that BuildGlobal fills. It sees no headers.
type globalPart struct {
	codec.RefCodec
	context serde.Context
	// shared is set if the topic has the same type of serde, and reads once that has needed a header.
	shared, reads bool
}

func newGlobalPart(ctx context.Context, topic string, s, topics codec.Serde, isKey bool) *globalPart {
	return &globalPart{RefCodec: s.Codec(), context: serde.Context{Context: ctx, Topic: topic, IsKey: isKey}, shared: s.Custom() == topics.Custom()}
}

// watch learns from data, which in has just read, whether the serde reads headers.
func (p *globalPart) watch(in *topicPart, data []byte) (err error) {
	if p.shared && !p.reads {
		p.reads, err = in.needsHeaders(data)
	}
	return err
}

func (p *globalPart) encode(v ref) ([]byte, error) {
	if p.IsNull(v) {
		return nil, nil
	}
	data, err := p.AppendAlone(&p.context, nil, v)
	if err == nil && p.reads {
		err = p.CheckValue(p.context, data, v)
	}
	return data, err
}

// globalLayout is a function as a state.Layout.
type globalLayout func(*state.Partition, *record.Record) error

func (f globalLayout) Apply(p *state.Partition, r *record.Record) error { return f(p, r) }
