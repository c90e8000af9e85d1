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

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
)

// patience bounds each wait.
const patience = 10 * time.Minute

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

// drained returns nil if an app has committed its input, and all that followed from it.
func (h *harness) drained(ctx context.Context, a app) error {
	var outside, own []string
	for _, name := range a.Inputs {
		outside = append(outside, h.prefix+name)
	}
	// A transaction's marker may be left at the end of an internal topic.
	reached := func(topics []string, slack int64) (map[record.TopicPartition]int64, error) {
		tps := partitionsOf(topics...)
		ends, endsErr := h.admin.Offsets(ctx, admin.End, tps)
		stable, stableErr := h.admin.Offsets(ctx, admin.StableEnd, tps)
		commits, err := h.admin.Committed(ctx, a.id, true, tps)
		behind := slices.DeleteFunc(tps, func(tp record.TopicPartition) bool {
			return stable[tp] >= ends[tp] && commits[tp].Offset >= ends[tp]-slack
		})
		if err = errors.Join(endsErr, stableErr, err); err == nil && len(behind) > 0 {
			err = fmt.Errorf("it is behind in %v", behind)
		}
		return ends, err
	}
	if _, err := reached(outside, 0); err != nil {
		return err
	}
	names, err := h.topicsOf(ctx, a.id+"-")
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "-changelog") {
			own = append(own, a.id+"-"+name)
		}
	}
	before, err := reached(own, 1)
	if err != nil {
		return err
	}
	after, err := reached(own, 1)
	if err == nil && !maps.Equal(before, after) {
		err = errors.New("it is still writing")
	}
	return err
}

// read returns a topic's committed records.
func (h *harness) read(ctx context.Context, topic string) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, err := h.observer.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	records, err := h.observer.Read(ctx, ends, []string{topic})
	return records[topic], err
}
