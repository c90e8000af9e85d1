package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/replay"
)

const (
	choreInterval = time.Second
	// farewellTimeout bounds each courtesy at a session's end: aborting, and leaving the group.
	farewellTimeout = 2 * time.Second
)

// session is one membership of the group with its clients and tasks.
type session struct {
	*Engine
	stop, hard context.Context
	// ctx ends with the session, and fail ends it with a cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	producer        *produce.Producer
	consumer        *fetch.Consumer
	restoreConsumer *fetch.Consumer
	restorer        *replay.Restorer
	member          *group.Member
	membership      *membership
	pool            *pool
	outlet          *outlet
	janitor         *janitor
	progress        *sharedProgress
	rejected        map[task.Rejection]error
	passedRejected  atomic.Bool // the error policy has dealt with one of those
	background      sync.WaitGroup
	// worked is set once the session has committed, or got on with a long restore or a search for
	// refused records.
	worked atomic.Bool
	// writeFailed is set once output or a commit has failed.
	writeFailed atomic.Bool

	commitWanted chan struct{}
	restored     chan *replica
	finished     chan struct{}

	// The rest belongs to the goroutine of run.
	current     *graph.Plan
	hosts       []assign.Host
	rebalancing bool
	idled       bool // there was a moment with nothing to do
	windingUp   bool // the last commit has begun
	runners     map[assign.TaskID]*runner
	replicas    map[assign.TaskID]*replica
	scratch     []record.Outgoing
}

func newSession(e *Engine, r run) *session {
	s := &session{
		Engine: e, stop: r.stop, hard: r.hard, membership: newMembership(e), rejected: e.rejects.known(), rebalancing: true,
		commitWanted: make(chan struct{}, 1), restored: make(chan *replica), finished: make(chan struct{}, 1),
		runners: map[assign.TaskID]*runner{}, replicas: map[assign.TaskID]*replica{},
	}
	s.ctx, s.fail = context.WithCancelCause(r.hard)
	s.pool, s.janitor = newPool(s), newJanitor(s)
	s.progress = newSharedProgress(e.progressOptions(), s.pool.ring)
	return s
}

// run returns nil after a clean stop or at the end of a bounded run.
func (s *session) run() error {
	s.board.setPhase(Rebalancing)
	err := s.connect()
	if err == nil {
		s.start()
		err = s.loop()
	} else if s.stop.Err() != nil {
		err = nil
	}
	// The first failure is the cause; the rest follow from it.
	if s.fail(err); err != nil {
		err = context.Cause(s.ctx)
	}
	if stuck := s.close(err); stuck != nil {
		return stuck
	}
	return err
}

func (s *session) connect() (err error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.settings.patience)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()

	o := produce.Options{ClientID: s.clientID("producer"), Meters: s.meters}
	if s.settings.exactlyOnce {
		o.TransactionalID = s.processName()
	}
	if s.producer, err = produce.New(s.Config.Producer(), s.Env, o); err != nil {
		return err
	}
	if s.consumer, err = fetch.New(s.Config.MainConsumer(), s.Env, s.clientID("consumer"), s.settings.memory.Fetch); err != nil {
		return err
	}
	if s.restoreConsumer, err = fetch.New(s.Config.RestoreConsumer(), s.Env, s.clientID("restore-consumer"), s.settings.memory.RestoreFetch); err != nil {
		return err
	}
	if s.member, err = group.New(s.Config.MainConsumer(), s.Env, s.clientID("consumer"), s.settings.ApplicationID, s.membership); err != nil {
		return err
	}
	s.outlet = newOutlet(s)
	s.restorer = replay.New(s.restoreConsumer, s.db, replay.Options{
		MemoryBytes: s.settings.memory.Restore, Logger: s.log,
		LogStart: func(ctx context.Context, tp record.TopicPartition) (int64, error) {
			starts, err := s.cluster.admin.Offsets(ctx, admin.Start, []record.TopicPartition{tp})
			return starts[tp], err
		},
	})
	// The admin client goes first, as it says when brokers cannot be reached.
	counts, err := s.cluster.partitionCounts(ctx)
	if err != nil {
		return err
	}
	s.membership.subscribe(counts)
	if !s.checked {
		s.cluster.warnOfUnusedTopics(ctx)
		if err := errors.Join(s.cluster.checkOutputs(ctx, s.producer), s.bounds.fix(ctx, s.cluster), s.probePlacement(ctx, counts)); err != nil {
			return err
		}
		s.checked = true
	}
	if !s.settings.exactlyOnce {
		return nil
	}
	// This fences any predecessor on the same state directory, and settles its transaction.
	if err := s.producer.Init(ctx); err != nil {
		return ifPassing(err)
	}
	return s.producer.Begin()
}

func (s *session) start() {
	s.board.show(s)
	s.pool.start()
	if len(s.Graph.Subs) > 0 {
		s.background.Go(func() {
			if err := s.member.Run(s.ctx); err != nil {
				s.fail(ifPassing(err))
			}
		})
	} else {
		// Global stores alone need no group.
		s.membership.Assigned(group.Identity{}, group.Assignment{UserData: assign.Grant{Hosts: []assign.Host{{Process: s.db.ProcessID().String()}}}.Marshal()})
	}
	s.background.Go(s.pool.watch)
	s.background.Go(s.janitor.purgeLoop)
	s.background.Go(func() { s.janitor.watchTopics(s.Config.MainConsumer().Duration(config.MetadataMaxAgeMs)) })
	s.background.Go(s.probeProgress)
}

func (s *session) loop() error {
	// With an interval of 0 the workers ask for each commit, and the ticks only back them up.
	interval := s.settings.commitInterval
	if interval == 0 {
		interval = choreInterval
	}
	commits, chores := time.NewTicker(interval), time.NewTicker(choreInterval)
	defer commits.Stop()
	defer chores.Stop()
	for {
		var err error
		select {
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-s.stop.Done():
			return s.windUp()
		case <-s.finished:
			return s.windUp()
		case <-s.membership.changed:
			err = s.follow()
		case r := <-s.restored:
			s.activate(r)
		case <-s.commitWanted:
			err = s.commit(nil)
		case <-commits.C:
			err = s.commit(nil)
		case <-chores.C:
			if s.phase() == Running && (s.board.paused.Load() || s.pool.caughtUp()) && !s.pool.changed() {
				s.idled = true
			}
			err = errors.Join(s.db.Err(), s.janitor.dropStrayState())
		}
		if err != nil {
			return err
		}
	}
}

// windUp makes the last commit, unless the session has already failed.
func (s *session) windUp() error {
	s.windingUp = s.ctx.Err() == nil
	return s.commit(everyTask)
}

// close ends the session, whose context has ended, and drops whatever it has not committed. It
// fails only if a callback will not return, since then no other session may use the stores.
func (s *session) close(cause error) error {
	s.board.show(nil)
	stuck := s.pool.stop(cause)
	for _, r := range s.replicas {
		<-r.done
	}
	for _, c := range []*fetch.Consumer{s.consumer, s.restoreConsumer} {
		if c != nil {
			c.Close()
		}
	}
	if stuck == nil {
		stuck = s.closeRunners(slices.Collect(maps.Values(s.runners)))
	}
	farewell := func(f func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.hard), farewellTimeout)
		defer cancel()
		if err := f(ctx); err != nil {
			s.log.Debug("the cluster will clean up after a timeout instead", "error", err)
		}
	}
	if s.producer != nil {
		if s.settings.exactlyOnce {
			farewell(s.producer.Abort)
		}
		s.producer.Close()
	}
	if s.member != nil {
		farewell(s.member.Leave)
		s.member.Close()
	}
	s.background.Wait()
	return stuck
}
