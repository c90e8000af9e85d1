package streams

import (
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Timers is the handle of a store that has at most one timer for each key. Give it to one [Process]
// with [UseTimers], and Open it there. Like a [Store], it holds no data.
type Timers[K any] struct {
	_     of[K, K]
	plain *timersHandle
}

// timersHandle is a Timers with its type hidden. It is nil for the zero Timers.
type timersHandle struct {
	spec *layout.Spec
	key  codec.Serde
	errs []error // reported when a topology uses it
}

// NewTimers describes timers in event time. They survive crashes and moves, and fire once, in order
// of their times. It takes [InMemory], [WithoutChangelog] and [ChangelogConfig].
//
// Their processor gets its records and these timers in one order of event time, a timer before the
// records of its own time. A record that is early waits in the store <processor's name>-buffer, and
// one that is late goes on at once. So Process then also takes [Grace], [TieBreak], [KeySerde],
// [ValueSerde] and the options of stores.
func NewTimers[K any](name string, key serde.Serde[K], opts ...Option) Timers[K] {
	return Timers[K]{plain: newTimers(newCall("NewTimers", opts), layout.Timers(name, false), codec.SerdeOf(key))}
}

// NewWallTimers is [NewTimers] by the wall clock, and leaves the order of records alone. A timer
// whose time passes while its task is not running fires when it next does.
func NewWallTimers[K any](name string, key serde.Serde[K], opts ...Option) Timers[K] {
	return Timers[K]{plain: newTimers(newCall("NewWallTimers", opts), layout.Timers(name, true), codec.SerdeOf(key))}
}

func newTimers(c *call, spec *layout.Spec, key codec.Serde) *timersHandle {
	if key.Serde == nil {
		c.fail("the serde is nil")
	}
	configureStore(c, spec, key, codec.SerdeOf(serde.Int64()))
	return &timersHandle{spec, key, c.finish()}
}

// UseTimers lets a processor open the timers, which it must do in its start function.
func UseTimers[K any](t Timers[K]) Option { return Option{"UseTimers", t.plain} }

// Open returns the task's part of the timers. fire is called with each timer's key and time, which
// is also that of the records that it forwards. By then the timer is no longer set.
//
//go:noinline
func (ts Timers[K]) Open(t *Task, fire func(key K, at time.Time) error) (*Schedule[K], error) {
	plain, err := ts.plain.open(t, fire != nil, func(k ref, at time.Time) error { return fire(*k.(*K), at) })
	if err != nil {
		return nil, err
	}
	return &Schedule[K]{plain: plain}, nil
}

func (h *timersHandle) open(t *Task, complete bool, fire func(ref, time.Time) error) (schedule, error) {
	s := t.timers[h]
	switch {
	case s == nil:
		return schedule{}, fmt.Errorf("these timers are not attached to %s: pass streams.UseTimers to Process", t.op.Name)
	case !complete:
		return schedule{}, fmt.Errorf("the function for the timers %q is nil", h.spec.Name)
	case s.Fire != nil:
		return schedule{}, fmt.Errorf("the timers %q are open already: call Open once, in the start function", h.spec.Name)
	}
	s.Fire = func(k ref, due int64) {
		t.time = t.op.Dated(due)
		t.op.Try(func() error { return fire(k, time.UnixMilli(due)) })
	}
	return schedule{t, s}, nil
}

// Schedule is one task's part of some [Timers]. Use it only within that task's processor and timers.
type Schedule[K any] struct {
	plain schedule
	key   K // for the call in hand
}

type schedule struct {
	task  *Task
	store *operator.TimerStore
}

// Set gives a key a timer, in place of any that it has. The time is rounded down to a millisecond.
// If it has passed, the timer fires after the record or timer in hand.
//
// [CloseWindowsAtEnd] fires every timer that is left. So that the run ends, those then cannot set
// timers by the wall clock, or later than the task's last record: Set cancels them instead.
func (s *Schedule[K]) Set(key K, at time.Time) error {
	s.key = key
	return s.plain.set(&s.key, at)
}

// Cancel removes a key's timer, if it has one.
func (s *Schedule[K]) Cancel(key K) error {
	s.key = key
	return s.plain.replace(&s.key, layout.NoTimer)
}

// Get returns the time of a key's timer, and whether it has one.
func (s *Schedule[K]) Get(key K) (at time.Time, found bool, err error) {
	s.key = key
	return s.plain.get(&s.key)
}

func (s schedule) set(k ref, at time.Time) error {
	if at.Unix() < 0 || at.UTC().Year() > 9999 {
		return fmt.Errorf("a timer's time is %s, but must be in the years 1970 to 9999", at.Format(time.RFC3339))
	}
	return s.replace(k, at.UnixMilli())
}

func (s schedule) replace(k ref, at int64) error {
	key, err := s.encode(k)
	if err != nil {
		return err
	}
	return s.store.Set(key, at)
}

func (s schedule) get(k ref) (at time.Time, found bool, err error) {
	key, err := s.encode(k)
	if err != nil {
		return at, false, err
	}
	if due := s.store.Time(key); due != layout.NoTimer {
		at, found = time.UnixMilli(due), true
	}
	return at, found, s.task.op.Err()
}

func (s schedule) encode(k ref) ([]byte, error) {
	key, err := s.store.Keys.TryBytes(k)
	if err == nil && key == nil {
		err = errNullKey
	}
	return key, err
}

// processorTimers is what UseTimers has given one processor.
type processorTimers struct {
	handles []*timersHandle
	// order has a Store only if some are in event time.
	order operator.SortConfig
}

func (s *stream) timersOf(c *call, name string) (p processorTimers) {
	for _, h := range all[*timersHandle](c, "UseTimers") {
		if h == nil {
			c.fail("UseTimers was given empty Timers: make them with NewTimers or NewWallTimers")
		} else if !slices.Contains(p.handles, h) {
			p.handles, c.errs = append(p.handles, h), append(c.errs, h.errs...)
		}
	}
	if slices.ContainsFunc(p.handles, func(h *timersHandle) bool { return h.spec.Timed }) {
		p.order = s.with(keySerde(c, s.key), valueSerde(c, s.value)).orderFor(c, name)
		p.order.KeepLate = true
	}
	return p
}

// attach gives the processor's node its own copies of the stores.
func (p processorTimers) attach(at port) {
	for _, h := range p.handles {
		own := *h.spec
		owns(at, &own)
	}
	if p.order.Store != nil {
		sorts(at, p.order)
	}
}

// start runs create, which makes the typed sink of a task's processor, and returns that of its node.
func (p processorTimers) start(t *Task, in *operator.Link[ref], create func() any) any {
	if len(p.handles) == 0 {
		return create()
	}
	var sorter *operator.Sorter
	if p.order.Store != nil {
		sorter = operator.NewSorter(t.op, p.order)
	}
	timers := operator.NewTimers(t.op, sorter)
	t.timers = map[*timersHandle]*operator.TimerStore{}
	for _, h := range p.handles {
		t.timers[h] = timers.Add(h.spec, h.key)
	}
	sink := create()
	for _, h := range p.handles {
		if t.timers[h].Fire == nil {
			t.op.Fail(fmt.Errorf("starting %s for partition %d: the timers %q could never fire: call their Open in the start function", t.op.Name, t.op.Partition, h.spec.Name))
		}
	}
	if sorter == nil {
		return sink
	}
	return in.Accept(sorter.Start(in.Feed(graph.Within(sink))))
}
