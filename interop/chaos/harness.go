package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/chaos/check"
)

const (
	applicationID = "chaos"
	// patience is how long anything may take before it counts as a hang. It allows for a busy machine.
	patience = 3 * time.Minute
)

// harness is a cluster, the app's instances, and their input.
type harness struct {
	options
	dir   string
	began time.Time
	// fail ends the run.
	fail context.CancelCauseFunc

	partitions int32
	settings   map[string]any
	inputs     []string
	cluster    *apache.Cluster
	observer   *check.Observer
	producer   *kgo.Client
	instances  []*instance
	background sync.WaitGroup
	// clock is the input's event time. It belongs to the feeder while that runs.
	clock        time.Time
	release      atomic.Int32
	phaseChanges atomic.Int64
	brokerOut    atomic.Bool
	uncommitted  atomic.Int32 // stops whose last commit failed
}

func newHarness(ctx context.Context, o options, dir string) (*harness, context.Context) {
	h := &harness{options: o, dir: dir, began: time.Now(), clock: time.Now().Truncate(time.Second), partitions: 3}
	if o.mode != "faults" {
		h.partitions = 6
	}
	h.settings = map[string]any{
		config.ApplicationID: applicationID, config.ProcessingGuarantee: o.guarantee,
		config.NumStreamThreads: 2, config.NumStandbyReplicas: 1, config.ReplicationFactor: min(o.brokers, 3),
	}
	ctx, h.fail = context.WithCancelCause(ctx)
	return h, ctx
}

func (h *harness) logf(format string, args ...any) {
	fmt.Printf("%s %4.0fs  %s\n", time.Now().Format("15:04:05.000"), time.Since(h.began).Seconds(), fmt.Sprintf(format, args...))
}

func (h *harness) open(ctx context.Context) (err error) {
	o := apache.Options{
		Nodes: h.brokers, Version: h.kafka, Dir: filepath.Join(h.dir, "kafka"),
		// A broker starts much sooner without the verifier.
		JVMFlags: append(slices.Clip(apache.QuickJVM), "-Xverify:none"),
		Properties: map[string]string{
			"num.network.threads": "1", "num.io.threads": "3", "background.threads": "2", "log.cleaner.backoff.ms": "15000",
		},
	}
	if h.cluster, err = apache.Start(ctx, o); err != nil {
		return err
	}
	if h.observer, err = check.NewObserver(h.cluster.Addr(), applicationID); err != nil {
		return err
	}
	if h.producer, err = check.NewClient(h.cluster.Addr(), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.RecordPartitioner(byKeyOrHand{})); err != nil {
		return err
	}
	var topics []string
	for _, w := range h.workloads {
		h.inputs, topics = append(h.inputs, w.Inputs...), append(append(topics, w.Inputs...), w.Outputs...)
	}
	created, err := h.observer.Admin.CreateTopics(ctx, h.partitions, int16(min(h.brokers, 3)), nil, topics...)
	if err = errors.Join(err, created.Error()); err != nil {
		return err
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		in, err := newInstance(h, name)
		if err != nil {
			return err
		}
		h.instances = append(h.instances, in)
	}
	_, err = h.ends(ctx, topics...)
	return err
}

// close ends all that still runs. An instance leaves its goroutines' stacks in its log.
func (h *harness) close() {
	h.fail(nil)
	h.background.Wait()
	for _, in := range h.instances {
		in.close()
	}
	if h.producer != nil {
		h.producer.Close()
	}
	if h.observer != nil {
		h.observer.Close()
	}
	if h.cluster != nil {
		h.cluster.Close()
	}
}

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
		feeds = append(feeds, w.NewFeed(rand.New(rand.NewPCG(h.seed, uint64(i)+1))))
	}
	feeding, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	h.background.Go(func() {
		defer close(done)
		for next := time.Now(); sleep(feeding, time.Until(next)) == nil; {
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

// await polls until there is no obstacle. One that lasts is a hang.
func await(ctx context.Context, what string, limit time.Duration, obstacle func(context.Context) error) error {
	for deadline := time.Now().Add(limit); ; {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		err := obstacle(attempt)
		if cancel(); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("hang: waited %s for %s: %w", limit, what, err)
		}
		if err := sleep(ctx, 400*time.Millisecond); err != nil {
			return err
		}
	}
}

func (h *harness) ends(ctx context.Context, topics ...string) (ends check.Offsets, err error) {
	err = await(ctx, "the brokers", patience, func(ctx context.Context) (err error) {
		ends, err = h.observer.Ends(ctx, topics...)
		return err
	})
	return ends, err
}

// reached returns nil if every live instance is running, and the app has committed up to ends.
func (h *harness) reached(ctx context.Context, ends check.Offsets) error {
	for _, in := range h.instances {
		if phase := in.phase(); phase != "" && phase != "running" {
			return fmt.Errorf("instance %s is %s", in.name, phase)
		}
	}
	behind, err := h.observer.Behind(ctx, ends, h.inputs)
	if err == nil && len(behind) > 0 {
		err = fmt.Errorf("it is behind by %v", behind)
	}
	return errors.Join(err, h.cluster.Err())
}

// catchUp waits until the app has committed what exists now. Without it, the next crash could
// hide a hang.
func (h *harness) catchUp(ctx context.Context, limit time.Duration) error {
	ends, err := h.ends(ctx)
	if err != nil {
		return err
	}
	return await(ctx, "the app to catch up", limit, func(ctx context.Context) error { return h.reached(ctx, ends) })
}

// drain waits until all is committed and nothing more is written.
func (h *harness) drain(ctx context.Context) error {
	return await(ctx, "the app to finish", patience, func(ctx context.Context) error {
		ends, err := h.observer.Ends(ctx)
		if err != nil {
			return err
		}
		if err := errors.Join(h.reached(ctx, ends), sleep(ctx, time.Second)); err != nil {
			return err
		}
		later, err := h.observer.Ends(ctx)
		if err == nil && !maps.Equal(ends, later) {
			err = errors.New("it is still writing")
		}
		return err
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
