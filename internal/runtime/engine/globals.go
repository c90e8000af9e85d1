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
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// globalStores loads a run's global stores, and follows their topics.
type globalStores struct {
	shared
	running sync.WaitGroup
	cancel  context.CancelFunc
}

// start returns once the stores are loaded. A later failure goes to fail, which ends r.live.
func (g *globalStores) start(r run, fail func(error)) (err error) {
	var ctx context.Context
	ctx, g.cancel = context.WithCancel(context.WithoutCancel(r.stop))
	var stores []global.Store
	for _, store := range g.cluster.Graph.Globals {
		part, err := g.db.Partition(state.ID{Store: store.Spec.Name}, store.Spec.InMemory)
		if err != nil {
			return err
		}
		layout := &watchedLayout{Layout: store.NewLayout(ctx)}
		g.running.Go(func() { layout.watch(ctx, store.Spec.Name, g.settings.maxStep, fail) })
		stores = append(stores, global.Store{Name: store.Spec.Name, Topic: store.Topic, Part: part, Layout: layout, Policy: g.policy(ctx)})
	}
	if len(stores) > 0 {
		o := global.Options{ClientID: g.settings.clientID(g.db, "global-consumer"), MemoryBytes: g.settings.memory.Global, SpoolDir: g.spillDir}
		g.globals, err = global.New(g.cluster.Config, g.cluster.Env, g.db, stores, o)
	}
	if g.recorder.SetState(g.db, g.globals); g.globals == nil {
		return err
	}
	g.recorder.SetPhase(status.Restoring)
	loaded := make(chan error, 1)
	g.running.Go(func() {
		err := g.load(r.stop)
		if loaded <- err; err != nil {
			return
		}
		if err := g.globals.Follow(ctx); err != nil {
			fail(err)
		}
	})
	select {
	case err = <-loaded:
	case <-r.stop.Done():
	case <-r.live.Done():
		err = context.Cause(r.live)
	}
	return err
}

func (g *globalStores) load(ctx context.Context) error {
	report := func(done bool) { g.recorder.Restoring(status.OfGlobals(g.globals), done) }
	err := await.Reporting(status.RestoreInterval, func() error { return g.globals.Load(ctx) }, func() { report(false) })
	if err == nil {
		report(true)
	}
	return err
}

// close follows start, whatever its result. It fails if a user's code will not return.
func (g *globalStores) close(hard context.Context) error {
	if g.cancel(); !awaitCallbacks(hard, g.settings.maxStep, await.Done(&g.running)) {
		return fmt.Errorf("%w: a global store's function or serde did not return when its context ended; give slow calls a timeout", failure.ErrStuck)
	}
	if g.globals != nil {
		g.globals.Close()
	}
	return nil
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
	for last, since := int64(0), time.Now(); await.Sleep(ctx, min(max(limit/4, 10*time.Millisecond), 5*time.Second)); {
		if now := l.calls.Load(); now != last || now%2 == 0 {
			last, since = now, time.Now()
		} else if time.Since(since) > limit {
			fail(fmt.Errorf("%w: the function or serde of the global store %s has not returned for over max.poll.interval.ms=%d; give slow calls a timeout, or raise that setting",
				failure.ErrStuck, store, limit.Milliseconds()))
			return
		}
	}
}

// policy rides out a serde's outage for task.timeout.ms, and leaves the rest to the error policy.
func (g *globalStores) policy(run context.Context) func(context.Context, record.Position, error, func() error) error {
	log := g.cluster.Env.Logger
	policy, timeout := g.settings.ReplayPolicy(run, log, g.recorder.Dropped), g.settings.taskTimeout
	// A record that failed while it was decoded has written nothing, so it can be applied again.
	outage := func(err error) bool {
		e, ok := errors.AsType[*task.RecordError](err)
		return ok && e.Stage == task.Decoding && errors.Is(err, serde.ErrOutage)
	}
	return func(ctx context.Context, at record.Position, err error, again func() error) error {
		first, since := true, time.Now()
		err = retry.Policy{
			Wait: 50 * time.Millisecond, MaxWait: 3 * time.Second,
			Retriable: func(err error) bool { return outage(err) && time.Since(since) < timeout },
			OnRetry: func(err error, _ int64) {
				log.Warn("a global store waits out an outage", "topic", at.Topic, "partition", at.Partition, "offset", at.Offset, "error", errors.Unwrap(err))
			},
		}.Do(ctx, func() error {
			if first {
				first = false
				return err
			}
			return again()
		})
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		return policy(at, err)
	}
}
