package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/chaos/app"
	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
	"github.com/freshet-go/freshet/interop/twins"
)

// javaTransactionTimeout leaves Java's last transaction open for a while after Freshet has started.
const javaTransactionTimeout = sessionTimeout + 8*time.Second

// withJava runs the Java side of the workload takeover until f returns, and then kills it.
func (h *harness) withJava(ctx context.Context, f func(*twins.JVM) error) error {
	log, err := h.openLog("java")
	if err != nil {
		return err
	}
	defer log.Close()
	java, err := twins.StartJVM(ctx, log, func(err error) { h.fail(fmt.Errorf("%w; see %s", err, log.Name())) })
	if err != nil {
		return err
	}
	defer java.Kill()
	err = java.Start(ctx, twins.Named(app.TwinName), app.TwinPrefix, app.TwinOutput,
		"application.id="+check.Takeover.App(), "bootstrap.servers="+h.cluster.Addr(), "state.dir="+filepath.Join(h.dir, "state-java"),
		fmt.Sprint("session.timeout.ms=", sessionTimeout.Milliseconds()), "heartbeat.interval.ms=500",
		fmt.Sprint("producer.transaction.timeout.ms=", javaTransactionTimeout.Milliseconds()),
		// With a cache, its changelog would be written only during a commit.
		"statestore.cache.max.bytes=0")
	if err != nil {
		return err
	}
	return f(java)
}

// javaFirst lets Java commit some state, and kills it with a transaction open in its changelog.
func (h *harness) javaFirst(ctx context.Context) error {
	id := check.Takeover.App()
	err := h.withJava(ctx, func(java *twins.JVM) error {
		return observe.Await(ctx, "Java to be in the middle of its work", patience, func(ctx context.Context) error {
			commits, err := h.observer.Admin.FetchOffsets(ctx, id)
			if err != nil || len(commits.Sorted()) < 2*int(h.partitions) {
				return errors.Join(err, errors.New("it has yet to commit all its input and repartition topic's partitions"))
			}
			return h.freezeInTransaction(ctx, java.Process, id)
		})
	})
	if err != nil {
		return err
	}
	h.logf("killed Java in the middle of a transaction")
	if err := h.awaitEmpty(ctx, id); err != nil || !h.broken[breakTakeover] {
		return err
	}
	_, err = h.observer.Admin.DeleteGroup(ctx, id)
	return err
}

// freezeInTransaction leaves p paused if it has uncommitted changelog records, and otherwise running.
func (h *harness) freezeInTransaction(ctx context.Context, p *os.Process, id string) error {
	// Requests that it has sent need time to take effect.
	if err := errors.Join(observe.Freeze(p), observe.Sleep(ctx, 300*time.Millisecond)); err != nil {
		return errors.Join(err, observe.Thaw(p))
	}
	transactions, err := h.observer.Admin.DescribeTransactions(ctx)
	for _, t := range transactions {
		inChangelog := slices.ContainsFunc(t.Topics.Topics(), func(topic string) bool {
			return strings.HasPrefix(topic, id+"-") && strings.HasSuffix(topic, "-changelog")
		})
		if t.State == "Ongoing" && inChangelog {
			return nil
		}
	}
	return errors.Join(err, observe.Thaw(p), errors.New("it has no transaction open in its changelog"))
}

func (h *harness) awaitEmpty(ctx context.Context, id string) error {
	return observe.Await(ctx, "an empty group", patience, func(ctx context.Context) error { return h.observer.Empty(ctx, id) })
}

// javaLast has Java take the stopped app back, and process some more input.
func (h *harness) javaLast(ctx context.Context) error {
	w := check.Takeover
	var records []*kgo.Record
	for feed := w.NewFeed(rand.New(rand.NewPCG(h.seed, 0))); len(records) < 500; {
		records = append(records, feed(h.clock)...)
	}
	if err := errors.Join(h.send(ctx, records), h.awaitEmpty(ctx, w.App())); err != nil {
		return err
	}
	return h.withJava(ctx, func(*twins.JVM) error {
		return h.observer.Settle(ctx, "Java to finish", patience, func(ctx context.Context, ends observe.Offsets) error {
			behind, err := h.observer.Behind(ctx, w.App(), ends, w.Inputs)
			// Java may leave a transaction's marker at the end of its repartition topic.
			maps.DeleteFunc(behind, func(p observe.Partition, n int64) bool { return n == 1 && !slices.Contains(w.Inputs, p.Topic) })
			return errors.Join(err, lagging(w.App(), behind))
		})
	})
}
