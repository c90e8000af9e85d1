package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

const (
	// Every instance surveys all the others for its history. So that the work does not grow with the
	// square of the app's size, the time between surveys grows with its tasks.
	surveyIntervalPerTask, watchedIntervalPerTask = 50 * time.Millisecond, 2 * time.Millisecond
	// watchedFor is how long after a page's poll surveys stay frequent.
	watchedFor = 5 * time.Second
	// leastCommitSilence is the shortest time without a commit from which an instance counts as silent.
	leastCommitSilence = 5 * time.Second
)

type offsets = map[record.TopicPartition]int64

// survey is what the other instances and the brokers last said. It is never changed.
type survey struct {
	at time.Time
	// plan and hosts are those of the last assignment, also while the instance has none.
	plan  *graph.Plan
	hosts []assign.Host
	peers map[string]peer // by process
	// positions has each input's committed offset, or its start if it has none.
	positions, ends offsets
	// stale is set if the brokers did not answer, so that those are an earlier survey's.
	stale bool
}

// peer is what is known of another instance.
type peer struct {
	// locked is nil if it did not answer, and unlocked also if no unlocked page is open.
	locked, unlocked *report
	problem          error
	// failingSince is when it stopped answering. Its commits last moved at movedAt, and it has been
	// seen to leave input uncommitted since behindSince.
	failingSince, movedAt, behindSince, silentSince time.Time
}

// surveys has the last one.
type surveys struct {
	latest atomic.Pointer[survey]
	// When a page last polled, and an unlocked one, in Unix nanoseconds.
	watched, unlocked atomic.Int64
}

func (s *surveys) last() *survey { return cmp.Or(s.latest.Load(), &survey{}) }

func (s *surveys) notePoll(unlocked bool) {
	now := time.Now().UnixNano()
	if s.watched.Store(now); unlocked {
		s.unlocked.Store(now)
	}
}

func lately(polled *atomic.Int64) bool { return time.Since(time.Unix(0, polled.Load())) < watchedFor }

func (m *Monitor) surveyIfDue(ctx context.Context, client *admin.Client, now time.Time) {
	last, held := m.surveys.last(), m.view.Holdings()
	next := &survey{at: now, plan: cmp.Or(held.Plan, last.plan), hosts: last.hosts, positions: last.positions, ends: last.ends, stale: true}
	tasks := time.Duration(len(tasksOf(next.plan)))
	interval := max(historyStep, tasks*surveyIntervalPerTask)
	if lately(&m.surveys.watched) {
		interval = tasks * watchedIntervalPerTask
	}
	if now.Sub(last.at) < interval {
		return
	}
	if held.Plan != nil {
		next.hosts = held.Hosts.List()
	}
	asking, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	answers := make([]peer, len(next.hosts))
	var all sync.WaitGroup
	all.Go(func() { m.readOffsets(asking, client, next) })
	for i, host := range next.hosts {
		if host.Process != held.Process {
			all.Go(func() { answers[i] = m.ask(asking, host) })
		}
	}
	if all.Wait(); ctx.Err() != nil {
		return
	}
	next.peers = make(map[string]peer, len(answers))
	patience := max(leastCommitSilence, 3*m.view.Config.Streams().Duration(config.CommitIntervalMs))
	for i, host := range next.hosts {
		if host.Process != held.Process {
			next.peers[host.Process] = next.judge(answers[i], host, last, patience)
		}
	}
	m.surveys.latest.Store(next)
	m.history.add(m.wholeApp(false))
}

// readOffsets leaves the survey's last ones if the brokers do not answer.
func (m *Monitor) readOffsets(ctx context.Context, client *admin.Client, s *survey) {
	var inputs []record.TopicPartition
	for _, id := range tasksOf(s.plan) {
		inputs = append(inputs, s.plan.TaskPartitions(id.Sub, id.Partition)...)
	}
	list := func(which admin.Which, tps []record.TopicPartition) (offsets, error) {
		return client.WhereLed(ctx, tps, func(ctx context.Context, led []record.TopicPartition) (offsets, error) {
			return client.Offsets(ctx, which, led)
		})
	}
	commits, err := client.Committed(ctx, m.app, false, inputs)
	if err != nil {
		return
	}
	end := admin.End
	if m.view.Config.MainConsumer().String(config.IsolationLevel) == "read_committed" {
		end = admin.StableEnd
	}
	ends, endsErr := list(end, inputs)
	positions, err := list(admin.Start, slices.DeleteFunc(slices.Clone(inputs), func(tp record.TopicPartition) bool { _, ok := commits[tp]; return ok }))
	if cmp.Or(endsErr, err) != nil {
		return
	}
	for tp, c := range commits {
		positions[tp] = c.Offset
	}
	s.positions, s.ends, s.stale = positions, ends, false
}

func (m *Monitor) ask(ctx context.Context, host assign.Host) (p peer) {
	locked, err := m.peers.report(ctx, host)
	if err != nil {
		return peer{problem: err}
	}
	// Keys and the text of errors cross the network only while somebody may see them.
	if p.locked = &locked; lately(&m.surveys.unlocked) && locked.Topology != "" {
		if unlocked, err := m.peers.unlockedReport(ctx, host); err == nil {
			p.unlocked = &unlocked
		}
	}
	return p
}

// judge decides whether an instance is silent. One that cannot be reached is, unless its commits
// show that it lives. One that cannot be asked is if it leaves its input uncommitted for patience.
func (s *survey) judge(p peer, host assign.Host, last *survey, patience time.Duration) peer {
	if p.problem == nil {
		return p
	}
	before := last.peers[host.Process]
	p.failingSince, p.movedAt, p.behindSince = cmp.Or(before.failingSince, s.at), before.movedAt, cmp.Or(before.behindSince, s.at)
	var lag int64
	for _, id := range host.Active {
		lag += max(0, s.lag(id))
		for _, tp := range s.partitionsOf(id) {
			if before.problem != nil && s.positions[tp] != last.positions[tp] {
				p.movedAt, p.behindSince = s.at, s.at
			}
		}
	}
	// While the brokers are away nobody can commit.
	if lag == 0 || s.stale {
		p.behindSince = time.Time{}
	}
	if errors.Is(p.problem, query.ErrUnavailable) && s.at.Sub(p.movedAt) >= patience {
		p.silentSince = p.failingSince
		if p.movedAt.After(p.silentSince) {
			p.silentSince = p.movedAt
		}
	} else if s.at.Sub(p.behindSince) >= patience {
		p.silentSince = p.behindSince
	}
	return p
}

func tasksOf(plan *graph.Plan) (ids []assign.TaskID) {
	if plan == nil {
		return nil
	}
	for sub, count := range plan.Tasks {
		for partition := range count {
			ids = append(ids, assign.TaskID{Sub: sub, Partition: partition})
		}
	}
	return ids
}

// partitionsOf returns none for a task that another instance has named, and the plan lacks.
func (s *survey) partitionsOf(id assign.TaskID) []record.TopicPartition {
	if s.plan == nil || id.Sub < 0 || id.Sub >= len(s.plan.Tasks) {
		return nil
	}
	return s.plan.TaskPartitions(id.Sub, id.Partition)
}

// lag is how far a task's commits are behind its inputs' ends, or -1.
func (s *survey) lag(id assign.TaskID) (lag int64) {
	for _, tp := range s.partitionsOf(id) {
		end, listed := s.ends[tp]
		if !listed {
			return -1
		}
		lag += max(0, end-s.positions[tp])
	}
	return lag
}

// freshenLag corrects the lag of tasks that are behind or stuck. They know an input's end only as of
// their last fetch, and fetch nothing while their buffers are full.
func (s *survey) freshenLag(tasks []status.Task) {
	for i := range tasks {
		t := &tasks[i]
		t.Inputs = slices.Clone(t.Inputs)
		for j, in := range t.Inputs {
			if end, listed := s.ends[in.TopicPartition]; listed && (in.Lag != 0 || t.Busy >= stuckAfter) {
				t.Inputs[j].Lag = max(in.Lag, end-in.Position)
			}
		}
	}
}
