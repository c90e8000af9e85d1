package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/properties"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
)

// destination is an offset, or a time if that is set. Either is then brought within each partition.
type destination struct {
	offset int64
	time   *time.Time
	// nearest stands for each partition's own offset.
	nearest bool
}

func parseDestination(text string) (destination, error) {
	switch text {
	case "earliest":
		return destination{}, nil
	case "latest":
		return destination{offset: 1<<63 - 1}, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
		return destination{offset: offset}, nil
	}
	if t, ok := parseTime(text); ok {
		return destination{time: &t}, nil
	}
	return destination{}, fmt.Errorf("--to %q is not earliest, latest, an offset, or a time with its zone such as 2026-03-01T00:00:00Z", text)
}

// parseTime reads RFC 3339, also with a space for its T, or with a zone as ISO 8601 and databases write it.
func parseTime(text string) (time.Time, bool) {
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func destinationBack(text string) (destination, error) {
	d, ok := properties.ParseDuration(text)
	if !ok {
		return destination{}, fmt.Errorf("--by-duration %q is not a length of time such as 6h, PT6H or P2D", text)
	}
	return destination{time: new(time.Now().Add(-d))}, nil
}

func (r *reset) planOffsets(ctx context.Context, to destination) error {
	r.after, r.moved = map[record.TopicPartition]record.Commit{}, map[record.TopicPartition]bool{}
	if !r.flags.keepState {
		r.clearMetadata()
	}
	topics := r.inputs
	if to.nearest && len(r.flags.inputs) == 0 {
		topics = topicsOf(r.before) // repartition topics too
	}
	tps := partitionsOf(r.topics, topics)
	var atTime map[record.TopicPartition]int64
	starts, ends, err := r.confirmedBounds(ctx, tps)
	if err == nil && to.time != nil {
		atTime, err = r.cluster.OffsetsAt(ctx, *to.time, tps)
	}
	if err != nil {
		return err
	}
	if to.nearest && len(r.before) == 0 {
		return fmt.Errorf("app %q has no offsets left to keep: say where it had got to with --input-topics and --to", r.id)
	}
	for _, tp := range tps {
		old, committed := r.before[tp]
		offset := to.offset
		if to.nearest {
			offset = old.Offset
		} else if to.time != nil {
			if offset = atTime[tp]; offset < 0 {
				offset = ends[tp]
			}
		}
		commit := record.Commit{Offset: min(max(offset, starts[tp]), ends[tp])}
		switch stays := committed && commit.Offset == old.Offset; {
		case to.nearest && (stays || !committed):
			continue
		case r.flags.keepState && stays:
			commit = old
		case r.flags.keepState:
			commit = task.MovedTo(old, commit.Offset) // Its stamp names the old offset, and so is void.
		}
		r.after[tp], r.moved[tp] = commit, true
	}
	return nil
}

// confirmedBounds rests on fetches, since a stale end would move an offset back.
func (r *reset) confirmedBounds(ctx context.Context, tps []record.TopicPartition) (starts, ends map[record.TopicPartition]int64, err error) {
	if starts, err = r.cluster.ConfirmedOffsets(ctx, admin.Start, tps); err == nil {
		ends, err = r.cluster.ConfirmedOffsets(ctx, admin.End, tps)
	}
	return starts, ends, err
}

// clearMetadata plans for every commit to lose it: stream time and closed windows describe the state that goes.
func (r *reset) clearMetadata() {
	doomed := r.topicsTo(fateDelete)
	for tp, commit := range r.before {
		switch {
		case tp.Partition >= r.topics[tp.Topic].Partitions:
		case slices.Contains(doomed, tp.Topic):
			r.after[tp] = record.Commit{} // in case the commit outlives the topic: its successor starts at 0
		default:
			r.after[tp] = record.Commit{Offset: commit.Offset}
		}
	}
}
