package layout

import (
	"bytes"
	"iter"
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// The partition of a store with a time to live has two areas, told apart by the first byte.
const (
	ttlRows  = iota // + key -> time + value
	ttlIndex        // + time + key -> nothing

	ttlIndexPrefix = 9
)

// SetTTL gives a key-value store a time to live, in milliseconds. Its changelog stays the same, but
// its local form gains an index by time.
func (s *Spec) SetTTL(ttl int64) {
	s.TTL, s.Timed = ttl, true
	s.NewFormat = func() Format { return &Expiring{oldest: math.MinInt64} }
}

// Expiring is the format of such a store. It hides nothing: its task deletes what is due.
type Expiring struct {
	// No row that Take has yet to return is older than oldest.
	oldest int64
	front  front

	local []byte
}

// rowKey and indexKey return memory that the next call of either reuses.
func (f *Expiring) rowKey(key []byte) []byte {
	f.local = append(append(f.local[:0], ttlRows), key...)
	return f.local
}

func (f *Expiring) indexKey(time int64, key []byte) []byte {
	f.local = append(appendOrdered(append(f.local[:0], ttlIndex), time), key...)
	return f.local
}

// Get implements Format.
func (f *Expiring) Get(r state.Reader, key []byte, _ int64) ([]byte, int64, bool) {
	return state.GetValue(r, f.rowKey(key))
}

// Put implements Format.
func (f *Expiring) Put(p *state.Partition, key, value []byte, time int64) bool {
	f.write(p, key, value, time)
	p.Log(key, value, time, nil)
	if value != nil {
		f.oldest = min(f.oldest, time)
	}
	return true
}

// Apply implements Format.
func (f *Expiring) Apply(p *state.Partition, r *record.Record) error {
	if r.Key != nil {
		f.write(p, r.Key, r.Value, r.Time)
	}
	return p.Err()
}

func (f *Expiring) write(p *state.Partition, key, value []byte, time int64) {
	_, before, found := f.Get(p, key, Latest)
	if found && (value == nil || before != time) {
		p.Delete(f.indexKey(before, key))
		f.front.removed(f.local)
	}
	if value != nil {
		state.PutValue(p, f.rowKey(key), value, time)
		p.PutIndex(f.indexKey(time, key))
		f.front.added(f.local)
	} else if found {
		p.Delete(f.rowKey(key))
	}
}

// Scan implements Format.
func (f *Expiring) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	from, to := q.Resume(q.From, q.To)
	q = Range{From: append([]byte{ttlRows}, from...), To: []byte{ttlIndex}, Reverse: q.Reverse}
	if to != nil {
		q.To = append([]byte{ttlRows}, to...)
	}
	return func(yield func(Entry) bool) {
		for e := range (keyValue{}).Scan(r, q) {
			if e.Key, e.Cursor = e.Key[1:], e.Key[1:]; !yield(e) {
				return
			}
		}
	}
}

// Due reports whether Take may have rows left from the time cutoff or before.
func (f *Expiring) Due(cutoff int64) bool { return f.oldest <= cutoff }

// HasDue reports whether Take has at least n rows left from the time cutoff or before.
func (f *Expiring) HasDue(r state.Reader, cutoff int64, n int) bool {
	if f.Due(cutoff) {
		for local := range f.front.keys(r, ttlIndex) {
			if readOrdered(local[1:]) > cutoff {
				break
			}
			if n--; n <= 0 {
				return true
			}
		}
	}
	return false
}

// Take returns the keys of up to limit rows from the time cutoff or before, oldest first, and moves
// past them.
func (f *Expiring) Take(r state.Reader, cutoff int64, limit int) (keys [][]byte) {
	if f.oldest > cutoff {
		return nil
	}
	for local := range f.front.keys(r, ttlIndex) {
		time := readOrdered(local[1:])
		if time > cutoff || len(keys) == limit {
			f.oldest = time
			return keys
		}
		keys = append(keys, bytes.Clone(local[ttlIndexPrefix:]))
		f.front.removed(local)
	}
	f.oldest = math.MaxInt64
	return keys
}
