package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/admin"
	"github.com/freshet-go/freshet/internal/record"
)

// patience bounds each wait.
const patience = 10 * time.Minute

func await(ctx context.Context, what string, holds func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it took too long"))
	defer cancel()
	for {
		ok, err := holds(ctx)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		case ok || err != nil:
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func partitionsOf(topics ...string) (tps []record.TopicPartition) {
	for _, topic := range topics {
		for p := range int32(partitions) {
			tps = append(tps, record.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return tps
}

// topicsOf lists the topics whose names begin with prefix, without it.
func (h *harness) topicsOf(ctx context.Context, prefix string) ([]string, error) {
	topics, err := h.admin.AllTopics(ctx)
	var names []string
	for name := range topics {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	slices.Sort(names)
	return names, err
}

// drained reports whether an app has committed its input, and all that followed from it.
func (h *harness) drained(ctx context.Context, a app) (bool, error) {
	var outside, own []string
	for _, name := range a.inputs {
		outside = append(outside, h.prefix+name)
	}
	// A transaction's marker may be left at the end of an internal topic.
	reached := func(topics []string, slack int64) (map[record.TopicPartition]int64, bool, error) {
		tps := partitionsOf(topics...)
		ends, endsErr := h.admin.Offsets(ctx, admin.End, tps)
		stable, stableErr := h.admin.Offsets(ctx, admin.StableEnd, tps)
		commits, err := h.admin.Committed(ctx, a.id, true, tps)
		behind := slices.ContainsFunc(tps, func(tp record.TopicPartition) bool {
			return stable[tp] < ends[tp] || commits[tp].Offset < ends[tp]-slack
		})
		return ends, !behind, errors.Join(endsErr, stableErr, err)
	}
	if _, ok, err := reached(outside, 0); !ok || err != nil {
		return false, err
	}
	names, err := h.topicsOf(ctx, a.id+"-")
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "-changelog") {
			own = append(own, a.id+"-"+name)
		}
	}
	before, ok, err := reached(own, 1)
	if !ok || err != nil {
		return false, err
	}
	after, ok, err := reached(own, 1)
	return ok && maps.Equal(before, after), err
}

// read returns a topic's committed records, once no transaction is open in it.
func (h *harness) read(ctx context.Context, topic string) (all []*kgo.Record, err error) {
	var ends map[record.TopicPartition]int64
	err = await(ctx, "the transactions in "+topic, func(ctx context.Context) (bool, error) {
		stable, stableErr := h.admin.Offsets(ctx, admin.StableEnd, partitionsOf(topic))
		ends, err = h.admin.Offsets(ctx, admin.End, partitionsOf(topic))
		return maps.Equal(stable, ends), errors.Join(stableErr, err)
	})
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(h.brokers, ",")...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for maps.DeleteFunc(ends, func(_ record.TopicPartition, end int64) bool { return end == 0 }); len(ends) > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("reading %s: %w", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				all = append(all, r)
			}
			if tp := (record.TopicPartition{Topic: topic, Partition: r.Partition}); r.Offset+1 >= ends[tp] {
				delete(ends, tp)
			}
		})
	}
	return all, nil
}
