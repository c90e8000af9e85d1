package main

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
)

var requests = slices.Sorted(maps.Keys(broker.Retriable))

type fault struct {
	name   string
	weight int
	try    func(*strike)
}

// strike is one try of a fault.
type strike struct {
	*world
	name    string
	random  *rand.Rand
	pending *sync.WaitGroup
	// patience is how long a trap waits for something to act on.
	patience  time.Duration
	hasStruck atomic.Bool
}

// strikeUntil tries faults at random. Each run leaves some kinds out and favours others, since one
// kind can mask another.
func (w *world) strikeUntil(end time.Time, pending *sync.WaitGroup) {
	var urn []*fault
	for i, f := range faults {
		urn = append(urn, slices.Repeat([]*fault{&faults[i]}, f.weight*pick(w.random, 0, 1, 1, 1, 2, 3))...)
	}
	try := func(f *fault, patience time.Duration) {
		s := &strike{world: w, name: f.name, random: rand.New(rand.NewPCG(w.random.Uint64(), 0)), pending: pending, patience: patience}
		pending.Go(func() { f.try(s) })
	}
	// Some requests come only at the start, or seldom, so an error lies in wait for each kind.
	for _, key := range requests {
		try(&fault{name: errorCode, try: onKey(key, (*strike).refuseAnyhow)}, faultTime)
	}
	if w.lossy {
		try(&fault{try: destroy}, 0)
	}
	for time.Now().Before(end) {
		try(pick(w.random, urn...), 4*time.Second)
		time.Sleep(time.Duration(w.random.ExpFloat64() * float64(w.faultGap)))
	}
}

// struck counts the fault, once, and describes it in the history.
func (s *strike) struck(details ...any) {
	if !s.hasStruck.Swap(true) {
		s.note("FAULT %s: %s", s.name, strings.TrimSpace(fmt.Sprintln(details...)))
		s.count(func(r *check.Result) { r.Faults[s.name]++ })
	}
}

// between returns a duration of which each order of magnitude is as likely.
func (s *strike) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), s.random.Float64())).Round(ms)
}

// sleep ends early when the faults do.
func (s *strike) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.calm:
	}
}

// until waits for a condition, and reports false if that takes too long.
func (w *world) until(limit time.Duration, condition func() bool) bool {
	for end := time.Now().Add(limit); !condition(); time.Sleep(50 * ms) {
		if !time.Now().Before(end) {
			return false
		}
	}
	return true
}

// linger strikes by making its victim wait.
func (s *strike) linger(victim any, least, most time.Duration) {
	d := s.between(least, most)
	s.struck(victim, d)
	s.sleep(d)
}

// later undoes a fault after a while.
func (s *strike) later(d time.Duration, undo func()) {
	s.pending.Go(func() {
		s.sleep(d)
		undo()
	})
}

// obstruct sets up an obstacle, which strikes if anything meets it.
func (s *strike) obstruct(o *obstacle, d time.Duration) {
	who := "all"
	if o.process != nil {
		who = o.process.name
	}
	for _, key := range o.only {
		who = key.Name() + " of " + who
	}
	where := "every node"
	if o.node != everyNode {
		where = fmt.Sprint("node ", o.node)
	}
	o.lifted, o.met = make(chan struct{}), func() { s.struck(who, "to", where, d) }
	withdraw := enlist(s.world, &s.obstacles, o)
	s.later(d, func() {
		withdraw()
		close(o.lifted)
	})
}

// crash ends a process at once. The next one starts at once, or only after its tasks have moved.
func (s *strike) crash(p *process, survivor func() *disk) {
	down := s.between(100*ms, 15*time.Second)
	p.downtime.Store(int64(down))
	if p.end(survivor) {
		s.struck(p.name, "down for", down)
	}
}

// await waits for a trap to act, and reports false if nothing came to it.
func (s *strike) await(withdraw func() bool, acted <-chan struct{}) bool {
	select {
	case <-acted:
		return true
	case <-time.After(s.patience):
	case <-s.calm:
	}
	if withdraw() {
		return false
	}
	<-acted
	return true
}

// intercept acts on the next request of a kind, and reports false if none comes soon.
func (s *strike) intercept(key kmsg.Key, act func(*exchange)) bool {
	acted := make(chan struct{})
	return s.await(enlist(s.world, &s.traps, &trap{key, func(x *exchange) {
		defer close(acted)
		act(x)
	}}), acted)
}

// anyKey returns a kind of request, and most often a step of a commit.
func (s *strike) anyKey() kmsg.Key {
	if s.random.IntN(2) == 0 {
		return s.commitStep()
	}
	if s.random.IntN(2) == 0 {
		return pick(s.random, kmsg.Fetch, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.Metadata, kmsg.Heartbeat)
	}
	return pick(s.random, requests...)
}

func (s *strike) commitStep() kmsg.Key {
	if !s.exactlyOnce {
		return pick(s.random, kmsg.Produce, kmsg.Produce, kmsg.OffsetCommit)
	}
	return pick(s.random, kmsg.Produce, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn)
}

func onKey(key kmsg.Key, act func(*strike, *exchange)) func(*strike) {
	return func(s *strike) { s.intercept(key, func(x *exchange) { act(s, x) }) }
}

func onRequest(act func(*strike, *exchange)) func(*strike) {
	return func(s *strike) { onKey(s.anyKey(), act)(s) }
}

// onProcess strikes an instance: at any moment, or just before or after the broker acts on a step
// of its commit or its rebalance. So act must not wait.
func onProcess(act func(*strike, *process)) func(*strike) {
	return func(s *strike) {
		aimed := func(x *exchange) {
			if s.random.IntN(2) == 0 {
				x.send()
			}
			if !x.process.ending.Load() {
				act(s, x.process)
			}
		}
		key := pick(s.random, s.commitStep(), s.commitStep(), s.commitStep(), kmsg.SyncGroup)
		if s.random.IntN(3) > 0 && s.intercept(key, aimed) {
			return
		}
		if running := s.processes(); len(running) > 0 && !s.isCalm() {
			act(s, pick(s.random, running...))
		}
	}
}

func onCallback(act func(*strike, *process) error) func(*strike) {
	return func(s *strike) {
		acted := make(chan struct{})
		s.await(enlist(s.world, &s.callbacks, &callbackTrap{func(p *process) error {
			defer close(acted)
			return act(s, p)
		}}), acted)
	}
}
