package layout

import (
	"iter"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// KeyValue returns the spec of a key-value store.
func KeyValue(name string) *Spec {
	return &Spec{Name: name, Kind: "key-value", NewFormat: func() Format { return keyValue{} }}
}

// keyValue logs the key and value as they are, with the value's time as the record's.
type keyValue struct{ state.KeyValue }

func (keyValue) Get(r state.Reader, key []byte, _ int64) ([]byte, int64, bool) {
	return state.GetValue(r, key)
}

func (keyValue) Put(p *state.Partition, key, value []byte, time int64) bool {
	if value == nil {
		p.Delete(key)
	} else {
		state.PutValue(p, key, value, time)
	}
	p.Log(key, value, time, nil)
	return true
}

func (keyValue) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	from, to := q.Resume(q.From, q.To)
	return func(yield func(Entry) bool) {
		for key, stored := range r.Scan(from, to, q.Reverse) {
			value, time := state.SplitValue(stored)
			if !yield(Entry{Key: key, Value: value, Time: time, Cursor: key}) {
				return
			}
		}
	}
}

// Resume narrows the local keys [from, to) by q.After, for a format whose cursors are local keys.
func (q Range) Resume(from, to []byte) ([]byte, []byte) {
	switch {
	case q.After == nil:
		return from, to
	case q.Reverse:
		return from, q.After
	}
	return Successor(q.After), to
}
