package streams

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// State is one task's part of a store. Use it only within that task's processor and timers.
// Values are copied in and out: changing one changes the store only once it is Put.
type State[K, V any] struct {
	task   *Task
	key    serde.Serde[K]
	rows   *store.Rows[K, V]
	access *task.Access
}

// Entry is a key with its value and the time of the record that wrote it.
type Entry[K, V any] struct {
	Key   K
	Value V
	Time  time.Time
}

// Open returns the task's part of the store. The processor must have been given [UseStore].
func (s Store[K, V]) Open(t *Task) (*State[K, V], error) {
	i := slices.IndexFunc(t.node.Stores, func(spec *layout.Spec) bool { return spec.Name == s.name })
	if s.global != nil {
		return nil, fmt.Errorf("store %q is global, and can only be read: call Open on its GlobalTable", s.name)
	}
	if i < 0 {
		return nil, fmt.Errorf("store %q is not attached to %s: pass streams.UseStore to Process", s.name, t.op.Name)
	}
	return &State[K, V]{t, s.key, store.Open(t.op, t.node.Stores[i], s.key, s.value), t.op.Access(s.name)}, nil
}

// Get returns a key's value, and whether it has one.
func (s *State[K, V]) Get(key K) (value V, found bool, err error) {
	row, err := s.get(key, layout.Latest)
	return row.Value, row.Found, err
}

func (s *State[K, V]) get(k K, asOf int64) (store.Row[V], error) {
	key, err := s.encode(k)
	if err != nil {
		return store.Row[V]{}, err
	}
	s.task.op.Reads(s.access)
	row := s.rows.Get(key, asOf)
	return row, s.task.op.Err()
}

// Put sets a key's value, at the time of the record or timer in hand. A null Optional deletes it.
func (s *State[K, V]) Put(key K, value V) error {
	return s.put(key, store.Row[V]{Value: value, Time: s.task.time, Found: true})
}

// Delete removes a key.
func (s *State[K, V]) Delete(key K) error { return s.put(key, store.Row[V]{Time: s.task.time}) }

func (s *State[K, V]) put(k K, row store.Row[V]) error {
	key, err := s.encode(k)
	if err != nil {
		return err
	}
	s.task.op.Writes(s.access)
	if !s.rows.Put(k, key, row) && s.task.op.Err() == nil {
		return errors.New("the value was not stored, as it could not be encoded")
	}
	return s.task.op.Err()
}

func (s *State[K, V]) encode(k K) ([]byte, error) {
	key, err := s.rows.Keys.TryBytes(k)
	if err == nil && key == nil {
		err = errNullKey
	}
	return key, err
}

// All yields every entry, ordered by the bytes of its key. Like the other scans it takes
// [Reverse], and the loop may write to the store.
func (s *State[K, V]) All(opts ...Option) iter.Seq2[Entry[K, V], error] {
	return s.scan(opts)
}

// Range yields the entries with keys from first to last, both included. In a window or session
// store their Keys bound the key, and their Starts the windows; a zero Start is no bound.
func (s *State[K, V]) Range(first, last K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return s.scan(opts, first, last)
}

// Prefix yields the entries whose key's bytes start with those of prefix.
func (s *State[K, V]) Prefix(prefix K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return s.scan(opts, prefix)
}

func (s *State[K, V]) scan(opts []Option, bounds ...K) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		q, err := selectKeys(s.key, s.encode, bounds).resolve(s.rows.Format, s.task.op.Name, opts)
		if err == nil {
			s.task.op.Reads(s.access)
			for k, row := range s.rows.Scan(q) {
				if !yield(Entry[K, V]{k, row.Value, time.UnixMilli(row.Time)}, nil) {
					return
				}
			}
			err = s.task.op.Err()
		}
		if err != nil {
			yield(Entry[K, V]{}, err)
		}
	}
}
