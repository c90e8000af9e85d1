package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/standby"
	"github.com/freshet-go/freshet/internal/storage/replay"
)

// searchPendingBytes keeps commits short while records are sent singly.
const searchPendingBytes = 4 << 10

// spareWorkers may stand in for those that slow callbacks hold, unless the user has set their number.
const spareWorkers = 64

// connect makes the clients, has preflight check the cluster, and checks the topology against the state.
func (s *session) connect(transactionTimeout time.Duration, preflight func(context.Context, *produce.Producer) error) (err error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.settings.callTimeout)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	cfg, env := s.cluster.Config, s.cluster.Env
	o := produce.Options{ClientID: s.settings.clientID(s.db, "producer"), Meters: s.meters, NoGaps: !s.settings.exactlyOnce}
	if s.settings.exactlyOnce {
		o.TransactionalID, o.TransactionTimeout, o.ApplicationID = s.settings.processName(s.db), transactionTimeout, s.settings.ApplicationID
	}
	if s.producer, err = produce.New(cfg.Producer(), env, o); err != nil {
		return err
	}
	consumerID := s.settings.clientID(s.db, "consumer")
	if s.consumer, err = fetch.New(cfg.MainConsumer(), env, consumerID, s.settings.memory.Fetch); err != nil {
		return err
	}
	if s.restoreConsumer, err = fetch.New(cfg.RestoreConsumer(), env, s.settings.clientID(s.db, "restore-consumer"), s.settings.memory.RestoreFetch); err != nil {
		return err
	}
	s.consumer.SpoolIn(s.spillDir)
	s.restoreConsumer.SpoolIn(s.spillDir)
	if s.member, err = s.cluster.NewMember(ctx, cluster.Candidate{ClientID: consumerID, Threads: s.settings.threads, DB: s.db}); err != nil {
		return err
	}
	if err := preflight(ctx, s.producer); err != nil {
		return err
	}
	if topic := s.settings.DeadLetterTopic; topic != "" {
		s.deadLetterBytes = s.producer.MaxRecordBytes(ctx, topic)
	}
	if s.settings.exactlyOnce {
		if err := s.initTransactions(ctx, o); err != nil {
			return err
		}
	}
	m, err := s.cluster.OpenRecord(ctx, s.settings.clientID(s.db, "record"))
	if err != nil {
		return err
	}
	if err := s.upgrade.check(ctx, m); err != nil {
		return err
	}
	return s.cluster.MendTopics(ctx)
}

// assemble builds the owners from the clients.
func (s *session) assemble(transactionTimeout time.Duration) {
	set, log := s.settings, s.cluster.Env.Logger
	s.search, s.purger = s.refusals.Search(s.producer.SendSync), s.cluster.NewPurger()
	committing := commit.Options{
		Settings: set.Settings, Producer: s.producer, Group: s.member, Disk: s.db, Search: s.search, Senders: set.threads, Fail: s.fail,
		Positions: s.cluster.HasRecord(),
	}
	var buffers *commit.Buffers
	if set.exactlyOnce {
		committing.Transactor = s.producer
		// One commit's output is in flight while the next gathers, and each may pass its limit by a step.
		buffers = &commit.Buffers{MemoryBytes: set.memory.Pending * 5 / 2, Dir: s.spillDir}
	}
	if s.checksInputs() {
		committing.Check = s.member.CheckInputs
	}
	s.committer = commit.New(committing)

	local := &localTasks{member: s.member}
	s.poller = progress.NewPoller(progress.Polling{
		Brokers: s.cluster, Instance: local, Logger: log, Bounds: s.bounds, Timeout: set.callTimeout, CommitInterval: set.commitInterval,
		IdleTimeout: time.Duration(s.cluster.Graph.IdleTimeout) * time.Millisecond, AlignSpan: set.alignSpan,
		Migrating: func() bool { return s.cluster.Migrating() && !local.running.Load() },
	})
	s.pool = sched.New[*active.Sealed](s.ctx, s.scheduling())
	local.pool = s.pool

	running := set.Settings
	running.DeadLetterBytes = s.deadLetterBytes
	s.tasks = newTaskSet(s.member, s.recorder, local, &active.Env{
		Settings: running, Context: s.ctx, Fail: s.fail, Logger: log, Graph: s.cluster.Graph, Internal: set.internal, Globals: s.globals,
		Consumer: s.consumer, Pool: s.pool, Poller: s.poller, Bounds: s.bounds, Search: s.search,
		Buffers: buffers, Send: s.committer.Send, Partitions: s.producer.Partitions, MaxStep: set.maxStep, WriteLimit: set.memory.Write, BesideFirstRelease: s.member.BesideFirstRelease,
		Metrics: s.recorder.Metrics(), Destinations: s.producer, OutageTimeout: max(set.taskTimeout, leastTimeout),
		OnSkip: func(e *task.RecordError) {
			s.recorder.Note(e)
			s.search.Skipped(e)
		},
	}, &standby.Env{
		Cluster: s.cluster, DB: s.db, Restorer: s.newRestorer(), Inputs: s.consumer, Group: s.member,
		Transactional: set.exactlyOnce, Timeout: max(set.callTimeout, set.taskTimeout),
		Commit:   func(b *commit.Batch) error { return s.commits.commit(b) },
		Settings: set.Settings, Dropped: s.recorder.Dropped,
		Report: s.recorder.Restoring, Advanced: func() { s.restoreAdvanced.Store(true) },
		Migrating: make(chan struct{}, 1),
	})
	s.outages = &outageWatch{
		cluster: s.cluster, producer: s.producer, internal: set.internal, atRest: func() bool { return local.Settled() && !s.pool.Uncommitted() },
	}
	s.tasks.outages = s.outages
	s.tasks.admitted = func(plan *graph.Plan) error {
		s.purger.SetPlan(plan)
		return s.upgrade.adopt()
	}
	s.commits = &commitLoop{
		ctx: s.ctx, search: s.search, fail: s.fail, pool: s.pool, committer: s.committer, recorder: s.recorder,
		interval: set.commitInterval, timeout: set.commitTimeout(transactionTimeout), transactionTimeout: transactionTimeout,
		retired: s.tasks.close, holds: s.cluster.Holds(), again: recommitter{member: s.member.Member, last: map[*active.Task]commit.Offsets{}},
		committed: func(b *commit.Batch) {
			s.purger.Committed(b)
			s.poller.Committed(b.Offsets)
		},
	}
}

func (s *session) scheduling() sched.Options {
	set, search := s.settings, s.search
	o := sched.Options{Workers: set.threads, CacheBytes: set.CacheBytes, Eager: set.commitInterval == 0, Stop: s.stop}
	o.PendingBytes = func() int64 {
		if set.exactlyOnce && search.Active() {
			return searchPendingBytes
		}
		return set.memory.Pending
	}
	if !s.cluster.Config.Streams().IsSet(config.NumStreamThreads) {
		o.Spares = spareWorkers
	}
	if s.bounds != nil {
		o.OnIdle = s.poller.Prompt
	}
	return o
}

func (s *session) newRestorer() *replay.Restorer {
	return replay.New(s.restoreConsumer, s.db, replay.Options{
		MemoryBytes: s.settings.memory.Restore, Logger: s.cluster.Env.Logger,
		Brokers: s.cluster.Admin, Timeout: max(s.settings.callTimeout, s.settings.taskTimeout),
	})
}

// localTasks is a session's tasks as a progress.Instance.
type localTasks struct {
	member  *cluster.Member
	pool    *sched.Pool[*active.Sealed]
	running atomic.Bool // none is restoring or closing, and the group is at rest
}

func (l *localTasks) Generation() int32 { return l.member.Identity().Generation }
func (l *localTasks) Paused() bool      { return l.pool.Paused() }
func (l *localTasks) Settled() bool     { return l.running.Load() && l.pool.CaughtUp() }
func (l *localTasks) RequestCommit()    { l.pool.RequestCommit() }
