package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/admin"
	"github.com/freshet-go/freshet/internal/await"
	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// idleWatch finds out up to what wall-clock time the tasks have had all their input.
//
// Hearing nothing proves nothing, so it asks the brokers. It notes where the inputs end at some
// moment, and waits for the group's commits to pass that. Output is written before its input is
// committed, so the ends of the next topics then cover all that followed, and so on for each hop.
// That comes to an end even while the tasks upstream are busy.
type idleWatch struct {
	s *session
	// tick is the time between probes. One that comes more than grace late ends every quiet spell.
	tick, grace time.Duration
	began       time.Time

	plan   *graph.Plan
	flow   *graph.Flow
	inputs []record.TopicPartition
	subs   []idleSub
}

// idleSub follows one moment's input on its way to a sub-topology.
type idleSub struct {
	upstream []record.TopicPartition // what its feeders read
	spell    int64
	moment   time.Duration
	hops     int                             // those that the moment's input has made
	ends     map[record.TopicPartition]int64 // nil if no moment is being followed
}

// idleProof holds for a task that has reached the ends.
type idleProof struct {
	until, spell int64
	ends         map[record.TopicPartition]int64
	began        time.Time
	delay        []int64
}

var errPaused = errors.New("the app is paused")

func (s *session) watchIdleness() {
	quarter := time.Duration(s.Graph.IdleTimeout) * time.Millisecond / 4
	w := &idleWatch{
		s: s, began: time.Now(),
		tick: min(max(quarter, 25*time.Millisecond), time.Second), grace: min(max(quarter, 500*time.Millisecond), 2*time.Second),
	}
	for good := time.Now(); ; {
		ctx, cancel := context.WithTimeout(s.ctx, w.tick+w.grace)
		var err error
		if await.Sleep(ctx, w.tick) {
			err = w.probe(ctx)
		} else {
			err = ctx.Err()
		}
		if cancel(); s.ctx.Err() != nil {
			return
		}
		if err != nil {
			for i := range w.subs {
				w.subs[i].spell++
				w.subs[i].ends = nil
			}
		}
		if err == nil || errors.Is(err, errPaused) {
			good = time.Now()
		} else if time.Since(good) > 30*time.Second {
			good = time.Now()
			s.log.Warn("idle windows stay open until the brokers say promptly where the inputs end", "within", w.grace, "error", err)
		}
	}
}

func (w *idleWatch) adopt(plan *graph.Plan) {
	if plan == w.plan {
		return
	}
	w.plan, w.flow, w.inputs = plan, w.s.Graph.Flow(plan), inputPartitions(plan)
	if w.subs == nil {
		w.subs = make([]idleSub, len(plan.Inputs))
	}
	for i := range w.subs {
		w.subs[i] = idleSub{spell: w.subs[i].spell}
		for _, feeder := range w.flow.Feeders[i] {
			for _, in := range plan.Inputs[feeder] {
				w.subs[i].upstream = append(w.subs[i].upstream, partitionsOf(in.Topic, plan.Partitions[in.Topic])...)
			}
		}
	}
}

// probe asks the brokers once, and gives the tasks whatever that proves.
func (w *idleWatch) probe(ctx context.Context) error {
	s, view := w.s, w.s.board.current()
	if s.board.paused.Load() {
		return errPaused
	}
	if view.plan == nil {
		return nil
	}
	w.adopt(view.plan)
	now := time.Since(w.began)
	// Commits come first: the ends must include all that was written before them.
	commits, err := s.cluster.committed(ctx, false, w.inputs)
	if err != nil {
		return err
	}
	ends, err := s.cluster.admin.Offsets(ctx, admin.End, w.inputs)
	if err != nil {
		return err
	}
	if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
		return context.DeadlineExceeded // The process may have been frozen.
	}
	proofs := make([]*idleProof, len(w.subs))
	for i := range w.subs {
		proofs[i] = w.follow(&w.subs[i], now, commits, ends)
	}
	for id, r := range view.runners {
		if proof := proofs[id.Sub]; proof != nil {
			r.idle.Store(proof)
			s.pool.wake(r)
		}
	}
	return nil
}

// follow takes a moment's input one hop further, and returns a proof if it has arrived.
func (w *idleWatch) follow(sub *idleSub, now time.Duration, commits map[record.TopicPartition]record.Commit, ends map[record.TopicPartition]int64) *idleProof {
	passed := func(ends map[record.TopicPartition]int64) bool {
		return !slices.ContainsFunc(sub.upstream, func(tp record.TopicPartition) bool { return commits[tp].Offset < ends[tp] })
	}
	hops := w.flow.Stages() - 1
	// Input that takes longer than a few commits to arrive is lag, whose time is not quiet.
	if sub.ends != nil && now-sub.moment > time.Duration(hops)*(2*w.s.settings.commitInterval+w.tick)+w.grace {
		sub.spell++
		sub.ends = nil
	}
	switch {
	case passed(ends):
		sub.moment = now
	case sub.ends == nil:
		sub.moment, sub.hops, sub.ends = now, 0, ends
		return nil
	case !passed(sub.ends):
		return nil
	case sub.hops+1 < hops:
		sub.hops, sub.ends = sub.hops+1, ends
		return nil
	}
	sub.ends = nil
	return &idleProof{until: sub.moment.Milliseconds(), spell: sub.spell, ends: ends, began: w.began, delay: w.flow.Delay}
}

// followClock moves the task's event time by the latest proof. It comes after a step.
func (r *runner) followClock() error {
	proof := r.idle.Swap(nil)
	if proof == nil {
		return nil
	}
	q := task.Quiet{Until: proof.until, Now: time.Since(proof.began).Milliseconds(), Spell: proof.spell}
	for _, in := range r.task.Inputs() {
		if end, known := proof.ends[in.TopicPartition]; !known || in.Position() < end {
			q.Spell, q.Until = -1, 0
		}
	}
	r.task.Idle(q, r.s.Graph.IdleTimeout, proof.delay)
	return r.task.Err()
}
