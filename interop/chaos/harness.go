package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/internal/kafkatest/pgtest"
	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// patience is how long anything may take before it counts as a hang. It allows for a busy machine.
const patience = 3 * time.Minute

// harness is a cluster, the app's instances, and their input.
type harness struct {
	options
	dir   string
	began time.Time
	// fail ends the run.
	fail context.CancelCauseFunc

	partitions int32
	settings   map[string]any
	// apps has the workloads by application.id. started and round change only between rounds.
	apps       map[string][]check.Workload
	started    []string
	round      int
	cluster    *apache.Cluster
	database   *pgtest.Server // nil if no workload has tables
	observer   *observe.Observer
	producer   *kgo.Client
	instances  []*instance
	background sync.WaitGroup
	// clock is the input's event time. It belongs to the feeder while that runs.
	clock        time.Time
	release      atomic.Int32
	phaseChanges atomic.Int64
	heard        atomic.Int64 // results of dialogues
	brokerOut    atomic.Bool
	uncommitted  atomic.Int32 // stops whose last commit failed
}

func newHarness(ctx context.Context, o options, dir string) (*harness, context.Context) {
	h := &harness{options: o, dir: dir, began: time.Now(), clock: time.Now().Truncate(time.Second), partitions: 3}
	if o.mode != "faults" {
		h.partitions = 6
	}
	h.settings = map[string]any{
		config.ProcessingGuarantee: o.guarantee,
		config.NumStreamThreads:    2, config.NumStandbyReplicas: 1, config.ReplicationFactor: min(o.brokers, 3),
	}
	h.apps = map[string][]check.Workload{}
	for _, w := range o.workloads {
		h.apps[w.App()] = append(h.apps[w.App()], w)
	}
	if h.apps[check.MainApp] != nil {
		h.started = []string{check.MainApp}
	}
	ctx, h.fail = context.WithCancelCause(ctx)
	return h, ctx
}

func (h *harness) logf(format string, args ...any) {
	fmt.Printf("%s %4.0fs  %s\n", time.Now().Format("15:04:05.000"), time.Since(h.began).Seconds(), fmt.Sprintf(format, args...))
}

func (h *harness) partitionsOf(w check.Workload) int32 { return cmp.Or(w.Partitions, h.partitions) }

func (h *harness) openLog(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(h.dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

func (h *harness) open(ctx context.Context) (err error) {
	o := apache.Options{
		Nodes: h.brokers, Version: h.kafka, Dir: filepath.Join(h.dir, "kafka"),
		Properties: map[string]string{
			"num.network.threads": "1", "num.io.threads": "3", "background.threads": "2", "log.cleaner.backoff.ms": "15000",
			// The workload idle runs far ahead of the wall clock.
			"log.message.timestamp.after.max.ms": fmt.Sprint(int64(math.MaxInt64)),
		},
	}
	if h.cluster, err = apache.Start(ctx, o); err != nil {
		return err
	}
	if err := h.openDatabase(ctx); err != nil {
		return err
	}
	if h.observer, err = observe.New(h.cluster.Addr()); err != nil {
		return err
	}
	if h.producer, err = observe.NewClient(h.cluster.Addr(), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.RecordPartitioner(byKeyOrHand{})); err != nil {
		return err
	}
	var topics []string
	for _, w := range h.workloads {
		own := slices.Concat(w.Inputs, w.Outputs)
		created, err := h.observer.Admin.CreateTopics(ctx, h.partitionsOf(w), int16(min(h.brokers, 3)), nil, own...)
		if err = errors.Join(err, created.Error()); err != nil {
			return err
		}
		topics = append(topics, own...)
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
	if h.database != nil {
		h.database.Close()
	}
	if h.cluster != nil {
		h.cluster.Close()
	}
}

func (h *harness) ends(ctx context.Context, topics ...string) (ends observe.Offsets, err error) {
	err = observe.Await(ctx, "the brokers", patience, func(ctx context.Context) (err error) {
		ends, err = h.observer.Ends(ctx, topics...)
		return err
	})
	return ends, err
}

// reached returns nil if every live instance is running, and the started apps have committed up to ends.
func (h *harness) reached(ctx context.Context, ends observe.Offsets) error {
	for _, in := range h.instances {
		if phase := in.phase(); phase != "" && phase != "running" {
			return fmt.Errorf("instance %s is %s", in.name, phase)
		}
	}
	for _, id := range h.started {
		var inputs []string
		for _, w := range h.apps[id] {
			inputs = append(inputs, w.Inputs...)
		}
		behind, err := h.observer.Behind(ctx, id, ends, inputs)
		if err := errors.Join(err, lagging(id, behind)); err != nil {
			return err
		}
	}
	return h.cluster.Err()
}

func lagging(id string, behind observe.Offsets) error {
	if len(behind) == 0 {
		return nil
	}
	return fmt.Errorf("the app %s is behind by %v", id, behind)
}

// catchUp waits until the apps have committed what exists now, and of a backlog the share of the
// rounds so far. Without it, the next crash could hide a hang.
func (h *harness) catchUp(ctx context.Context, limit time.Duration) error {
	ends, err := h.ends(ctx)
	if err != nil {
		return err
	}
	for p, end := range ends {
		if slices.ContainsFunc(h.workloads, func(w check.Workload) bool { return w.Backlog != nil && slices.Contains(w.Inputs, p.Topic) }) {
			ends[p] = end * int64(h.round) / int64(h.rounds)
		}
	}
	return observe.Await(ctx, "the apps to catch up", limit, func(ctx context.Context) error { return h.reached(ctx, ends) })
}

// drain waits until all is committed and nothing more is written.
func (h *harness) drain(ctx context.Context) error {
	return h.observer.Settle(ctx, "the apps to finish", patience, h.reached)
}
