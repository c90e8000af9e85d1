package engine

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// farewellTimeout bounds each courtesy at a session's end, such as aborting and leaving the group.
const farewellTimeout = 2 * time.Second

// farewellsTime is more than a session's end can wait for brokers in all.
const farewellsTime = 10 * farewellTimeout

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

// serve runs the owners until the session fails or its tasks have stopped.
func (s *session) serve() error {
	windUp, begin := context.WithCancel(s.stop)
	defer begin()
	s.commits.start()
	s.runOwner(s.member.Run)
	s.background.Go(func() { s.member.WatchTopics(s.ctx) })
	s.background.Go(func() { s.member.WatchMerges(s.ctx) })
	if !s.settings.exactlyOnce && s.checksInputs() && s.settings.commitInterval > time.Second {
		s.background.Go(s.watchCounts)
	}
	s.background.Go(func() { s.purger.Run(s.ctx) })
	s.runOwner(s.outages.run)
	s.runOwner(func(ctx context.Context) error {
		err := s.poller.Run(ctx)
		if err == nil { // A bounded run has reached its end.
			s.finished.Store(true)
			begin()
		}
		return err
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

// runOwner runs one in the background. Its error ends the session.
func (s *session) runOwner(run func(context.Context) error) {
	s.background.Go(func() {
		if err := run(s.ctx); err != nil {
			s.fail(err)
		}
	})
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
