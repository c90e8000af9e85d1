package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/observe"
)

// rolling is an upgrade with the same settings for both versions. With none, the release runs
// at-least-once and the working tree exactly-once.
type rolling struct{ settings []string }

// stage starts or restarts one of two instances. Until then the other is alone in the group, which
// makes it the leader.
type stage struct {
	title, instance string
	build           build
	// updated is how many instances then run the working tree.
	updated int
}

// run takes both examples from the release to the working tree under live input. No state
// directory goes back to the release, which may not read it.
func (r rolling) run(h *harness, ctx context.Context, name string) error {
	apps := []*app{h.newApp(orders, "shop", r.settings...), h.newApp(fraud, "cards", r.settings...)}
	for _, a := range apps {
		defer a.close()
		if err := a.start(h.old, "a"); err != nil {
			return err
		}
	}
	f, err := h.newFeed(ctx, apps)
	if err != nil {
		return err
	}
	var feeding sync.WaitGroup
	stop := make(chan struct{})
	feeding.Go(func() {
		if err := f.run(ctx, stop); err != nil {
			h.fail(fmt.Errorf("sending input: %w", err))
		}
	})
	alwaysOnce := slices.Contains(r.settings, exactlyOnce)
	err = h.roll(ctx, name, f, alwaysOnce)
	close(stop)
	if feeding.Wait(); err != nil {
		return err
	}
	return f.finish(ctx, name, !alwaysOnce)
}

func (h *harness) roll(ctx context.Context, name string, f *feed, alwaysOnce bool) error {
	results, err := observe.NewClient(h.brokers, kgo.ConsumeTopics(flowing...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer results.Close()
	stages := []stage{
		{"old and old", "b", h.old, 0},
		{"old leads new", "b", h.today, 1},
		{"new leads old", "a", h.old, 1},
		{"new and new", "a", h.today, 2},
	}
	for _, s := range stages {
		var owned []owners
		for _, a := range f.apps {
			o, err := a.restart(ctx, s)
			if err != nil {
				return fmt.Errorf("%s: %w", s.title, err)
			}
			owned = append(owned, o)
		}
		f.paced.Store(s.updated < 2)
		began := time.Now()
		transactional, err := awaitResults(ctx, results, f.now())
		if err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
		if transactional.some != (alwaysOnce || s.updated > 0) || transactional.all != (alwaysOnce || s.updated == 2) {
			return fmt.Errorf("%s: an instance has the wrong guarantee: the results in transactions are %+v", s.title, transactional)
		}
		for i, a := range f.apps {
			if o, err := a.owners(ctx); err != nil || !maps.Equal(o, owned[i]) {
				return errors.Join(fmt.Errorf("%s: the tasks of %s did not stay put", s.title, a.id), err)
			}
		}
		h.logf("%s: %s: both have tasks, and every partition gave new results within %.1fs", name, s.title, time.Since(began).Seconds())
	}
	return nil
}

// restart returns once both instances have a part of each topic.
func (a *app) restart(ctx context.Context, s stage) (owners, error) {
	if in := a.instances[s.instance]; in != nil {
		if err := in.stop(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := a.awaitMembers(ctx, 1); err != nil {
		return nil, err
	}
	if err := a.start(s.build, s.instance); err != nil {
		return nil, err
	}
	return a.awaitMembers(ctx, 2)
}

// flowing are the outputs that must keep coming. Each of their partitions is written by one task.
var flowing = []string{"shipments", "unpaid-orders", "fraud-alerts"}

// share says of how many results something holds.
type share struct{ some, all bool }

// awaitResults waits until each partition has a result of input later than since. For an alert or
// an unpaid order, a window must have opened and closed meanwhile.
func awaitResults(ctx context.Context, results *kgo.Client, since time.Time) (transactional share, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	silent := map[observe.Partition]bool{}
	for _, topic := range flowing {
		for p := range int32(partitions) {
			silent[observe.Partition{Topic: topic, Number: p}] = true
		}
	}
	for transactional.all = true; len(silent) > 0; {
		fetches := results.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return share{}, fmt.Errorf("waiting for results in %v: %w", silent, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Timestamp.Sub(since) >= fraudWindow {
				delete(silent, observe.Partition{Topic: r.Topic, Number: r.Partition})
				transactional = share{transactional.some || r.Attrs.IsTransactional(), transactional.all && r.Attrs.IsTransactional()}
			}
		}
	}
	return transactional, nil
}
