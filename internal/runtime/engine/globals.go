package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// startGlobals loads the global stores, and follows them until the result is called. A later
// failure goes to fail, which ends r.hard. Closing fails if a user's code will not return.
func (e *Engine) startGlobals(r run, fail func(error)) (closeAll func() error, err error) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.stop))
	e.globals = nil
	closeAll = func() error {
		if cancel(); !awaitCallbacks(r.hard, e.settings.maxStep, &running) {
			return fmt.Errorf("%w: a global store's function or serde did not return when its context ended; give slow calls a timeout", errStuck)
		}
		if e.globals != nil {
			e.globals.Close()
		}
		return nil
	}
	var stores []global.Store
	for _, g := range e.Graph.Globals {
		part, err := e.db.Partition(state.ID{Store: g.Spec.Name}, g.Spec.InMemory)
		if err != nil {
			return closeAll, err
		}
		layout := &watchedLayout{Layout: g.NewLayout(ctx)}
		running.Go(func() { layout.watch(ctx, g.Spec.Name, e.settings.maxStep, fail) })
		stores = append(stores, global.Store{
			Name: g.Spec.Name, Topic: g.Topic, Part: part, Layout: layout, Policy: e.globalPolicy(ctx),
		})
	}
	if len(stores) > 0 {
		e.globals, err = global.New(e.Config, e.Env, e.db, stores, global.Options{ClientID: e.clientID("global-consumer"), MemoryBytes: e.settings.memory.Global})
	}
	if e.board.attach(e.db, e.globals); e.globals == nil {
		return closeAll, err
	}
	e.board.setPhase(Loading)
	loaded := make(chan error, 1)
	running.Go(func() {
		err := e.loadGlobals(r.stop)
		if loaded <- err; err != nil {
			return
		}
		if err := e.globals.Follow(ctx); err != nil {
			fail(err)
		}
	})
	select {
	case err = <-loaded:
	case <-r.stop.Done():
	case <-r.hard.Done():
		err = context.Cause(r.hard)
	}
	return closeAll, err
}

// watchedLayout shows whether a user's code is running, without a look at the clock for each record.
type watchedLayout struct {
	state.Layout
	calls atomic.Int64 // odd during one
}

func (l *watchedLayout) Apply(p *state.Partition, r *record.Record) error {
	l.calls.Add(1)
	defer l.calls.Add(1)
	return l.Layout.Apply(p, r)
}

// watch fails the run if one record takes longer than limit.
func (l *watchedLayout) watch(ctx context.Context, store string, limit time.Duration, fail func(error)) {
	for last, since := int64(0), time.Now(); await.Sleep(ctx, watchInterval(limit)); {
		if now := l.calls.Load(); now != last || now%2 == 0 {
			last, since = now, time.Now()
		} else if time.Since(since) > limit {
			fail(fmt.Errorf("%w: the function or serde of the global store %s has not returned for over max.poll.interval.ms=%d; give slow calls a timeout, or raise that setting",
				errStuck, store, limit.Milliseconds()))
			return
		}
	}
}

// globalPolicy rides out a serde's outage for task.timeout.ms, and leaves the rest to the error policy.
func (e *Engine) globalPolicy(run context.Context) func(context.Context, record.Position, error, func() error) error {
	policy, patience := e.settings.GlobalPolicy(run, e.log), e.settings.taskTimeout
	// A record that failed while it was decoded has written nothing, so it can be applied again.
	passing := func(err error) bool {
		failure, ok := errors.AsType[*task.RecordError](err)
		return ok && failure.Stage == task.Decoding && errors.Is(err, serde.ErrOutage)
	}
	return func(ctx context.Context, at record.Position, err error, again func() error) error {
		for since, wait := time.Now(), 50*time.Millisecond; passing(err) && time.Since(since) < patience; wait = min(2*wait, 3*time.Second) {
			e.log.Warn("a global store waits out an outage", "topic", at.Topic, "partition", at.Partition, "offset", at.Offset, "error", errors.Unwrap(err))
			if !await.Sleep(ctx, wait) {
				return ctx.Err()
			}
			if err = again(); err == nil {
				return nil
			}
		}
		return policy(at, err)
	}
}

func (e *Engine) loadGlobals(ctx context.Context) error {
	report := func(done bool) { e.reportRestore(globalProgress(e.globals), done) }
	err := withProgress(func() error { return e.globals.Load(ctx) }, func() { report(false) })
	if err == nil {
		report(true)
	}
	return err
}

func globalProgress(m *global.Manager) []Restoring {
	var all []Restoring
	for _, p := range m.Progress() {
		all = append(all, Restoring{Store: p.Store, Topic: p.Topic, Partition: p.Partition, Start: p.Start, Position: p.Position, End: p.End, Records: p.Records})
	}
	return all
}
