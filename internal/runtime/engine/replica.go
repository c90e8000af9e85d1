package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// warmupInterval is how often a copy that is to take over checks whether it can.
const warmupInterval = 100 * time.Millisecond

// replica keeps a task's stores up to date from their changelogs. Once promoted, it catches up
// wholly and hands them to the session.
type replica struct {
	s      *session
	id     assign.TaskID
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	// first is the plan under which it was made.
	first *graph.Plan

	promoted bool // belongs to the session's goroutine
	started  bool // likewise
	promote  chan *graph.Plan
	warming  atomic.Bool
	copies   atomic.Pointer[[]storeCopy]

	prepared // for the runner, once done
}

// prepared is all that a task needs in order to start.
type prepared struct {
	plan     *graph.Plan
	stores   map[string]*state.Partition
	topicIDs map[string][16]byte // of each store's changelog, or else its era
	start    startingPoint
	era      int64 // of the stores without a changelog, or 0 if there are none
}

// storeCopy is one store being replayed.
type storeCopy struct {
	spec   *layout.Spec
	from   record.TopicPartition
	part   *state.Partition
	layout *layout.Replay
	replay *replay.Replay
}

func newReplica(s *session, id assign.TaskID) *replica {
	r := &replica{s: s, id: id, done: make(chan struct{}), promote: make(chan *graph.Plan, 1)}
	r.stores, r.topicIDs = map[string]*state.Partition{}, map[string][16]byte{}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	r.copies.Store(new([]storeCopy))
	return r
}

// assume gives the replica its role, and starts it if it is new.
func (r *replica) assume(plan *graph.Plan, active, warming bool) {
	r.warming.Store(warming)
	if active && !r.promoted {
		r.promoted = true
		r.promote <- plan
	}
	if r.started {
		return
	}
	r.started, r.first = true, plan
	go func() {
		defer close(r.done)
		defer r.cancel()
		err := r.run()
		for _, c := range *r.copies.Load() {
			if stopErr := c.replay.Stop(); err == nil {
				err = ifPassing(stopErr)
			}
		}
		r.s.membership.setCaughtUp(r.id, false)
		if r.ctx.Err() != nil {
			return
		} else if err != nil {
			r.s.fail(fmt.Errorf("task %s: %w", r.id, err))
			return
		}
		select {
		case r.s.restored <- r:
		case <-r.ctx.Done():
		}
	}()
}

func (r *replica) run() (err error) {
	if err := r.ask(r.startReplays); err != nil {
		return err
	}
	if r.plan, err = r.standBy(); err != nil {
		return err
	}
	// Offsets come before the changelogs' ends: once they are stable, the last owner's last commit is
	// wholly below those ends. Anything that it writes later is aborted.
	var ends map[record.TopicPartition]int64
	err = r.ask(func(ctx context.Context) (err error) {
		if r.start, err = r.s.cluster.findStart(ctx, r.plan, r.id); err == nil && len(*r.copies.Load()) > 0 {
			ends, err = r.s.cluster.admin.Offsets(ctx, admin.End, r.s.cluster.changelogs(r.id))
		}
		return err
	})
	if err != nil {
		return err
	}
	// The end moves on, so a second look after a setback would skip what has come since.
	if r.start.atEnd {
		if err := r.ask(func(ctx context.Context) error { return unlessLasting(r.s.commitOffsets(ctx, r.start.commits)) }); err != nil {
			return err
		}
	}
	for _, c := range *r.copies.Load() {
		if c.layout.Follow(r.plan.Report(r.id.Sub, r.id.Partition, r.start.commits)); c.spec.SourceTopic != "" {
			ends[c.from] = r.start.commits[c.from].Offset
			c.replay.SetLimit(ends[c.from])
		}
	}
	for _, c := range *r.copies.Load() {
		if err := r.catchUp(c, ends[c.from]); err != nil {
			return err
		}
	}
	r.s.reportRestore(r.progress(), true)
	return r.openUnlogged()
}

// patience outlasts a dead producer's transaction.
func (r *replica) patience() time.Duration {
	return max(r.s.settings.patience, r.s.settings.taskTimeout)
}

// ask makes calls to the cluster, with a deadline.
func (r *replica) ask(calls func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(r.ctx, r.patience())
	defer cancel()
	return ifPassing(calls(ctx))
}

func (r *replica) startReplays(ctx context.Context) error {
	s, tps := r.s, r.s.cluster.changelogs(r.id)
	if len(tps) == 0 {
		return nil
	}
	starts, ends, err := s.cluster.extent(ctx, tps)
	if err != nil {
		return err
	}
	var names []string
	for _, tp := range tps {
		names = append(names, tp.Topic)
	}
	topics, err := s.cluster.admin.Topics(ctx, names...)
	if err != nil {
		return err
	}
	limits, err := r.ownersCommits(ctx)
	if err != nil {
		return err
	}
	for _, spec := range s.Graph.Subs[r.id.Sub].Stores {
		if spec.NoChangelog {
			continue
		}
		from := record.TopicPartition{Topic: spec.Changelog(s.settings.ApplicationID), Partition: r.id.Partition}
		topic, known := topics[from.Topic]
		if !known {
			return setback{fmt.Errorf("the broker does not know the changelog %s", from.Topic)}
		}
		part, err := s.db.Partition(state.ID{Store: spec.Name, Partition: r.id.Partition}, spec.InMemory)
		if err != nil {
			return err
		}
		layout := spec.NewReplay(r.first.Report(r.id.Sub, r.id.Partition, limits))
		job := replay.Job{Part: part, Layout: layout, From: from, TopicID: topic.ID, Start: starts[from], End: ends[from]}
		if job.Bounded = spec.SourceTopic != ""; job.Bounded {
			job.End = min(max(limits[from].Offset, job.Start), job.End)
		}
		part.SetLogged(false)
		r.stores[spec.Name], r.topicIDs[spec.Name] = part, topic.ID
		r.copies.Store(new(append(slices.Clip(*r.copies.Load()), storeCopy{spec, from, part, layout, s.restorer.Start(job)})))
	}
	return nil
}

// ownersCommits returns the task's commits, if a replay needs them. They say how far an input that
// serves as a changelog has been processed, and up to what time the stores may expire.
func (r *replica) ownersCommits(ctx context.Context) (map[record.TopicPartition]record.Commit, error) {
	stores := r.s.Graph.Subs[r.id.Sub].Stores
	bounded := slices.ContainsFunc(stores, func(spec *layout.Spec) bool { return spec.SourceTopic != "" })
	if !bounded && !slices.ContainsFunc(stores, func(spec *layout.Spec) bool { return spec.Timed }) {
		return nil, nil
	}
	return r.s.cluster.committed(ctx, bounded, r.first.TaskPartitions(r.id.Sub, r.id.Partition))
}

// standBy follows the changelogs until the replica is promoted.
func (r *replica) standBy() (*graph.Plan, error) {
	var asked, limited time.Time
	for wait := warmupInterval; ; {
		select {
		case plan := <-r.promote:
			return plan, nil
		case <-r.ctx.Done():
			return nil, r.ctx.Err()
		case <-time.After(wait):
		}
		if time.Since(limited) >= progressInterval {
			limited = time.Now()
			r.raiseLimits()
		}
		var lag int64
		for _, c := range *r.copies.Load() {
			if err := c.replay.Err(); err != nil {
				return nil, ifPassing(err)
			}
			p := c.replay.Progress()
			lag += p.End - p.Position
		}
		caughtUp := lag <= r.s.settings.assign.AcceptableLag
		r.s.membership.setCaughtUp(r.id, caughtUp)
		if wait = progressInterval; r.warming.Load() {
			wait = warmupInterval
			if caughtUp && time.Since(asked) > 2*progressInterval {
				asked = time.Now()
				r.s.member.Rejoin()
			}
		}
	}
}

// raiseLimits lets the copies follow the owner's commits. A failure only delays them.
func (r *replica) raiseLimits() {
	ctx, cancel := context.WithTimeout(r.ctx, progressInterval/2)
	defer cancel()
	limits, err := r.ownersCommits(ctx)
	if err != nil {
		return
	}
	for _, c := range *r.copies.Load() {
		c.layout.Follow(r.first.Report(r.id.Sub, r.id.Partition, limits))
		if limit, ok := limits[c.from]; ok && c.spec.SourceTopic != "" && limit.Offset > c.replay.Progress().End {
			c.replay.SetLimit(limit.Offset)
		}
	}
}

func (r *replica) catchUp(c storeCopy, end int64) error {
	applied := c.replay.Progress().Records
	err := withProgress(func() error { return c.replay.CatchUp(r.ctx, end, r.patience()) }, func() {
		if c.replay.Progress().Records > applied {
			r.s.worked.Store(true)
		}
		r.s.reportRestore(r.progress(), false)
	})
	if errors.Is(err, replay.ErrStalled) {
		return fmt.Errorf("restoring the store %s: %w", c.spec.Name, err)
	}
	return ifPassing(err)
}

func (r *replica) progress() []Restoring {
	var all []Restoring
	for _, c := range *r.copies.Load() {
		p := c.replay.Progress()
		all = append(all, Restoring{Store: c.spec.Name, Topic: c.from.Topic, Partition: c.from.Partition, Start: p.Start, Position: p.Position, End: p.End, Records: p.Records})
	}
	return all
}
