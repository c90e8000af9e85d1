package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/observe"
)

// patience bounds each wait for the broker.
const patience = 2 * time.Minute

// create makes a topic, and waits until its partitions have leaders.
func (h *harness) create(ctx context.Context, topic string, partitions int32, cleanup string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := h.admin.CreateTopic(ctx, partitions, 1, map[string]*string{"cleanup.policy": &cleanup}, topic)
	for err == nil {
		if _, err := h.ends(ctx, topic); err == nil {
			return nil
		}
		err = observe.Sleep(ctx, 20*time.Millisecond)
	}
	return fmt.Errorf("creating topic %s: %w", topic, err)
}

func (h *harness) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := h.admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, listed.Error()); err == nil && len(listed) == 0 {
		err = fmt.Errorf("no topic %s", topic)
	}
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, err
}

// read shows f each committed record of a topic that nobody is writing.
func (h *harness) read(ctx context.Context, topic string, f func(*kgo.Record)) error {
	ends, err := h.ends(ctx, topic)
	if err != nil {
		return err
	}
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	client, err := kgo.NewClient(kgo.SeedBrokers(h.broker), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	for len(ends) > 0 {
		poll, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(poll)
		if cancel(); fetches.Err() != nil {
			return fmt.Errorf("reading %s: %w", topic, fetches.Err())
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				f(r)
			}
			if r.Offset+1 == ends[r.Partition] {
				delete(ends, r.Partition)
			}
		})
	}
	return nil
}

// forget deletes a run's group and topics, also after an interrupt.
func (h *harness) forget(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	topics, err := h.admin.ListTopics(ctx)
	if err == nil {
		_, _ = h.admin.DeleteGroup(ctx, id) // Java's members may linger; the group then expires by itself.
		own := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, id+"-") || h.loaded[name] })
		_, err = h.admin.DeleteTopics(ctx, own...)
	}
	if err != nil {
		say("the topics %s-* are left on the broker: %v", id, err)
	}
}

// unload deletes the inputs.
func (h *harness) unload(ctx context.Context) {
	if h.keep {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if _, err := h.admin.DeleteTopics(ctx, slices.Collect(maps.Keys(h.loaded))...); err != nil {
		say("the topics bench-* are left on the broker: %v", err)
	}
}
