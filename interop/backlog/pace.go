package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/interop/observe"
)

// slowApp is the program in the folder slow.
var slowApp = example{"slow", []string{"jobs"}, []string{"jobs-done"}}

const (
	// callback is over twice the default transaction.timeout.ms.
	callback = 21 * time.Second
	// calm is how long the pace is measured before the callback, and again after it.
	calm = 6 * time.Second
	// The fast partition must keep this share of its rate, and never be silent for longer.
	leastPace      = 0.9
	longestSilence = 3 * time.Second

	// These keys have different partitions.
	fastKey, slowKey = "fast", "slow"
	// Each jobsTick brings fastJobs of the one key, and one job of the other.
	jobsTick, fastJobs = 10 * time.Millisecond, 100
)

// runSlowCallback feeds two partitions of an app that has no setting, and gives one a slow record.
func (h *harness) runSlowCallback(ctx context.Context, name string) error {
	a, b := h.newApp(slowApp, "worker"), h.today
	defer a.close()
	if h.released {
		b = h.old
	}
	if err := a.start(b, "a"); err != nil {
		return err
	}
	due := results{}
	job := func(key, value string) *kgo.Record {
		due.add(a.outputs[0], key, value)
		return record(a.inputs[0], key, value, time.Now())
	}
	first := []*kgo.Record{job(fastKey, "first"), job(slowKey, "first")}
	if err := errors.Join(h.send(ctx, first), a.settle(ctx)); err != nil {
		return err
	}
	if first[0].Partition == first[1].Partition {
		return errors.New("the two keys share a partition")
	}

	var seen arrivals
	var began time.Time
	following, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error { return seen.follow(following, h.brokers) })
	group.Go(func() error {
		defer stop()
		start := time.Now()
		for n := 0; began.IsZero() || time.Since(began) < callback+calm; n++ {
			records := []*kgo.Record{job(slowKey, fmt.Sprint("j", n))}
			for i := range fastJobs {
				records = append(records, job(fastKey, fmt.Sprint("j", n, "-", i)))
			}
			if began.IsZero() && time.Since(start) > calm+time.Second {
				records, began = append(records, job(slowKey, callback.String())), time.Now()
			}
			for _, r := range records {
				h.producer.Produce(ctx, r, nil) // One that fails counts as lost.
			}
			if err := observe.Sleep(ctx, time.Until(start.Add(time.Duration(n)*jobsTick))); err != nil {
				return err
			}
		}
		return h.producer.Flush(ctx)
	})
	if err := group.Wait(); err != nil {
		return err
	}

	ended := began.Add(callback)
	before, _ := seen.between(began.Add(-calm), began)
	during, silence := seen.between(began, ended)
	after, _ := seen.between(ended, ended.Add(calm))
	outside := (before + after) / 2
	h.logf("%s: the fast partition committed %.0f records a second during the callback and %.0f outside it, a ratio of %.2f; its longest silence was %.2fs",
		name, during, outside, during/outside, silence.Seconds())
	switch {
	case during < leastPace*outside || silence > longestSilence:
		return errors.New("the fast partition did not keep its pace")
	case seen.slow.Before(ended):
		return fmt.Errorf("the slow record did not come out between %s and %s after it was sent", callback, callback+calm)
	}
	return a.judge(ctx, name, nil, due, false)
}

// arrivals are the times at which a read_committed consumer got results.
type arrivals struct {
	fast []time.Time
	slow time.Time
}

func (s *arrivals) follow(ctx context.Context, brokers string) error {
	client, err := observe.NewClient(brokers, kgo.ConsumeTopics(slowApp.outputs...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		now := time.Now()
		for r := range fetches.RecordsAll() {
			if string(r.Key) == fastKey {
				s.fast = append(s.fast, now)
			} else if string(r.Value) == callback.String() {
				s.slow = now
			}
		}
	}
}

// between returns the fast partition's records a second in a stretch of time, and its longest silence.
func (s *arrivals) between(from, until time.Time) (rate float64, silence time.Duration) {
	i, _ := slices.BinarySearchFunc(s.fast, from, time.Time.Compare)
	j, _ := slices.BinarySearchFunc(s.fast, until, time.Time.Compare)
	last := from
	for _, at := range s.fast[i:j] {
		silence, last = max(silence, at.Sub(last)), at
	}
	return float64(j-i) / until.Sub(from).Seconds(), max(silence, until.Sub(last))
}
