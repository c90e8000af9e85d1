package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/observe"
)

const (
	// patience is how long anything may take before it counts as a hang. It allows for a busy machine.
	patience = 3 * time.Minute
	// partitions is how many each topic has, as when the examples create them.
	partitions = 4
)

// harness is the examples' binaries, a cluster, and the tally of the runs so far.
type harness struct {
	options
	dir   string
	began time.Time
	// fail ends all runs.
	fail context.CancelCauseFunc

	today, old build
	runs       int
	total      verdict

	// These are set within onCluster.
	brokers  string
	observer *observe.Observer
	producer *kgo.Client
}

func (h *harness) logf(format string, args ...any) {
	fmt.Printf("%4.0fs  %s\n", time.Since(h.began).Seconds(), fmt.Sprintf(format, args...))
}

func (h *harness) runAll(ctx context.Context) error {
	err := h.build(ctx)
	if err == nil && len(h.backlogs) > 0 {
		err = h.onCluster(ctx, h.runBacklogs)
	}
	for _, t := range h.trials {
		if err != nil {
			break
		}
		h.runs++
		if err = h.onCluster(ctx, func(ctx context.Context) error { return t.run(h, ctx, t.name) }); err != nil {
			err = fmt.Errorf("%s: %w", t.name, err)
		}
	}
	return err
}

// onCluster gives use a cluster of its own, since the examples' topics have fixed names.
func (h *harness) onCluster(ctx context.Context, use func(context.Context) error) error {
	h.logf("starting Apache Kafka %s", apache.Current)
	// With Kafka's own default, instances that start together share the backlog from its start.
	cluster, err := apache.Start(ctx, apache.Options{Properties: map[string]string{"group.initial.rebalance.delay.ms": "3000"}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	h.brokers = cluster.Addr()
	if h.observer, err = observe.New(h.brokers); err != nil {
		return err
	}
	defer h.observer.Close()
	if h.producer, err = observe.NewClient(h.brokers, kgo.UnknownTopicRetries(-1)); err != nil {
		return err
	}
	defer h.producer.Close()
	for _, e := range []example{orders, fraud, slowApp} {
		created, err := h.observer.Admin.CreateTopics(ctx, partitions, 1, nil, e.topics()...)
		if err = errors.Join(err, created.Error()); err != nil {
			return err
		}
	}
	return use(ctx)
}

func (h *harness) send(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return h.producer.ProduceSync(ctx, records...).FirstErr()
}

func (h *harness) ends(ctx context.Context, topics ...string) (ends observe.Offsets, err error) {
	err = observe.Await(ctx, "the broker", patience, func(ctx context.Context) (err error) {
		ends, err = h.observer.Ends(ctx, topics...)
		return err
	})
	return ends, err
}
