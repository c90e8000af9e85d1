package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// byKeyOrHand partitions as Java does, unless a record's context is byHand.
type byKeyOrHand struct{}

type byHand struct{ context.Context }

func (byKeyOrHand) ForTopic(topic string) kgo.TopicPartitioner {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(r *kgo.Record, n int) int {
			if _, ok := r.Context.(byHand); ok {
				return int(r.Partition)
			}
			return byKey.Partition(r, n)
		}
	}).ForTopic(topic)
}

func (h *harness) send(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// ProduceSync outlives its context while a batch's fate is unknown.
	result := make(chan error, 1)
	go func() { result <- h.producer.ProduceSync(ctx, records...).FirstErr() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("sending input: %w", ctx.Err())
	}
}

// feed sends steady input until stop is called, that of several ticks at a time.
func (h *harness) feed(ctx context.Context, ticks int) (stop func()) {
	var feeds []check.Feed
	for i, w := range h.workloads {
		if w.NewFeed != nil {
			feeds = append(feeds, w.NewFeed(h.random(i)))
		}
	}
	feeding, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	h.background.Go(func() {
		defer close(done)
		for next := time.Now(); observe.Sleep(feeding, time.Until(next)) == nil; {
			next = time.Now().Add(time.Duration(ticks) * check.Tick)
			var records []*kgo.Record
			for range ticks {
				for _, f := range feeds {
					records = append(records, f(h.clock)...)
				}
				h.clock = h.clock.Add(check.Tick)
			}
			if err := h.send(ctx, records); err != nil {
				h.fail(err)
			}
		}
	})
	return func() { cancel(); <-done }
}

// random returns the source of the input of h.workloads[i].
func (h *harness) random(i int) *rand.Rand { return rand.New(rand.NewPCG(h.seed, uint64(i)+1)) }

// preload sends the backlogs.
func (h *harness) preload(ctx context.Context) error {
	var records []*kgo.Record
	for i, w := range h.workloads {
		if w.Backlog != nil {
			records = append(records, w.Backlog(h.random(i), h.partitionsOf(w), h.rounds, h.clock)...)
		}
	}
	for _, r := range records {
		r.Context = byHand{ctx}
	}
	return h.send(ctx, records)
}

// converse runs the dialogues. finish ends their input, and waits for the results that are due.
// Those that do not come in time are left for the judge to miss.
func (h *harness) converse(ctx context.Context) (finish func()) {
	talking, hush := context.WithCancel(ctx)
	listening, giveUp := context.WithCancel(ctx)
	var running sync.WaitGroup
	for i, w := range h.workloads {
		if w.NewDialogue == nil {
			continue
		}
		running.Go(func() {
			if err := h.talk(talking, listening, w, w.NewDialogue(h.random(i), h.partitionsOf(w), h.began)); err != nil && listening.Err() == nil {
				h.fail(err)
			}
		})
	}
	h.background.Go(running.Wait)
	return func() {
		hush()
		defer giveUp()
		defer time.AfterFunc(patience/2, giveUp).Stop()
		running.Wait()
	}
}

func (h *harness) talk(talking, ctx context.Context, w check.Workload, next check.Dialogue) error {
	client, err := observe.NewClient(h.cluster.Addr(), kgo.ConsumeTopics(w.Outputs...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		var results []*kgo.Record
		turn, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		for turn.Err() == nil {
			results = append(results, client.PollFetches(turn).Records()...)
		}
		cancel()
		h.heard.Add(int64(len(results)))
		more := talking.Err() == nil
		input, waiting := next(results, more)
		if !more && !waiting {
			return nil
		}
		if err := cmp.Or(ctx.Err(), h.send(ctx, input)); err != nil {
			return err
		}
	}
}
