package operator

import (
	"bytes"
	"fmt"
	"math"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// notDue is the Since of a key that is not in the index. sweepNow is that of one with unused events.
	notDue   = task.NothingHeld
	sweepNow = math.MinInt64 / 2
	// sweepBatch bounds the events that one record or timeout frees.
	sweepBatch = 64
	// patternCacheBytes is when the cache flushes itself, as nothing else does within a batch of a release.
	patternCacheBytes = 4 << 20
	// The memory of a cached key, of each of its partial matches and runs, and of an event to be deleted.
	cachedKeyBytes, cachedPartialBytes, cachedRunBytes, cachedDeleteBytes = 256, 96, 32, 64
)

// patternStore keeps the partial matches of the keys in use decoded, and writes them at a flush. So
// a busy key's row is logged once for each commit, and most events of short matches never.
type patternStore struct {
	config       *PatternConfig
	op           *task.Op
	part         *state.Partition
	format       layout.PatternFormat
	index        *dueIndex
	keys, values *task.RefCoder

	cached  map[string]*partials
	order   []*partials
	charged int64
	// absent stands for a key with no row, until that changes.
	absent *partials

	v             Ref
	place, buffer []byte
}

// partials are one key's partial matches, with what the partition has of them.
type partials struct {
	layout.Partials
	store *patternStore
	key   []byte
	// runs counts those of List. Its first idle entries have passed over an event, and another changes
	// nothing for them unless it fits a step with a bit in awaited.
	runs, idle int
	awaited    uint64
	// The partition has the events from storedLow to before storedNext. fresh has those after them.
	storedLow, storedNext int64
	fresh                 [][]byte
	freshBytes, charged   int64
	hasRow, dirty         bool
}

func newPatternStore(op *task.Op, config *PatternConfig, keys, values *task.RefCoder) *patternStore {
	part := op.Stores[config.Store.Name]
	s := &patternStore{config: config, op: op, part: part, index: newDueIndex(op, part), keys: keys, values: values, cached: map[string]*partials{}, v: values.New()}
	op.AddCache(op.Node, s)
	return s
}

// load returns a key's partial matches, which are valid until the next call.
func (s *patternStore) load(key []byte) *partials {
	if s.charged > patternCacheBytes {
		s.Flush()
	}
	if ps := s.cached[string(key)]; ps != nil {
		return ps
	}
	if s.absent == nil {
		s.absent = &partials{store: s, key: []byte{}, Partials: layout.Partials{Since: notDue, LastTaken: make([]int64, len(s.config.Steps))}}
	}
	ps := s.absent
	ps.key = append(ps.key[:0], key...)
	if row, found := s.part.Get(s.format.RowKey(key)); s.op.Check(s.part.Err()) && found {
		stored, ok := layout.ReadPartials(row)
		if !ok || len(stored.LastTaken) != len(s.config.Steps) {
			s.op.Fail(fmt.Errorf("the store %s has partial matches of another pattern: give it a new name", s.config.Store.Name))
			return ps
		}
		ps.Partials, ps.storedLow, ps.storedNext, ps.hasRow = stored, stored.Low, stored.Next, true
		ps.runs = countRuns(ps.List)
		s.keep(ps)
		s.charge(ps)
	}
	return ps
}

func (s *patternStore) keep(ps *partials) {
	if ps == s.absent {
		s.absent, s.cached[string(ps.key)], s.order = nil, ps, append(s.order, ps)
	}
}

// change comes before a change, and save after it.
func (s *patternStore) change(ps *partials) {
	s.keep(ps)
	ps.dirty = true
	s.op.Touch()
}

// save frees some of the events that no partial match has, and moves the key in the index.
func (s *patternStore) save(ps *partials) {
	needed, since := ps.Next, int64(notDue)
	if len(ps.List) > 0 {
		needed, since = ps.List[0].First, ps.List[0].Began
	}
	if ps.Low = min(needed, ps.Low+sweepBatch); ps.Low < needed {
		since = sweepNow
	}
	if since != ps.Since && ps.Since != notDue {
		s.place = layout.AppendDue(s.place[:0], ps.Since, ps.key)
		s.part.Delete(s.place)
		s.index.removed(s.place)
	}
	if since != ps.Since && since != notDue {
		s.place = layout.AppendDue(s.place[:0], since, ps.key)
		s.part.PutIndex(s.place)
		s.index.added(s.place, nil)
	}
	ps.Since = since
	s.charge(ps)
}

func (s *patternStore) charge(ps *partials) {
	key := int64(len(ps.key))
	size := cachedKeyBytes + 2*key + ps.freshBytes + cachedPartialBytes*int64(cap(ps.List)) + (cachedDeleteBytes+key)*(ps.Low-ps.storedLow)
	size += cachedRunBytes * int64(ps.runs-len(ps.List))
	s.op.Charge(size - ps.charged)
	s.charged, ps.charged = s.charged+size-ps.charged, size
}

// Deferred implements task.Deferrer.
func (s *patternStore) Deferred() (all, fresh int64) { return s.charged, s.charged }

// Flush implements task.Cache. A row is logged after its new events and before the deletes of its old
// ones, so a changelog that a crash cuts short has every event that a row names.
func (s *patternStore) Flush() bool {
	for _, ps := range s.order {
		if !ps.dirty {
			continue
		}
		for n := max(ps.Low, ps.storedNext); n < ps.Next; n++ {
			s.format.Put(s.part, s.format.EventKey(ps.key, n), ps.fresh[n-ps.storedNext], -1)
		}
		if ps.Since != notDue {
			s.buffer = ps.Append(s.buffer[:0])
			s.format.Put(s.part, s.format.RowKey(ps.key), s.buffer, -1)
		} else if ps.hasRow {
			s.format.Put(s.part, s.format.RowKey(ps.key), nil, -1)
		}
		for n := ps.storedLow; n < min(ps.Low, ps.storedNext); n++ {
			s.format.Put(s.part, s.format.EventKey(ps.key, n), nil, -1)
		}
	}
	s.op.Check(s.part.Err())
	s.op.Charge(-s.charged)
	clear(s.cached)
	clear(s.order)
	s.order, s.charged = s.order[:0], 0
	return false
}

// Shrink implements task.Cache. Flush has left nothing charged.
func (*patternStore) Shrink() {}

// drop removes the first n partial matches.
func (ps *partials) drop(n int) {
	ps.runs, ps.idle = ps.runs-countRuns(ps.List[:n]), max(0, ps.idle-n)
	ps.List = ps.List[n:]
}

// add stores the next event, which the steps with those bits have taken.
func (ps *partials) add(event []byte, steps uint64) {
	for step := range ps.LastTaken {
		if steps>>step&1 == 1 {
			ps.LastTaken[step] = ps.Next
		}
	}
	ps.fresh, ps.freshBytes = append(ps.fresh, event), ps.freshBytes+int64(cap(event))+eventBytes
	ps.Next++
}

// record reads an event, whose bytes never change. A failure stops the task.
func (ps *partials) record(number int64) layout.StoredRecord {
	s := ps.store
	var event []byte
	if number >= ps.storedNext {
		event = ps.fresh[number-ps.storedNext]
	} else {
		event, _ = s.part.Get(s.format.EventKey(ps.key, number))
		event = bytes.Clone(event)
	}
	r, ok := layout.ReadStoredRecord(event)
	if s.op.Check(s.part.Err()) && !ok {
		s.op.Fail(fmt.Errorf("the store %s lacks an event of a partial match, so its changelog has lost records: rebuild it with `freshet reset`", s.config.Store.Name))
	}
	return r
}
