package operator

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// SortConfig says how records are put in order.
type SortConfig struct {
	// Store is a layout.SortBuffer, for records with these keys and values.
	Store      *layout.Spec
	Key, Value codec.Serde
	// Grace is the disorder that is undone.
	Grace int64
	// Rank, if set, orders records of one time. They otherwise keep the order of their arrival.
	Rank func(k, v Ref) int
	// KeepLate passes on a record that comes after its turn, which is otherwise dropped.
	KeepLate bool
}

// timerQueue is a set of timers.
type timerQueue interface {
	// due is the time of the first, or task.NothingHeld.
	due() int64
	// fire removes and runs it.
	fire()
}

func firstDue(queues []timerQueue) (first timerQueue, due int64) {
	due = task.NothingHeld
	for _, q := range queues {
		if at := q.due(); at < due {
			first, due = q, at
		}
	}
	return first, due
}

// Sorter passes records on and fires timers, in one order of event time. A timer goes before the
// records of its own time. A record is stored only if its turn has not come.
type Sorter struct {
	SortConfig
	op           *task.Op
	part         *state.Partition
	format       layout.SortFormat
	index        *dueIndex
	keys, values *task.RefCoder
	clock        *task.EventClock
	release      *task.Release
	sequence     *int64
	timers       []timerQueue
	next         RefSink
	// running is set while a record or timer is in hand. What that makes due is looked for afterwards.
	running bool

	k, v         Ref
	place, entry []byte
}

// NewSorter returns one that has yet to be started.
func NewSorter(op *task.Op, config SortConfig) *Sorter {
	name, topic := config.Store.Name, config.Store.Changelog(op.ApplicationID)
	s := &Sorter{
		SortConfig: config, op: op, part: op.Stores[name], index: newDueIndex(op, op.Stores[name]), sequence: op.Clock(name + "#"),
		keys: task.NewRefCoder(op, config.Key, topic, true), values: task.NewRefCoder(op, config.Value, topic, false),
	}
	s.keys.KeepHeaders()
	s.values.KeepHeaders()
	s.k, s.v = s.keys.New(), s.values.New()
	// Under at-least-once, a record must leave the changelog only after its effects have reached theirs.
	op.Reads(op.Access(name))
	s.release = op.NewRelease(s.run)
	s.clock = op.EventClock(name+"@", s.release.Run)
	op.Holds(op.Node, s.clock, s.oldest)
	op.Holding = s.holding
	return s
}

// Start returns the sink for records that go on to next.
func (s *Sorter) Start(next RefSink) RefSink {
	s.next = next
	s.timerSet(s.oldest())
	return s.take
}

// reached is the event time that is through the grace period.
func (s *Sorter) reached() int64 { return s.clock.Now() - s.Grace }

// lateRank puts a late record before those that wait for others of their time.
const lateRank = math.MinInt64

// mayGo reports whether a record's turn has come. With ranks, all of its time must be there.
func (s *Sorter) mayGo(turn int64, late bool) bool {
	return turn < s.reached() || (turn == s.reached() && (s.Rank == nil || late))
}

func (s *Sorter) oldest() int64 {
	_, due := firstDue(s.timers)
	return min(due, s.index.due())
}

// timerSet has a later step fire a timer that is due already, unless the release will come to it.
func (s *Sorter) timerSet(due int64) {
	if !s.running && due <= s.reached() {
		s.release.Pause()
	}
}

func (s *Sorter) take(k, v Ref, m task.Meta) {
	late := m.Time < s.reached()
	if late && !s.KeepLate {
		s.op.Drop(task.Late)
		return
	}
	s.clock.Observe(m.Time)
	// A late record follows all that is due, whether or not a paused release still has some of that.
	turn := max(m.Time, s.reached())
	due := s.mayGo(turn, late)
	if due {
		s.release.Run()
	}
	if !due || s.release.Paused() {
		s.store(k, v, m, turn)
	} else if s.op.Err() == nil {
		s.running = true
		s.next(k, v, m)
		s.running = false
	}
	s.release.Run()
}

func (s *Sorter) store(k, v Ref, m task.Meta, turn int64) {
	rank := int64(0)
	switch {
	case s.Rank == nil || (turn == m.Time && hidden(s.values.Type, m)):
	case turn > m.Time:
		rank = lateRank
	case !s.op.Try(func() error { rank = max(lateRank+1, int64(s.Rank(k, v))); return nil }):
		return
	}
	key, value, ok := encodeRecord(s.keys, s.values, k, v, m)
	if !ok {
		return
	}
	// A place is taken if the sequence has gone back, after a crash under at-least-once.
	for taken := true; taken; _, taken = s.part.Get(s.place) {
		*s.sequence++
		s.place = s.format.AppendKey(s.place[:0], turn, rank, *s.sequence)
	}
	r := layout.StoredRecord{Time: m.Time, Origin: s.op.Position(), Headers: s.op.Headers, Key: key, Value: value}
	if s.entry = r.Append(s.entry[:0]); fitsChangelog(s.op, s.part.Logged(), len(s.place)+len(s.entry), nil) {
		s.format.Put(s.part, s.place, s.entry, -1)
		s.index.added(s.place, s.entry)
		s.release.Stored()
	}
}

func (s *Sorter) run() {
	s.running = true
	for s.op.Check(s.part.Err()) {
		timers, due := firstDue(s.timers)
		if turn := s.index.due(); turn < due && s.mayGo(turn, s.format.Rank(s.index.first().key) == lateRank) && s.release.Next() {
			s.passFirst()
		} else if turn >= due && due <= s.reached() && s.release.Next() {
			timers.fire()
		} else {
			break
		}
	}
	s.running = false
}

func (s *Sorter) passFirst() {
	e := s.index.first()
	s.format.Put(s.part, e.key, nil, -1)
	s.index.removed(e.key)
	r, _ := layout.ReadStoredRecord(e.value)
	withStored(s.op, r, func() {
		if s.keys.Stored(r.Key, s.k) && s.values.Stored(r.Value, s.v) {
			s.next(s.k, s.v, task.Meta{Time: r.Time, NullKey: r.Key == nil, NullValue: r.Value == nil})
		}
	})
}

// withStored runs f with a stored record in hand, whose bytes must never change.
func withStored(op *task.Op, r layout.StoredRecord, f func()) {
	op.Within(op.BookmarkAt(r.Origin, r.Headers), func() { op.Released(r.Key, r.Value, r.Time, f) })
}

func (s *Sorter) holding() string {
	what, due := "records", s.index.due()
	if due != task.NothingHeld && s.Rank != nil {
		due++
	}
	if _, timer := firstDue(s.timers); timer < due {
		what, due = "timers", timer
	}
	if due == task.NothingHeld {
		return ""
	}
	return heldUntil(what, window.Add(max(0, due), s.Grace), s.clock.Now())
}
