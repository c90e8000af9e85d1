package operator

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Timers fires the stored timers of one processor.
type Timers struct {
	op *task.Op
	// sorter has those in event time. It is nil if there are none.
	sorter *Sorter
	// Those by the wall clock ring the alarm one at a time, so records never wait for long.
	wall  []timerQueue
	alarm *task.Timer
	// closed is set once a bounded run has ended.
	closed bool
	// firing is the store of the timer in hand, if any.
	firing *TimerStore
}

// NewTimers returns a processor's, which has no stores yet.
func NewTimers(op *task.Op, sorter *Sorter) *Timers {
	ts := &Timers{op: op, sorter: sorter}
	ts.alarm = op.NewAlarm(func(now int64) {
		if first, due := firstDue(ts.wall); due <= now {
			first.fire()
		}
		ts.setAlarm()
	})
	var rest *task.Release
	rest = op.NewRelease(func() {
		for first, _ := firstDue(ts.wall); first != nil && rest.Next(); first, _ = firstDue(ts.wall) {
			first.fire()
		}
	})
	op.OnAdvance(func(eventTime int64) {
		if ts.closed = ts.closed || eventTime >= task.EndOfTime; ts.closed {
			rest.Run()
		}
	})
	if sorter != nil {
		op.DelaysInput()
	}
	return ts
}

func (ts *Timers) setAlarm() {
	_, due := firstDue(ts.wall)
	ts.op.SetAlarm(ts.alarm, due)
}

// Add opens a store with the layout.Timers. Its Fire must be set before the task's first step.
func (ts *Timers) Add(spec *layout.Spec, key codec.Serde) *TimerStore {
	op, part := ts.op, ts.op.Stores[spec.Name]
	s := &TimerStore{
		all: ts, op: op, part: part, index: newDueIndex(op, part), wall: !spec.Timed,
		Keys: task.NewRefCoder(op, key, spec.Changelog(op.ApplicationID), true),
	}
	s.k = s.Keys.New()
	// Under at-least-once, a timer must leave the changelog only after its effects have reached theirs.
	if op.Reads(op.Access(spec.Name)); s.wall {
		ts.wall = append(ts.wall, s)
		ts.setAlarm()
	} else {
		ts.sorter.timers = append(ts.sorter.timers, s)
	}
	return s
}

// TimerStore has at most one timer for each key.
type TimerStore struct {
	Keys *task.RefCoder
	Fire func(k Ref, due int64)

	all    *Timers
	op     *task.Op
	part   *state.Partition
	format layout.TimerFormat
	index  *dueIndex
	wall   bool

	// These are of the timer in hand. setAgain says that the changelog has its successor.
	k        Ref
	key      []byte
	time     int64
	setAgain bool

	place []byte
}

// Time returns that of a key's timer, or layout.NoTimer.
func (s *TimerStore) Time(key []byte) int64 {
	time := s.format.Time(s.part, key)
	s.op.Check(s.part.Err())
	return time
}

// Set replaces a key's timer. layout.NoTimer cancels it.
func (s *TimerStore) Set(key []byte, time int64) error {
	ts := s.all
	own := ts.firing == s && bytes.Equal(key, s.key)
	switch size := len(key) + 8; {
	case own && time != layout.NoTimer && time <= s.time:
		return errors.New("a timer that sets itself again must give a later time, or it would fire for ever")
	case size > s.op.MaxRecordBytes && s.part.Logged():
		return fmt.Errorf("a timer of %d bytes is over the changelog's limit of %d: give it a shorter key", size, s.op.MaxRecordBytes)
	case ts.firing != nil && ts.ended() && (s.wall || time > s.op.StreamTime()):
		time = layout.NoTimer // One that repeats would never let the run end.
	}
	old := s.Time(key)
	if old == time || s.op.Err() != nil {
		return s.op.Err()
	}
	s.replace(key, old, time)
	s.format.Log(s.part, key, time)
	s.setAgain = s.setAgain || own
	switch {
	case time == layout.NoTimer:
	case s.wall:
		s.op.SetAlarm(ts.alarm, time)
	default:
		ts.sorter.timerSet(time)
	}
	s.op.Check(s.part.Err())
	return s.op.Err()
}

func (ts *Timers) ended() bool {
	return ts.closed || (ts.sorter != nil && ts.sorter.clock.Now() >= task.EndOfTime)
}

func (s *TimerStore) replace(key []byte, old, time int64) {
	s.format.Replace(s.part, key, old, time)
	if old != layout.NoTimer {
		s.place = layout.AppendDue(s.place[:0], old, key)
		s.index.removed(s.place)
	}
	if time != layout.NoTimer {
		s.place = layout.AppendDue(s.place[:0], time, key)
		s.index.added(s.place, nil)
	}
}

func (s *TimerStore) due() int64 { return s.index.due() }

// fire logs the timer's end last. A changelog that a crash cuts short then never lacks both it and
// those that it set.
func (s *TimerStore) fire() {
	s.time, s.key = layout.SplitDue(s.index.first().key)
	s.replace(s.key, s.time, layout.NoTimer)
	s.all.firing, s.setAgain = s, false
	s.op.Within(task.Bookmark{}, func() {
		if s.Keys.Stored(s.key, s.k) {
			s.Fire(s.k, s.time)
		}
	})
	if s.all.firing = nil; !s.setAgain {
		s.format.Log(s.part, s.key, layout.NoTimer)
	}
	s.op.Check(s.part.Err())
}
