package globalstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// A Table holds the latest value of each key of a topic. A null value deletes its key, and a
// record without a key is skipped. Records are stored as bytes and decoded when read, without
// their headers, so one that cannot be decoded fails only the reads that meet it. Keys are stored
// as the key serde writes them, unless the tables of one topic would write them differently.
//
// A Table is safe for concurrent use, and what it returns belongs to the caller.
type Table[K, V any] struct {
	manager *Manager
	topic   string
	part    *state.Partition
	key     codec.Codec[K]
	value   codec.Codec[V]
}

// An Entry is a key, its latest value, and the timestamp of the record that set it.
type Entry[K, V any] struct {
	Key   K
	Value V
	Time  time.Time
}

// NewTable adds a topic to m, before its first Load or Run. Tables of one topic share their data.
func NewTable[K, V any](m *Manager, topic serde.Topic[K, V]) (*Table[K, V], error) {
	if topic.Name == "" || topic.Key == nil || topic.Value == nil {
		return nil, fmt.Errorf("global table %q needs a topic's name and both of its serdes; use serde.NewTopic", topic.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, ErrClosed
	}
	if m.inner.Load() != nil {
		return nil, fmt.Errorf("global table %s comes too late; call NewTable before Load or Run", topic.Name)
	}
	part, err := m.db.Partition(state.ID{Store: topic.Name}, false)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(m.stores, func(s global.Store) bool { return s.Topic == topic.Name })
	if i < 0 {
		rows := &keyedRows{log: m.env.Logger, context: serde.Context{Topic: topic.Name, IsKey: true}}
		i, m.stores = len(m.stores), append(m.stores, global.Store{Name: topic.Name, Topic: topic.Name, Part: part, Layout: rows, Policy: rows.waitOut, Begin: rows.begin})
	}
	m.stores[i].Layout.(*keyedRows).add(codec.SerdeOf(topic.Key), codec.SerdeOf(topic.Value))
	return &Table[K, V]{m, topic.Name, part, codec.New(topic.Key), codec.New(topic.Value)}, nil
}

// Get returns a key's value, and whether it has one. ctx is for the serdes.
func (t *Table[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	inner, err := t.manager.readable()
	if err != nil {
		return value, false, err
	}
	encoded, err := t.encodeKey(ctx, key)
	if err != nil || encoded == nil {
		return value, false, err
	}
	data, _, found, err := inner.Get(t.topic, encoded, nil)
	if !found {
		return value, false, closedOr(err)
	}
	value, err = t.decodeValue(ctx, encoded, data)
	if errors.Is(err, serde.ErrNull) {
		return value, false, nil
	}
	return value, err == nil, err
}

// All visits every entry, in the order of the keys' bytes, as the table was when the loop began.
// An entry that cannot be decoded comes as an error, and the loop may go on past it. Any other
// error is the last item.
func (t *Table[K, V]) All(ctx context.Context) iter.Seq2[Entry[K, V], error] {
	return t.scan(ctx, nil, nil)
}

// Range is like [Table.All], for the keys from first to last, both included.
// A null bound is open.
func (t *Table[K, V]) Range(ctx context.Context, first, last K) iter.Seq2[Entry[K, V], error] {
	low, lowErr := t.encodeKey(ctx, first)
	high, highErr := t.encodeKey(ctx, last)
	if err := cmp.Or(lowErr, highErr); err != nil {
		return func(yield func(Entry[K, V], error) bool) { yield(Entry[K, V]{}, err) }
	}
	if high != nil {
		high = append(slices.Clip(high), 0) // the least key above it
	}
	return t.scan(ctx, low, high)
}

func (t *Table[K, V]) scan(ctx context.Context, from, to []byte) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		_, err := t.manager.readable()
		if err != nil {
			yield(Entry[K, V]{}, err)
			return
		}
		snapshot := t.part.Committed()
		defer snapshot.Close()
		for key, stored := range snapshot.Scan(from, to, false) {
			if _, err = t.manager.readable(); err == nil {
				err = ctx.Err()
			}
			if err != nil {
				break
			}
			if e, err := t.decode(ctx, key, stored); !errors.Is(err, serde.ErrNull) && !yield(e, err) {
				return
			}
		}
		if err = cmp.Or(err, closedOr(snapshot.Err())); err != nil {
			yield(Entry[K, V]{}, err)
		}
	}
}

func closedOr(err error) error {
	if errors.Is(err, state.ErrClosed) {
		return ErrClosed
	}
	return err
}

func (t *Table[K, V]) encodeKey(ctx context.Context, key K) ([]byte, error) {
	encoded, err := t.key.Encode(&serde.Context{Context: ctx, Topic: t.topic, IsKey: true}, key)
	if err != nil {
		return nil, fmt.Errorf("global table %s: encode the key: %w", t.topic, err)
	}
	return encoded, nil
}

// decode copies what it is given, since a serde may keep it.
func (t *Table[K, V]) decode(ctx context.Context, key, stored []byte) (e Entry[K, V], err error) {
	value, millis := state.SplitValue(stored)
	e.Time = time.UnixMilli(millis)
	if e.Key, err = t.key.Decode(&serde.Context{Context: ctx, Topic: t.topic, IsKey: true}, append([]byte{}, key...)); err != nil {
		return e, fmt.Errorf("global table %s: decode the key %.64q: %w", t.topic, key, err)
	}
	e.Value, err = t.decodeValue(ctx, key, bytes.Clone(value))
	return e, err
}

func (t *Table[K, V]) decodeValue(ctx context.Context, key, data []byte) (V, error) {
	value, err := t.value.Decode(&serde.Context{Context: ctx, Topic: t.topic}, data)
	if err == nil && t.value.IsNull(value) {
		err = serde.ErrNull
	}
	if err != nil {
		return value, fmt.Errorf("global table %s: decode the value of key %.64q: %w", t.topic, key, err)
	}
	return value, nil
}
