package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/observe"
)

// gapMeter times the silences of each output partition, as a read_committed consumer sees them.
type gapMeter struct {
	mu         sync.Mutex
	partitions map[int32]*gaps
}

type gaps struct {
	writer  string
	last    time.Time
	longest time.Duration
	moved   bool
}

func (m *gapMeter) follow(ctx context.Context, client *kgo.Client) {
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		now := time.Now()
		m.mu.Lock()
		for r := range fetches.RecordsAll() {
			g := m.partitions[r.Partition]
			if g == nil {
				g = &gaps{last: now}
			}
			m.partitions[r.Partition] = &gaps{string(r.Value), now, max(g.longest, now.Sub(g.last)), g.moved || g.writer != string(r.Value)}
		}
		m.mu.Unlock()
	}
}

// take returns the longest silences since the last call, of the partitions that kept their writer
// and of those that did not.
func (m *gapMeter) take() (stayed, moved time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.partitions {
		if longest := max(g.longest, time.Since(g.last)); g.moved {
			moved = max(moved, longest)
		} else {
			stayed = max(stayed, longest)
		}
		g.longest, g.moved = 0, false
	}
	return stayed, moved
}

// awaitSpread waits until the live instances write equal shares, and then for standbys to follow.
func (h *harness) awaitSpread(ctx context.Context, m *gapMeter) error {
	err := observe.Await(ctx, "an even spread of tasks", patience, func(ctx context.Context) error {
		shares := map[string]int{}
		m.mu.Lock()
		for _, g := range m.partitions {
			shares[g.writer]++
		}
		m.mu.Unlock()
		live := slices.DeleteFunc(slices.Clone(h.instances), func(in *instance) bool { return in.phase() == "" })
		for _, in := range live {
			if shares[in.name] != int(h.partitions)/len(live) {
				return fmt.Errorf("it is %v", shares)
			}
		}
		return h.reached(ctx, nil)
	})
	return errors.Join(err, observe.Sleep(ctx, 2*time.Second))
}

// runPauses stops one of three instances and adds an empty one, again and again.
func (h *harness) runPauses(ctx context.Context) (string, bool, error) {
	client, err := observe.NewClient(h.cluster.Addr(), kgo.ConsumeTopics("counted-by"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return "", false, err
	}
	m := &gapMeter{partitions: map[int32]*gaps{}}
	h.background.Go(func() { m.follow(ctx, client) })
	stopFeed := h.feed(ctx, 1)
	for _, in := range h.instances[:regulars] {
		in.direct = true
		if err := in.start(); err != nil {
			return "", false, err
		}
	}
	// The brokers are slow until their code is compiled.
	if err := errors.Join(h.awaitSpread(ctx, m), observe.Sleep(ctx, 10*time.Second)); err != nil {
		return "", false, err
	}
	var quiet, stop, add time.Duration
	for round := range h.rounds {
		in := h.instances[round%regulars]
		m.take()
		if err := h.awaitSpread(ctx, m); err != nil {
			return "", false, err
		}
		undisturbed, _ := m.take()
		if err := errors.Join(in.stop(ctx), h.awaitSpread(ctx, m)); err != nil {
			return "", false, err
		}
		_, handedOver := m.take()
		if err := errors.Join(os.RemoveAll(in.stateDir()), in.start(), h.awaitSpread(ctx, m)); err != nil {
			return "", false, err
		}
		stayed, moved := m.take()
		h.logf("undisturbed %dms; stop: moved tasks %dms; add: staying tasks %dms, moved tasks %dms",
			undisturbed.Milliseconds(), handedOver.Milliseconds(), stayed.Milliseconds(), moved.Milliseconds())
		quiet, stop, add = max(quiet, undisturbed), max(stop, handedOver), max(add, stayed)
	}
	stopFeed()
	verdict, err := h.judge(ctx)
	text, clean := summary(verdict)
	return fmt.Sprintf("undisturbed=%dms stop=%dms add=%dms %s", quiet.Milliseconds(), stop.Milliseconds(), add.Milliseconds(), text),
		clean && stop < 2*time.Second && add < time.Second, err
}
