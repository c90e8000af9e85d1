// Package engine runs a topology against a Kafka cluster.
//
// An [Engine] owns what lasts for a run: local state and global stores. All else belongs to a
// session: one membership of the group, one producer, and the tasks granted to it. Any setback
// ends the session, and a new one resumes from the last commit, so there is one path to recovery.
//
// Within a session, one goroutine applies assignments and commits; a pool of workers runs the
// tasks; and a replica's goroutine restores each task that is starting or standing by.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Options are what an engine runs, and how.
type Options struct {
	Graph  *graph.Graph
	Config *config.Config
	// Env must have a logger.
	Env conn.Env
	// StopTimeout bounds the last commit after the run's context ends.
	StopTimeout time.Duration
	// AllowEmptyState lets a store start empty although its input has been processed before.
	AllowEmptyState bool
	// Renames are the Go types whose names have changed since the state was written.
	Renames []upgrade.Rename
	// CloseAtEnd makes a bounded run close every window after its last record.
	CloseAtEnd bool
	// AlignSpan, if positive, is how far in event time any source task may be ahead of the slowest.
	AlignSpan time.Duration
	// OpenState, if set, stands for state.Open.
	OpenState func(dir string, o state.Options) (*state.DB, error)
	// OnPhase and OnRestore may be nil. They must not block.
	OnPhase   func(from, to Phase)
	OnRestore func(Restoring)
}

// Engine is one instance of an app. It runs once.
type Engine struct {
	Options
	settings settings
	log      *slog.Logger
	meters   *produce.Meters
	board    board
	rejects  rejects
	bounds   *bounds // nil unless the run is bounded
	checked  bool    // the checks of a first session have passed

	cluster *cluster
	db      *state.DB
	globals *global.Manager // nil if there are none
}

// New checks that the topology can run with the settings. It neither connects nor opens anything.
func New(o Options) (*Engine, error) {
	s, err := settingsFrom(o.Config, o.Graph)
	if err != nil {
		return nil, err
	}
	if o.OpenState == nil {
		o.OpenState = state.Open
	}
	s.AlignAll = o.AlignSpan > 0
	e := &Engine{Options: o, settings: s, log: o.Env.Logger, meters: produce.NewMeters(o.Config.Producer())}
	e.board.onPhase, e.board.log = o.OnPhase, e.log
	return e, nil
}

// Run processes until ctx ends, then commits and leaves the group. If bounded, it also returns
// once the input that exists now has been processed, and then reports true.
func (e *Engine) Run(ctx context.Context, bounded bool) (finished bool, err error) {
	if e.CloseAtEnd && !bounded {
		return false, errors.New("CloseWindowsAtEnd needs RunToEnd, since Run has no end; for quiet input use IdleTimeout")
	}
	if !e.board.begin() {
		return false, errors.New("an app runs once: make a new one")
	}
	if bounded {
		e.bounds = &bounds{closeWindows: e.CloseAtEnd}
	}
	for _, warning := range e.Config.Warnings() {
		e.log.Warn(warning)
	}
	// Work goes on under hard for a while after ctx ends, so that the last commit can finish.
	hard, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	go func() {
		select {
		case <-ctx.Done():
			e.board.setPhase(Stopping)
			if await.Sleep(hard, e.StopTimeout) {
				abandon(fmt.Errorf("could not commit within %s of the stop; the next run repeats what followed the last commit", e.StopTimeout))
			}
		case <-hard.Done():
		}
	}()
	if err = conn.Explain(e.runRebuilding(run{ctx, hard})); err != nil {
		e.board.note(err)
		e.board.setPhase(Failed)
		return false, err
	}
	e.board.setPhase(Stopping)
	e.board.setPhase(Stopped)
	return e.bounds.ended(), nil
}

// run is a pair of contexts: when stop ends, work winds up; when hard ends, it is abandoned.
type run struct{ stop, hard context.Context }

// maxRebuilds keeps a failing disk from being rebuilt for ever.
const maxRebuilds = 3

// runRebuilding starts again from the changelogs whenever local state turns out to be damaged.
func (e *Engine) runRebuilding(r run) error {
	dir := filepath.Join(e.Config.Streams().String(config.StateDir), e.settings.ApplicationID)
	for rebuilds := 0; ; rebuilds++ {
		err := e.runIn(r, dir)
		if !errors.Is(err, state.ErrDamaged) || rebuilds == maxRebuilds || r.stop.Err() != nil {
			return err
		}
		e.log.Error("local state is damaged; deleting it, and restoring from the changelogs", "dir", dir, "error", err)
		e.board.note(err)
		if err := state.Destroy(dir); err != nil {
			return err
		}
	}
}

func (e *Engine) runIn(r run, dir string) (err error) {
	if !e.settings.needsDisk {
		e.db = state.OpenMemory()
	} else if e.db, err = e.OpenState(dir, state.Options{MemoryBytes: e.settings.memory.Disk, Logger: e.log}); err != nil {
		return err
	}
	defer func() {
		e.board.attach(nil, nil)
		if closeErr := e.db.Close(); err == nil {
			err = closeErr
		}
	}()
	defer context.AfterFunc(r.hard, e.db.Abandon)()
	client, err := admin.New(e.Config.Admin(), e.Env, e.clientID("admin"))
	if err != nil {
		return err
	}
	defer client.Close()
	e.cluster = &cluster{admin: client, graph: e.Graph, config: e.Config, settings: &e.settings, log: e.log, note: e.board.note, allowEmptyState: e.AllowEmptyState}
	if err := e.checkUpgrade(r.stop, dir); err != nil {
		return err
	}

	hard, fail := context.WithCancelCause(r.hard)
	defer fail(nil)
	// Global state comes first: its retry settings must decide what an unreachable broker means.
	closeGlobals, err := e.startGlobals(run{r.stop, hard}, fail)
	defer func() {
		if stuck := closeGlobals(); stuck != nil && !errors.Is(err, errStuck) {
			err = stuck
		}
	}()
	if r.stop.Err() != nil {
		return nil //nolint:nilerr // A load that was told to stop has not failed.
	} else if err != nil {
		return err
	}
	return e.runSessions(run{r.stop, hard})
}

// clientID names one of the instance's clients.
func (e *Engine) clientID(role string) string {
	base := e.Config.Streams().String(config.ClientID)
	if !e.Config.Streams().IsSet(config.ClientID) {
		base = e.processName()
	}
	return base + "-" + role
}

// processName stays the same across restarts on one state directory.
func (e *Engine) processName() string {
	return e.settings.ApplicationID + "-" + e.db.ProcessID().String()
}
