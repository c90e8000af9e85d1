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
)

// State is one task's part of a store. Use it only within that task's processor and timers.
// Values are copied in and out: changing one changes the store only once it is Put.
type State[K, V any] struct {
	plain *taskStore
	// Variables for the call in hand.
	key   K
	value V
}

// taskStore is a State with its types hidden.
type taskStore struct {
	task     *Task
	keySerde any
	rows     *store.Store
	access   *task.Access
}

// Entry is a key with its value and the time of the record that wrote it.
type Entry[K, V any] struct {
	Key   K
	Value V
	Time  time.Time
}

// Open returns the task's part of the store. The processor must have been given [UseStore].
//
//go:noinline
func (s Store[K, V]) Open(t *Task) (*State[K, V], error) {
	plain, err := s.plain.open(t)
	if err != nil {
		return nil, err
	}
	return &State[K, V]{plain: plain}, nil
}

func (h *handle) open(t *Task) (*taskStore, error) {
	h = h.orEmpty()
	i := slices.IndexFunc(t.node.Stores, func(spec *layout.Spec) bool { return spec.Name == h.name })
	if h.global != nil {
		return nil, fmt.Errorf("store %q is global, and can only be read: call Open on its GlobalTable", h.name)
	}
	if i < 0 {
		return nil, fmt.Errorf("store %q is not attached to %s: pass streams.UseStore to Process", h.name, t.op.Name)
	}
	rows := store.Open(t.op, t.node.Stores[i], h.types)
	if key, value := h.types.Key.Type, h.types.Value.Type; !rows.Keys.Is(key) || !rows.Values.Is(value) {
		return nil, fmt.Errorf("store %q has keys of type %s and values of type %s, not %s and %s: open it by the handle that was given to UseStore",
			h.name, rows.Keys.Type, rows.Values.Type, key, value)
	}
	return &taskStore{t, h.types.Key.Serde, rows, t.op.Access(h.name)}, nil
}

// Get returns a key's value, and whether it has one.
func (s *State[K, V]) Get(key K) (value V, found bool, err error) {
	s.key = key
	if _, found, err = s.plain.get(&s.key, layout.Latest, &s.value); found {
		value = s.value
	}
	return value, found, err
}

func (s *taskStore) get(k ref, asOf int64, into ref) (time int64, found bool, err error) {
	key, err := s.encode(k)
	if err != nil {
		return 0, false, err
	}
	s.task.op.Reads(s.access)
	time, found = s.rows.Get(key, asOf, into)
	return time, found, s.task.op.Err()
}

// Put sets a key's value, at the time of the record or timer in hand. A null Optional deletes it.
func (s *State[K, V]) Put(key K, value V) error {
	s.key, s.value = key, value
	return s.plain.put(&s.key, &s.value, s.plain.task.time)
}

// Delete removes a key.
func (s *State[K, V]) Delete(key K) error {
	s.key = key
	return s.plain.put(&s.key, nil, s.plain.task.time)
}

// put deletes the row if v is nil.
func (s *taskStore) put(k, v ref, time int64) error {
	key, err := s.encode(k)
	if err != nil {
		return err
	}
	if s.rows.Indexed {
		s.task.op.Fail(fmt.Errorf("%s writes to %q, the store of a table with Final, sessions or sliding windows, whose results would miss that: keep such data in a store of its own",
			s.task.op.Name, s.rows.Part.ID().Store))
		return s.task.op.Err()
	}
	s.task.op.Writes(s.access)
	if v == nil {
		s.rows.Delete(k, key, time)
	} else if !s.rows.Put(k, key, store.Row[ref]{Value: v, Time: time, Found: true}) && s.task.op.Err() == nil {
		return errors.New("the value was not stored, as it could not be encoded")
	}
	return s.task.op.Err()
}

func (s *taskStore) encode(k ref) ([]byte, error) {
	if err := s.task.op.Err(); err != nil {
		return nil, err
	}
	key, err := s.rows.Keys.TryBytes(k)
	if err == nil && key == nil {
		err = errNullKey
	}
	return key, err
}

// All yields every entry, ordered by the bytes of its key. Like the other scans it takes
// [Reverse], and the loop may write to the store.
func (s *State[K, V]) All(opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](s.plain.scan(opts))
}

// Range yields the entries with keys from first to last, both included. In a window or session
// store their Keys bound the key, and their Starts the windows; a zero Start is no bound.
func (s *State[K, V]) Range(first, last K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](s.plain.scan(opts, &first, &last))
}

// Prefix yields the entries whose key's bytes start with those of prefix.
func (s *State[K, V]) Prefix(prefix K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](s.plain.scan(opts, &prefix))
}

//go:noinline
func (s *taskStore) scan(opts []Option, bounds ...ref) scanner {
	return func(k, v ref, at *time.Time, yield func(error) bool) {
		q, err := selectKeys(s.keySerde, s.encode, bounds).resolve(s.rows.Format, s.task.op.Name, opts)
		if err == nil {
			s.task.op.Reads(s.access)
			more := true
			s.rows.Scan(q, k, v, func(rowTime int64) bool {
				*at = time.UnixMilli(rowTime)
				more = yield(nil)
				return more
			})
			if !more {
				return
			}
			err = s.task.op.Err()
		}
		if err != nil {
			s.rows.Keys.Clear(k)
			s.rows.Values.Clear(v)
			yield(err)
		}
	}
}
