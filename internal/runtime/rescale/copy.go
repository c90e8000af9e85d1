package rescale

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Emit takes a record for a partition of a new topic. The record's bytes are never reused.
type Emit func(partition int32, r *record.Record) error

// Copy is a part of a topic's records. Parts have no key in common, so they may run at once.
type Copy func(Emit) error

// Copies returns all that fills a new topic. scratch gives room for a store's queued records, and is
// called only if there are any.
func (p *Plan) Copies(t *Topic, scratch func() (*state.DB, error)) (copies []Copy) {
	home, before := p.homes[t.From], p.cut.Partitions[t.From]
	switch {
	case t.From == "":
		return nil
	case home != nil && t.Input != nil:
		return []Copy{func(emit Emit) error { return p.moveWaiting(t, home, emit) }}
	case home != nil && layout.QueueOf(t.Store.Kind) != nil:
		return []Copy{func(emit Emit) error { return p.moveQueued(t, home, scratch, emit) }}
	}
	for partition := range before {
		copies = append(copies, func(emit Emit) error {
			if home != nil {
				return p.cut.Read(at(t.From, partition), p.mover(t, home, partition, emit))
			}
			readdress := p.readdresser(t)
			return p.cut.Read(at(t.From, partition), func(r *record.Record) error { return emit(partition, readdress(r)) })
		})
	}
	return copies
}

// mover returns what passes each record of one changelog partition to its key's new task.
func (p *Plan) mover(t *Topic, home *placement, from int32, emit Emit) func(*record.Record) error {
	store, readdress := t.Store, p.readdresser(t)
	keyOf, place := layout.RowKeyOf(store.Kind, store.Windows), func(key []byte) int32 { return home.of(key, store.Suffix) }
	return func(r *record.Record) (err error) {
		if r.Key == nil {
			return nil
		}
		if isHistory(t, r) { // Its tombstone has no versions, and the new task will write its own.
			if !layout.SplitHistory(r, place, func(to int32, r *record.Record) { err = errors.Join(err, emit(to, r)) }) {
				return fmt.Errorf("%s has a damaged history record", at(t.From, from))
			}
			return err
		}
		key := keyOf(r)
		switch {
		case store.Kind == layout.VersionedKind: // It may now follow later versions from other tasks.
			layout.Mark(r, layout.StoredHeader)
		case r.Value != nil && t.finals[from].out(key):
			layout.Mark(r, layout.FinalHeader)
		}
		return emit(place(key), readdress(r))
	}
}

// readdresser returns what has each foreign-key subscription name the new task of the row that sent it.
// It leaves other topics' records alone.
func (p *Plan) readdresser(t *Topic) func(*record.Record) *record.Record {
	var responses graph.InputOutline
	switch {
	case t.Input != nil:
		responses = p.input(t.Input.Responses)
	case t.Store.Kind == layout.SubscriptionsKind:
		responses = p.input(p.input(t.Store.Input).Responses)
	}
	home := p.homes[responses.Topic]
	return func(r *record.Record) *record.Record {
		if home == nil || r.Value == nil {
			return r
		}
		if s, err := layout.ReadSubscription(r.Value); err == nil { // Its reader reports an error.
			s.Partition = home.of(s.PrimaryKey, responses.Suffix)
			r.Value = s.Append(nil)
		}
		return r
	}
}

func (p *Plan) input(topic string) graph.InputOutline {
	for _, s := range p.cut.Outline.Subs {
		if i := slices.IndexFunc(s.Inputs, func(in graph.InputOutline) bool { return in.Topic == topic }); i >= 0 {
			return s.Inputs[i]
		}
	}
	return graph.InputOutline{}
}

// moveQueued moves a store some of whose records each task has numbered for itself. Their tombstones
// do not say whose they were, so those that are left are gathered first, and then numbered anew.
func (p *Plan) moveQueued(t *Topic, home *placement, scratch func() (*state.DB, error), emit Emit) error {
	prefix, q := layout.QueueOf(t.Store.Kind), queue{name: t.From, open: scratch}
	for partition := range p.cut.Partitions[t.From] {
		move := p.mover(t, home, partition, emit)
		err := p.cut.Read(at(t.From, partition), func(r *record.Record) error {
			if bytes.HasPrefix(r.Key, prefix) && len(r.Key) >= len(prefix)+numberBytes {
				return q.apply(partition, r)
			}
			return move(r)
		})
		if err != nil {
			return err
		}
	}
	keyOf, numbers := layout.RowKeyOf(t.Store.Kind, nil), make([]uint64, home.tasks)
	return q.drain(func(r *record.Record) error {
		to := home.of(keyOf(r), t.Store.Suffix)
		binary.BigEndian.PutUint64(r.Key[len(r.Key)-numberBytes:], numbers[to])
		numbers[to]++
		return emit(to, r)
	})
}

const (
	numberBytes = 8
	// queueBytes is how much a queue holds in memory.
	queueBytes = 4 << 20
)

// queue has the last record of each key and earlier task, in that order.
type queue struct {
	name string
	open func() (*state.DB, error)
	db   *state.DB
	part *state.Partition
}

func (q *queue) apply(partition int32, r *record.Record) (err error) {
	if q.part == nil {
		if q.db, err = q.open(); err == nil {
			q.part, err = q.db.Partition(state.ID{Store: q.name}, false)
		}
		if err != nil {
			return err
		}
	}
	key := binary.BigEndian.AppendUint32(slices.Clip(r.Key), uint32(partition))
	if r.Value == nil {
		q.part.Delete(key)
	} else {
		q.part.Put(key, (&layout.StoredRecord{Time: r.Time, Headers: r.Headers, Value: r.Value}).Append(nil))
	}
	if q.part.PendingBytes() < queueBytes {
		return nil
	}
	return q.db.Commit(q.part.Seal())
}

func (q *queue) drain(yield func(*record.Record) error) error {
	if q.part == nil {
		return nil
	}
	for key, value := range q.part.Scan(nil, nil, false) {
		s, _ := layout.ReadStoredRecord(bytes.Clone(value))
		if err := yield(&record.Record{Key: bytes.Clone(key[:len(key)-4]), Value: s.Value, Headers: s.Headers, Time: s.Time}); err != nil {
			return err
		}
	}
	return q.part.Err()
}

// moveWaiting moves the records that no task has taken yet. It merges their partitions by time, since
// tasks take their inputs in that order.
func (p *Plan) moveWaiting(t *Topic, home *placement, emit Emit) error {
	readdress := p.readdresser(t)
	return p.merge(t, func(from int32, r *record.Record) (err error) {
		switch r = readdress(r); {
		case r.Key != nil:
			return emit(home.of(r.Key, t.Input.Suffix), r)
		case t.Input.Role != graph.Edits:
			return emit(from%home.tasks, r)
		}
		for to := int32(0); to < home.tasks && err == nil; to++ {
			err = emit(to, r) // To apply a truncate again changes nothing.
		}
		return err
	})
}

// eventTime is a record's timestamp, unless a router has copied it with its input's.
func eventTime(r *record.Record) int64 {
	if last := len(r.Headers) - 1; last >= 0 && r.Headers[last].Key == task.OriginHeader && len(r.Headers[last].Value) >= 8 {
		origin := r.Headers[last].Value
		return int64(binary.BigEndian.Uint64(origin[len(origin)-8:]))
	}
	return r.Time
}

var errStopped = errors.New("no more records are wanted")

func (p *Plan) merge(t *Topic, yield func(from int32, r *record.Record) error) (err error) {
	type head struct {
		partition int32
		record    *record.Record
		time      int64
		next      func() (*record.Record, bool)
	}
	var heads []*head
	advance := func(h *head) (ok bool) {
		if h.record, ok = h.next(); ok {
			h.time = eventTime(h.record)
		}
		return ok
	}
	for partition := range p.cut.Partitions[t.From] {
		next, stop := iter.Pull(func(yield func(*record.Record) bool) {
			failure := p.cut.Read(at(t.From, partition), func(r *record.Record) error {
				if !yield(r) {
					return errStopped
				}
				return nil
			})
			if err == nil {
				err = failure
			}
		})
		defer stop()
		if h := (&head{partition: partition, next: next}); advance(h) {
			heads = append(heads, h)
		}
	}
	for len(heads) > 0 && err == nil {
		earliest := 0
		for i, h := range heads {
			if h.time < heads[earliest].time {
				earliest = i
			}
		}
		h := heads[earliest]
		if err = yield(h.partition, h.record); err == nil && !advance(h) {
			heads = slices.Delete(heads, earliest, earliest+1)
		}
	}
	return err
}
