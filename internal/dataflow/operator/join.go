package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// StreamJoinConfig shapes a join of two streams.
type StreamJoinConfig struct {
	Name string
	// A left record meets the right records from Before its time to After it.
	Before, After, Grace int64
	// LeftAlone and RightAlone say whether a side's record gives a result with no partner.
	LeftAlone, RightAlone bool
}

// StreamJoin is one task's join of two streams.
type StreamJoin struct {
	Left, Right RefSink
}

// JoinStreams joins each record to the other side's records in its window, and then stores it.
// parked is nil for an inner join.
func JoinStreams(op *task.Op, config StreamJoinConfig, left *store.Store, right *store.Store, parked *store.Store, f RefJoiner, results *codec.Type, next RefSink) StreamJoin {
	var parking *parking
	clock := op.EventClock(config.Name+"@join", func() {
		if parking != nil {
			parking.release.Run()
		}
	})
	l := &joinSide{
		op: op, clock: clock, id: leftSide, before: config.Before, after: config.After, alone: config.LeftAlone, otherAlone: config.RightAlone,
		own: newJoinStore(op, left), join: f, results: results, next: next,
	}
	r := &joinSide{
		op: op, clock: clock, id: rightSide, before: config.After, after: config.Before, alone: config.RightAlone, otherAlone: config.LeftAlone,
		own: newJoinStore(op, right), join: f.Flip(), results: results, next: next,
	}
	l.other, r.other = r.own, l.own
	clock.Recover(max(l.own.records.Clock(), r.own.records.Clock()))
	l.result, r.result = results.New(), results.New()
	if parked != nil {
		parking = newParking(op, config, clock, parked.Part, parked.Format, [2]parkingSide{rightSide: {r.unmatched, r.resume}, leftSide: {l.unmatched, l.resume}})
		l.parking, r.parking = parking, parking
	}
	op.Awaiting = func() string {
		if clock.Seen() < 0 {
			return ""
		}
		return heldUntil("records that a partner can join", window.Add(clock.Seen(), max(config.Before, config.After)+config.Grace+1), clock.Now())
	}
	return StreamJoin{l.process, r.process}
}

// joinSide handles one stream's records.
type joinSide struct {
	op                *task.Op
	clock             *task.EventClock // of both sides
	id                byte
	before, after     int64
	alone, otherAlone bool
	own               *joinStore
	other             *joinStore
	parking           *parking // nil for an inner join
	join              RefJoiner
	results           *codec.Type
	result            Ref
	next              RefSink
}

func (s *joinSide) process(k, v Ref, m task.Meta) {
	if s.parking != nil && !s.parking.clearWay(m.Time) {
		key, value, ok := encodeRecord(s.own.Keys, s.own.Values, k, v, m)
		if !ok || s.parking.postpone(s.id, key, value, m.Time) {
			return
		}
	}
	s.take(k, v, m)
}

// resume takes a record that was deferred.
func (s *joinSide) resume(r layout.Deferred) {
	if k, v := s.own.Keys.New(), s.own.Values.New(); s.own.Keys.Stored(r.Key, k) && s.own.Values.Stored(r.Value, v) {
		s.take(k, v, deferredMeta(r))
	}
}

func (s *joinSide) take(k, v Ref, m task.Meta) {
	s.clock.Observe(m.Time)
	if m.NullKey {
		if s.alone && !m.NullValue {
			s.emit(k, v, nil, m)
		} else {
			s.op.Drop(task.NullKey)
		}
		return
	}
	key, value, ok := s.own.encode(k, v, m)
	if !ok {
		return
	}
	if m.NullValue {
		s.op.Drop(task.NullValue)
	} else {
		s.probe(k, v, key, value, m.Time)
	}
	s.own.add(key, value, m.Time)
}

func (s *joinSide) probe(k, v Ref, key, value []byte, time int64) {
	from, to := window.Add(time, -s.before), window.Add(time, s.after)
	// A record that may have been passed on as having no partner gets none afterwards.
	if s.otherAlone {
		if open := s.parking.openFrom(1 - s.id); from < open {
			if s.other.records.Has(s.other.Part, key, from, min(to, open-1)) {
				s.op.Drop(task.Late)
			}
			from = open
		}
	}
	var matched bool
	s.other.records.Find(s.other.Part, key, from, to, func(data []byte, at int64) {
		ok := s.other.Values.Stored(data, s.other.value)
		if matched = true; s.otherAlone {
			s.parking.remove(1-s.id, key, at, time)
		}
		if ok {
			s.emit(k, v, s.other.value, task.Meta{Time: max(time, at)})
		}
	})
	switch {
	case !s.op.Check(s.other.Part.Err()) || !s.alone:
	case matched:
		// Under at-least-once, a crash may have left this record parked, but in no store that a partner searches.
		if time >= s.parking.openFrom(s.id) {
			s.parking.remove(s.id, key, time, time)
		}
	case time < s.parking.openFrom(s.id):
		s.emit(k, v, nil, task.Meta{Time: time})
	default:
		s.parking.add(s.id, key, value, time)
	}
}

func (s *joinSide) unmatched(key, value []byte, time int64) {
	if k, v := s.own.key, s.own.value; s.own.Keys.Stored(key, k) && s.own.Values.Stored(value, v) {
		s.op.Released(key, value, time, func() { s.emit(k, v, nil, task.Meta{Time: time}) })
	}
}

func (s *joinSide) emit(k, v, partner Ref, m task.Meta) {
	if s.op.Try(func() error { return s.join(k, v, partner, s.result) }) {
		m.NullValue = s.results.IsNull(s.result)
		s.next(k, s.result, m)
	}
}

// joinStore is one side's records. Its index in memory counts as part of the task's cache.
type joinStore struct {
	*store.Store
	op      *task.Op
	records *layout.JoinRecords
	charged int64
	// Variables for a stored record.
	key, value Ref
}

func newJoinStore(op *task.Op, rows *store.Store) *joinStore {
	s := &joinStore{Store: rows, op: op, key: rows.Keys.New(), value: rows.Values.New(), records: rows.Format.(*layout.JoinRecords)}
	s.records.Attach(s.Part)
	s.KeepForReplay()
	op.Check(s.Part.Err())
	op.AddCache(op.Node, s)
	s.charge()
	return s
}

// encode returns a record's bytes, which are valid until the next call.
func (s *joinStore) encode(k, v Ref, m task.Meta) (key, value []byte, ok bool) {
	if key, ok = s.Keys.Bytes(k); ok && !m.NullValue {
		value, ok = s.Values.Bytes(v)
	}
	return key, value, ok && fitsChangelog(s.op, s.Part.Logged(), len(key)+len(value), s.op.Headers)
}

// fitsChangelog hands a record that is too large to be logged to the error policy.
func fitsChangelog(op *task.Op, logged bool, size int, headers []serde.Header) bool {
	if size += record.HeadersSize(headers); logged && size > op.MaxRecordBytes {
		op.Reject(task.Producing, fmt.Errorf("a record of %d bytes is over the changelog's limit of %d: raise max.request.size and the topic's max.message.bytes",
			size, op.MaxRecordBytes))
		return false
	}
	return true
}

func (s *joinStore) add(key, value []byte, time int64) {
	s.records.Add(s.Part, key, value, time, s.op.Headers, s.op.CacheBytes > 0)
	s.charge()
}

func (s *joinStore) charge() {
	if size := s.records.IndexBytes(); size != s.charged && s.op.CacheBytes > 0 {
		s.op.Charge(size - s.charged)
		s.charged = size
	}
}

// Flush implements task.Cache. Nothing is held back, so it has nothing to pass on.
func (s *joinStore) Flush() bool {
	s.records.Save(s.Part)
	return false
}

// Shrink implements task.Cache.
func (s *joinStore) Shrink() {
	s.records.Spill(s.Part, 0.49)
	s.charge()
}
