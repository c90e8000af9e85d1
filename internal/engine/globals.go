package engine

import (
	"context"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/global"
	"github.com/freshet-go/freshet/internal/state"
)

// startGlobals loads the global stores, and follows them until the result is called. A later
// failure goes to fail.
func (e *Engine) startGlobals(stop context.Context, fail func(error)) (closeAll func(), err error) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	e.globals = nil
	closeAll = func() {
		cancel()
		if running.Wait(); e.globals != nil {
			e.globals.Close()
		}
	}
	var stores []global.Store
	for _, g := range e.Graph.Globals {
		part, err := e.db.Partition(state.ID{Store: g.Spec.Name}, g.Spec.InMemory)
		if err != nil {
			return closeAll, err
		}
		stores = append(stores, global.Store{
			Name: g.Spec.Name, Topic: g.Topic, Part: part, Layout: g.NewLayout(ctx), Policy: e.settings.GlobalPolicy(ctx, e.Env.Logger),
		})
	}
	if len(stores) > 0 {
		e.globals, err = global.New(e.Config, e.Env, e.db, stores, global.Options{ClientID: e.clientID("global-consumer"), MemoryBytes: e.settings.memory.global})
	}
	if e.board.attach(e.db, e.globals); e.globals == nil {
		return closeAll, err
	}
	e.board.setPhase(Loading)
	if err := e.loadGlobals(stop); err != nil {
		return closeAll, err
	}
	running.Go(func() {
		if err := e.globals.Follow(ctx); err != nil {
			fail(err)
		}
	})
	return closeAll, nil
}

func (e *Engine) loadGlobals(ctx context.Context) error {
	loaded := make(chan error, 1)
	go func() { loaded <- e.globals.Load(ctx) }()
	tick := time.NewTicker(progressInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			e.reportRestore(globalProgress(e.globals), false)
		case err := <-loaded:
			if err == nil {
				e.reportRestore(globalProgress(e.globals), true)
			}
			return err
		}
	}
}

func globalProgress(m *global.Manager) []Restoring {
	var all []Restoring
	for _, p := range m.Progress() {
		all = append(all, Restoring{Store: p.Store, Topic: p.Topic, Partition: p.Partition, Start: p.Start, Position: p.Position, End: p.End, Records: p.Records})
	}
	return all
}
