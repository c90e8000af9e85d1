package task

import (
	"math"
	"slices"
)

// Timer is a repeating callback, or with no interval an alarm.
type Timer struct {
	due, interval int64
	period        int64 // as in Outage
	node          int
	fire          func(now int64)
	stopped       bool
}

// Stop ends the timer. Its own callback may call it.
func (tm *Timer) Stop() { tm.stopped = true }

type schedule struct {
	list []*Timer
	due  int64 // the earliest of them
}

func noTimers() schedule { return schedule{due: math.MaxInt64} }

type timers struct {
	stream, wall schedule
	// release keeps records back while stream-time timers are due.
	release *Release
	// passedOver is set if the last step took records and left wall-clock timers due, which then go first.
	passedOver bool
	// worked has the periods of the timers that have run, and whether their work has been sealed.
	worked map[int64]bool
}

// EveryStreamTime calls f as soon as stream time is known, then at each multiple of interval.
// If the operator has a watermark, that is the lesser of the two.
func (op *Op) EveryStreamTime(interval int64, f func(streamTime int64)) *Timer {
	return op.addStreamTimer(&Timer{interval: interval, period: -interval, node: op.Node, fire: f})
}

func (t *Task) addStreamTimer(tm *Timer) *Timer {
	n := t.flow.node(tm.node)
	for _, before := range t.flow.upstream(n) {
		before.Timed = true
	}
	if n.lags {
		t.flow.lags = true
		return n.timers.add(tm)
	}
	return t.timers.stream.add(tm)
}

// wireTimers places the timers that were set before the task was wired.
func (t *Task) wireTimers() {
	early := t.timers.stream.list
	t.timers.stream = noTimers()
	for _, tm := range early {
		t.addStreamTimer(tm)
	}
}

// EveryWallTime calls f each interval of the wall clock, starting one interval from now.
func (t *Task) EveryWallTime(interval int64, f func(now int64)) *Timer {
	return t.timers.wall.add(&Timer{due: t.now + interval, interval: interval, period: interval, fire: f})
}

// NewAlarm returns a timer that calls f once for each time that it is set.
func (t *Task) NewAlarm(f func(now int64)) *Timer {
	return t.timers.wall.add(&Timer{due: math.MaxInt64, fire: f})
}

// SetAlarm has an alarm ring at a time of the wall clock, unless it is set to ring sooner.
func (t *Task) SetAlarm(tm *Timer, due int64) {
	tm.due, t.timers.wall.due = min(tm.due, due), min(t.timers.wall.due, due)
}

func (s *schedule) add(tm *Timer) *Timer {
	s.list, s.due = append(s.list, tm), min(s.due, tm.due)
	return tm
}

// fire runs the due timers, earliest first. Missed intervals collapse into one call. Those that it
// does not get to stay due.
func (t *Task) fire(s *schedule, now int64) {
	for fired := 0; t.err == nil && !t.Releasing(); fired++ {
		s.list = slices.DeleteFunc(s.list, func(tm *Timer) bool { return tm.stopped })
		var first *Timer
		s.due = math.MaxInt64
		for _, tm := range s.list {
			if tm.due < s.due {
				first, s.due = tm, tm.due
			}
		}
		if first == nil || first.due > now {
			return
		}
		if fired == t.releases.batch || t.interrupted() {
			// Slow wall-clock timers can be due all the time, so records must not wait for them.
			if s != &t.timers.wall {
				t.releases.count += fired
				t.timers.release.Pause()
			}
			return
		}
		if first.interval == 0 {
			first.due = math.MaxInt64
		} else {
			last := now - (now-first.due)%first.interval
			first.due = last + min(first.interval, math.MaxInt64-last)
		}
		t.origin, t.Headers, t.flow.unflushed = origin{offset: first.period}, nil, true
		interruptible := t.releases.interruptible
		t.releases.interruptible = false // As for a record.
		first.fire(now)
		t.releases.interruptible = interruptible
		t.ran(first.period)
	}
}

// ran follows work that no record caused. What that left in a cache can still fail.
func (t *Task) ran(period int64) {
	if !t.timers.worked[period] {
		t.timers.worked[period] = !t.Changed()
	}
}
