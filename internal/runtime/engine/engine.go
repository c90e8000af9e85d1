package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Options are what an engine runs, and how.
type Options struct {
	Graph  *graph.Graph
	Config *config.Config
	// Env must have a logger.
	Env conn.Env
	// StopTimeout bounds the last commit after the run's context ends. If it is zero, a default
	// applies, which first gives running callbacks time to return.
	StopTimeout time.Duration
	// EmptyState lets stores start empty although their input has been processed before.
	EmptyState cluster.EmptyState
	// Renames are the Go types whose names have changed since the state was written.
	Renames []upgrade.Rename
	// CloseAtEnd makes a bounded run close every window after its last record.
	CloseAtEnd bool
	// AlignSpan, if positive, is how far in event time any source task may be ahead of the slowest.
	AlignSpan time.Duration
	// OpenState, if set, stands for state.Open.
	OpenState func(dir string, o state.Options) (*state.DB, error)
	status.Listeners
}

// Engine is one instance of an app. It runs once.
type Engine struct {
	options  Options
	settings settings
	log      *slog.Logger
	recorder *status.Recorder
	meters   *produce.Meters
	view     View
	begun    atomic.Bool
	// These belong to Run: the checks of its start have passed, and a bounded run has reached its end.
	checked, finished bool

	mu     sync.Mutex
	paused bool
	pool   *sched.Pool[*active.Sealed] // the session's, or nil
}

// New checks that the topology can run with the settings. It neither connects nor opens anything.
func New(o Options) (*Engine, error) {
	s, err := settingsFrom(o)
	if err != nil {
		return nil, err
	}
	if o.OpenState == nil {
		o.OpenState = state.Open
	}
	e := &Engine{options: o, settings: s, log: o.Env.Logger, recorder: status.NewRecorder(o.Env.Logger, o.Listeners), meters: produce.NewMeters(o.Config.Producer())}
	e.view = View{
		Reader: e.recorder, Graph: o.Graph, Config: o.Config, Produced: e.produced, internal: s.internal,
		Queries: query.NewRouter(s.ApplicationID, query.Local{Graph: o.Graph, Status: e.recorder}),
		env:     o.Env, clientID: cmp.Or(s.ownClientID, s.ApplicationID) + "-monitor",
	}
	return e, nil
}

// produced leaves out the copies of commits, which are nothing that the topology has made.
func (e *Engine) produced() []meter.Series {
	return slices.DeleteFunc(e.meters.Snapshot(), func(s meter.Series) bool { return manifest.IsTopic(s.Topic) })
}

// View returns what others may see of the instance.
func (e *Engine) View() *View { return &e.view }

// SetPaused stops or resumes processing and timers. The instance keeps its tasks, and goes on
// committing and restoring.
func (e *Engine) SetPaused(paused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.paused = paused
	if e.recorder.SetPaused(paused); e.pool != nil {
		e.pool.SetPaused(paused)
	}
}

func (e *Engine) setPool(p *sched.Pool[*active.Sealed]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pool = p; p != nil {
		p.SetPaused(e.paused)
	}
}

// Run processes until ctx ends, then commits and leaves the group. If bounded, it also returns
// once the input that exists now has been processed, and then reports true.
func (e *Engine) Run(ctx context.Context, bounded bool) (finished bool, err error) {
	if e.options.CloseAtEnd && !bounded {
		return false, errors.New("CloseWindowsAtEnd needs RunToEnd, since Run has no end; for quiet input use IdleTimeout")
	}
	if e.begun.Swap(true) {
		return false, errors.New("an app runs once: make a new one")
	}
	defer e.recorder.Begin()()
	for _, warning := range e.options.Config.Warnings() {
		e.log.Warn(warning)
	}
	with := shared{settings: &e.settings, recorder: e.recorder, meters: e.meters, refusals: commit.NewRefusals(time.Now)}
	if bounded {
		with.bounds = &progress.Bounds{CloseWindows: e.options.CloseAtEnd}
	}
	hard, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	r := run{stop: ctx, hard: hard}
	go e.boundStop(r, abandon)
	if err = conn.Explain(e.runRebuilding(r, with)); err != nil {
		e.recorder.Fail(err)
		return false, err
	}
	e.recorder.SetPhase(status.Stopping)
	e.recorder.SetPhase(status.Stopped)
	return e.finished, nil
}

// run is a run's contexts. When stop ends, work winds up. When hard ends, it is abandoned, callbacks
// included. live ends with hard, or when a global store fails.
type run struct{ stop, hard, live context.Context }

// By default the last commit has defaultStopTimeout, from when the running callbacks have returned or
// have had callbackStopTimeout.
const defaultStopTimeout, callbackStopTimeout = 20 * time.Second, 40 * time.Second

// boundStop lets work go on for a while after the stop, so that the last commit can finish.
func (e *Engine) boundStop(r run, abandon func(error)) {
	select {
	case <-r.stop.Done():
	case <-r.hard.Done():
		return
	}
	e.recorder.SetPhase(status.Stopping)
	began := time.Now()
	for e.options.StopTimeout == 0 && time.Since(began) < callbackStopTimeout && e.inCallback() {
		if !await.Sleep(r.hard, 100*time.Millisecond) {
			return
		}
	}
	limit := cmp.Or(e.options.StopTimeout, defaultStopTimeout)
	if waited := time.Since(began).Truncate(time.Second); await.Sleep(r.hard, limit) {
		abandon(fmt.Errorf("could not commit within %s of the stop; the next run repeats what followed the last commit", waited+limit))
	}
}

func (e *Engine) inCallback() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pool != nil && e.pool.InCallback()
}

// maxRebuilds keeps a failing disk from being rebuilt for ever.
const maxRebuilds = 3

// runRebuilding starts again from the changelogs whenever local state turns out to be damaged.
func (e *Engine) runRebuilding(r run, with shared) error {
	dir := filepath.Join(e.options.Config.Streams().String(config.StateDir), e.settings.ApplicationID)
	for rebuilds := 0; ; rebuilds++ {
		err := e.runIn(r, with, dir)
		if !errors.Is(err, state.ErrDamaged) || rebuilds == maxRebuilds || r.stop.Err() != nil {
			return err
		}
		e.log.Error("local state is damaged; deleting it, and restoring from the changelogs", "dir", dir, "error", err)
		e.recorder.Note(err)
		if err := state.Destroy(dir); err != nil {
			return err
		}
	}
}

func (e *Engine) runIn(r run, with shared, dir string) (err error) {
	if with.db, with.spillDir, err = e.openState(dir); err != nil {
		return err
	}
	defer func() {
		e.recorder.SetState(nil, nil)
		err = cmp.Or(err, with.db.Close())
	}()
	defer context.AfterFunc(r.hard, with.db.Abandon)()
	o, set := &e.options, &e.settings
	client, err := admin.New(o.Config.Admin(), o.Env, set.clientID(with.db, "admin"))
	if err != nil {
		return err
	}
	defer client.Close()
	e.view.Queries.UseBrokers(client)
	with.cluster = &cluster.Cluster{
		Admin: client, Graph: o.Graph, Config: o.Config, Env: o.Env, ApplicationID: set.ApplicationID, DeadLetterTopic: set.DeadLetterTopic,
		Assign: set.assign, Timeout: set.callTimeout, EmptyState: o.EmptyState, Note: e.recorder.Note,
	}
	with.upgrade = &upgradeCheck{cluster: with.cluster, db: with.db, renames: o.Renames, log: e.log}
	if err := with.upgrade.adoptGlobals(); err != nil {
		return err
	}

	live, fail := context.WithCancelCause(r.hard)
	defer fail(nil)
	r.live = live
	// Global state comes first: its retry settings must decide what an unreachable broker means.
	globals := &globalStores{shared: with}
	err = globals.start(r, fail)
	defer func() {
		if stuck := globals.close(r.live); stuck != nil && !errors.Is(err, failure.ErrStuck) {
			err = stuck
		}
	}()
	if r.stop.Err() != nil {
		return nil //nolint:nilerr // A load that was told to stop has not failed.
	} else if err != nil {
		return err
	}
	return e.runSessions(r, globals.shared)
}

// openState returns the database, and its directory unless it is in memory.
//
// A topology with no stores wants a directory only for its id, by which a restart ends its
// predecessor's transaction at once. If it cannot have one, as beside another instance or on a
// read-only disk, it takes a new id, and such a transaction is left to time out.
func (e *Engine) openState(dir string) (*state.DB, string, error) {
	if !e.settings.stateful && !e.settings.exactlyOnce {
		return state.OpenMemory(), "", nil
	}
	db, err := e.options.OpenState(dir, state.Options{MemoryBytes: e.settings.memory.Disk, Logger: e.log})
	if err != nil && !e.settings.stateful && !errors.Is(err, state.ErrDamaged) {
		e.log.Debug("running without a state directory, as the topology has no stores", "reason", err)
		return state.OpenMemory(), "", nil
	}
	return db, dir, err
}
