package engine

import (
	"cmp"
	"context"
	"sync"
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
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// farewellTimeout bounds each courtesy at a session's end, such as aborting and leaving the group.
const farewellTimeout = 2 * time.Second

// farewellsTime is more than a session's end can wait for brokers in all.
const farewellsTime = 10 * farewellTimeout

// searchPendingBytes keeps commits short while records are sent singly.
const searchPendingBytes = 4 << 10

// spareWorkers may stand in for those that slow callbacks hold, unless the user has set their number.
const spareWorkers = 64

// session is one membership of the group with its clients and tasks. It builds the owners, hands
// each what it needs, and takes them down in order.
type session struct {
	shared
	run
	// ctx ends with the session, and fail ends it with a cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	producer                  *produce.Producer
	consumer, restoreConsumer *fetch.Consumer
	member                    *cluster.Member
	search                    *commit.Search
	committer                 *commit.Committer
	pool                      *sched.Pool[*active.Sealed]
	poller                    *progress.Poller
	purger                    *cluster.Purger
	outages                   *outageWatch
	commits                   *commitLoop
	tasks                     *taskSet
	background                sync.WaitGroup
	deadLetterBytes           int
	// restoreAdvanced is set once a long restore has got on, and finished at the end of a bounded run.
	restoreAdvanced, finished atomic.Bool
}

// shared is what outlasts a session.
type shared struct {
	settings *settings
	cluster  *cluster.Cluster
	db       *state.DB
	upgrade  *upgradeCheck
	globals  *global.Manager // nil if there are none
	recorder *status.Recorder
	meters   *produce.Meters
	refusals *commit.Refusals
	bounds   *progress.Bounds // nil unless the run is bounded
	// spillDir is for temporary files. If it is empty, the system's is used.
	spillDir string
}

// outcome is how a session ended, and what it had got done.
type outcome struct {
	achieved
	// err is nil after a clean stop, and at the end of a bounded run, which sets finished.
	err      error
	finished bool
	// lastCommitFailed is set if the session ended after the stop, with a task yet to commit and close.
	lastCommitFailed bool
	// needsLongerTransactions is set if a large commit outlived the transaction timeout.
	needsLongerTransactions bool
}

func newSession(from shared, r run) *session {
	s := &session{shared: from, run: r}
	s.ctx, s.fail = context.WithCancelCause(r.live)
	return s
}

// connect makes the clients, has preflight check the cluster, and checks the topology against the state.
func (s *session) connect(transactionTimeout time.Duration, preflight func(context.Context, *produce.Producer) error) (err error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.settings.callTimeout)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	cfg, env := s.cluster.Config, s.cluster.Env
	o := produce.Options{ClientID: s.settings.clientID(s.db, "producer"), Meters: s.meters}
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
		// One commit's output is in flight while the next gathers, and each may pass its limit by a step.
		committing.Transactor = &checkedTransactor{Transactor: s.producer, ctx: s.ctx, check: s.member.CheckCounts}
		buffers = &commit.Buffers{MemoryBytes: set.memory.Pending * 5 / 2, Dir: s.spillDir}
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
	// Outside transactions the output has been sent already, so only state gains by the check.
	if !set.exactlyOnce && len(s.cluster.Graph.TaskStores()) > 0 {
		s.commits.check = s.member.CheckCounts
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

// serve runs the owners until the session fails or its tasks have stopped.
func (s *session) serve() error {
	windUp, begin := context.WithCancel(s.stop)
	defer begin()
	s.commits.start()
	s.background.Go(func() {
		if err := s.member.Run(s.ctx); err != nil {
			s.fail(err)
		}
	})
	s.background.Go(func() { s.member.WatchTopics(s.ctx) })
	s.background.Go(func() { s.member.WatchMerges(s.ctx) })
	if s.commits.check != nil && s.settings.commitInterval > time.Second {
		s.background.Go(s.watchCounts)
	}
	s.background.Go(func() { s.purger.Run(s.ctx) })
	s.background.Go(func() {
		if err := s.outages.run(s.ctx); err != nil {
			s.fail(err)
		}
	})
	s.background.Go(func() {
		if err := s.poller.Run(s.ctx); err != nil {
			s.fail(err)
			return
		}
		s.finished.Store(true)
		begin()
	})
	err := s.tasks.run(windUp.Done())
	if err == nil && s.finished.Load() {
		if s.settings.exactlyOnce {
			s.briefly(func(ctx context.Context) error { s.cluster.AwaitVisible(ctx); return nil })
		}
		s.purger.Purge(s.ctx)
	} else if err == nil {
		s.briefly(func(ctx context.Context) error { s.purger.Purge(ctx); return nil })
	}
	return err
}

// close ends the session and drops whatever it has not committed. err is why, or nil.
func (s *session) close(err error) (o outcome) {
	defer s.recorder.Expect("the end of a session", farewellsTime)()
	// The first failure is the cause; the rest follow from it.
	if s.fail(err); err != nil {
		o.err = context.Cause(s.ctx)
	}
	if s.commits != nil {
		s.commits.wait()
	}
	// An open transaction holds up every reader of its topics, so it does not wait for callbacks.
	if s.producer != nil {
		if s.settings.exactlyOnce {
			s.briefly(s.producer.Abort)
		}
		s.producer.Close()
	}
	if s.tasks != nil {
		o.err = cmp.Or(s.tasks.abandon(s.hard, o.err), o.err)
		o.achieved = achieved{worked: s.commits.worked || s.restoreAdvanced.Load() || s.search.Found(), idled: s.tasks.idled, writeFailed: s.committer.Failed()}
		o.finished, o.lastCommitFailed, o.needsLongerTransactions = s.finished.Load(), s.tasks.windingUp(), s.commits.outlivedTransaction
	}
	for _, c := range []*fetch.Consumer{s.consumer, s.restoreConsumer} {
		if c != nil {
			c.Close()
		}
	}
	if s.member != nil {
		o.err = s.blameGrowth(o.err)
		s.briefly(s.member.Leave)
		s.member.Close()
	}
	s.background.Wait()
	return o
}

func (s *session) briefly(courtesy func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.hard), farewellTimeout)
	defer cancel()
	if err := courtesy(ctx); err != nil {
		s.cluster.Env.Logger.Debug("the cluster will clean up after a timeout instead", "error", err)
	}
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
