package savepoint

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
)

// Options are a user's choices for a restore.
type Options struct {
	// Tasks is the count to give each part of the app that has state, or 0 to keep theirs.
	Tasks int32
	// Keyed is for rescale.Target.
	Keyed []string
	// Loops and NewInput are each one of their constants, or empty.
	Loops, NewInput string
}

// What to do about the records that a topic which the app both writes and reads has got since the cut.
const (
	SkipLoops   = "skip"
	RereadLoops = "reread"
)

// Where to go on in an input that is another topic than the one that was read.
const (
	FromStart   = "start"
	SameOffsets = "offsets"
)

// Restore is one that has been checked, and has changed nothing yet.
type Restore struct {
	Savepoint *Savepoint
	Plan      *rescale.Plan
	Inputs    []Input
	// Kept are the sinks' topics that stay as they are. Deleted are the app's other internal topics that exist.
	Kept, Deleted []string
	// Overwrites is set if the app has state or offsets, other than those of an unfinished restore.
	Overwrites bool

	cluster Cluster
	record  *manifest.Client
	before  *manifest.Manifest
	// held has the partitions that the group or the record has a commit for.
	held []record.TopicPartition

	// These are for the step in hand.
	ctx   context.Context
	moved func()
	stage string
	done  atomic.Int64
}

// Input says where the app goes on in an outside topic.
type Input struct {
	rescale.Input
	Topic string
	// Skipped is set if it goes on from the end, where the records that waited at the cut are written again.
	Skipped bool
	// Lost counts the offsets from the saved ones on that the topic no longer has.
	Lost int64
}

// Prepare checks a savepoint's files and the cluster, and plans to make the app that c names.
func Prepare(ctx context.Context, c Cluster, s *Savepoint, o Options) (*Restore, error) {
	ctx, moved, stop := c.watch(ctx)
	defer stop()
	r := &Restore{Savepoint: s, cluster: c, record: manifest.NewClient(c.Access, c.applicationID()), ctx: ctx, moved: moved}
	if err := r.requireStopped(); err != nil {
		return nil, err
	}
	r.begin("checking")
	if err := s.Verify(ctx, r.advance); err != nil {
		return nil, err
	}
	target := rescale.Target{ApplicationID: c.applicationID(), Tasks: o.Tasks, Keyed: o.Keyed, Inputs: map[string]rescale.Input{}}
	for _, sub := range s.Manifest.Outline.Subs {
		for _, in := range sub.Inputs {
			if in.Internal() {
				continue
			}
			input, err := r.findInput(in, o)
			if err != nil {
				return nil, err
			}
			r.Inputs, target.Inputs[in.Topic] = append(r.Inputs, input), input.Input
		}
	}
	cut := rescale.Cut{ApplicationID: s.ApplicationID, Outline: s.Manifest.Outline, Routings: s.Manifest.Routings, Commits: s.Commits(), Partitions: map[string]int32{}, Read: r.read}
	cut.Processed = func(tp record.TopicPartition) int64 { return s.Topic(tp.Topic).Partitions[tp.Partition].Processed }
	for _, t := range s.Topics {
		cut.Partitions[t.Name] = int32(len(t.Partitions))
	}
	var err error
	r.begin("placing keys")
	if r.Plan, err = rescale.NewPlan(cut, target); err != nil {
		return nil, err
	}
	return r, r.findExisting()
}

func (r *Restore) begin(stage string) {
	r.stage = stage
	r.done.Store(0)
}

func (r *Restore) advance(records int64) {
	total, _ := r.Savepoint.Size()
	r.moved()
	r.cluster.Progress(r.stage, r.done.Add(records), total)
}

func (r *Restore) read(tp record.TopicPartition, yield func(*record.Record) error) error {
	const step = 1 << 16
	t := r.Savepoint.Topic(tp.Topic)
	if t == nil || int(tp.Partition) >= len(t.Partitions) {
		return fmt.Errorf("the savepoint lacks %s", tp)
	}
	var records, bytes int64
	defer func() { r.advance(records) }()
	return r.Savepoint.Read(r.ctx, t, tp.Partition, func(rec *record.Record) error {
		if records, bytes = records+1, bytes+int64(len(rec.Key)+len(rec.Value)); records == step || bytes >= changelogFileBytes {
			r.advance(records)
			records, bytes = 0, 0
		}
		return yield(rec)
	})
}

func (r *Restore) requireStopped() error {
	return cluster.RequireStopped(r.ctx, r.cluster.Admin, r.cluster.applicationID())
}

func (r *Restore) findInput(in graph.InputOutline, o Options) (Input, error) {
	a, saved, input := r.cluster.Admin, r.Savepoint.Topic(in.Topic), Input{Topic: in.Topic}
	found, err := a.Topics(r.ctx, in.Topic)
	now, exists := found[in.Topic]
	switch _, owned := r.Savepoint.Manifest.Topics[in.Topic]; {
	case err != nil, !exists && in.Matched:
		return input, err
	case !exists:
		return input, fmt.Errorf("the input %s does not exist: create it first, since its partition count decides how it is read", in.Topic)
	case saved == nil:
		return input, fmt.Errorf("the savepoint lacks %s", in.Topic)
	case owned && r.cluster.applicationID() == r.Savepoint.ApplicationID:
		return input, fmt.Errorf("the app reads its own changelog %s, whose offsets a restore changes: restore it under another id", in.Topic)
	}
	other := saved.ID != hex.EncodeToString(now.ID[:])
	input.Partitions, input.Remade = now.Partitions, other && o.NewInput != SameOffsets
	tps := partitionsOf(in.Topic, now.Partitions)
	starts, err := a.Offsets(r.ctx, admin.Start, tps)
	if err != nil {
		return input, err
	}
	ends, err := a.ConfirmedOffsets(r.ctx, admin.End, tps)
	if err != nil {
		return input, err
	}
	grown := false
	for _, tp := range tps {
		var p Partition
		if !input.Remade && int(tp.Partition) < len(saved.Partitions) {
			p = saved.Partitions[tp.Partition]
		}
		if grown = grown || ends[tp] > max(p.End, starts[tp]); p.Commit != nil {
			input.Lost += max(0, starts[tp]-p.Commit.Offset)
		}
	}
	from := starts
	switch loop := in.Role == graph.Loop; {
	case loop && grown && o.Loops == "":
		return input, fmt.Errorf("the app both writes and reads %s, which has got records since the savepoint: if only the app writes it, pass --loops %s, or they would count twice; "+
			"if others do too, pass --loops %s", in.Topic, SkipLoops, RereadLoops)
	case loop && (grown && o.Loops == SkipLoops || !grown && (input.Remade || input.Lost > 0)):
		from, input.Skipped, input.Lost = ends, true, 0
	case !other:
		return input, nil
	case o.NewInput == SameOffsets:
		from, err = offsetsInCopy(saved, starts, ends)
	case o.NewInput == "":
		err = r.requireNewer(saved, starts, ends)
	}
	for _, tp := range tps {
		input.Offsets = append(input.Offsets, from[tp])
	}
	return input, err
}

// offsetsInCopy returns the saved offsets, if a topic with those bounds can be a copy of the one that was read.
func offsetsInCopy(saved *Topic, starts, ends map[record.TopicPartition]int64) (map[record.TopicPartition]int64, error) {
	offsets := maps.Clone(starts)
	for i, p := range saved.Partitions {
		if p.Commit == nil {
			continue
		}
		tp := at(saved.Name, int32(i))
		if end, exists := ends[tp]; !exists || end < p.Commit.Offset {
			return nil, fmt.Errorf("%s does not reach the saved offset %d: let the copy catch up, or if it has other offsets pass --new-input %s", tp, p.Commit.Offset, FromStart)
		}
		offsets[tp] = p.Commit.Offset
	}
	return offsets, nil
}

// requireNewer fails if a topic that has replaced an input starts with records that the saved app may have processed.
func (r *Restore) requireNewer(saved *Topic, starts, ends map[record.TopicPartition]int64) error {
	var times []int64
	for _, p := range saved.Partitions {
		if p.Commit == nil {
			continue
		}
		if reached, _ := task.DecodeMetadata(p.Commit.Metadata); reached >= 0 {
			times = append(times, reached)
		}
	}
	if len(times) == 0 {
		return nil
	}
	newer, err := r.cluster.Admin.OffsetsAt(r.ctx, time.UnixMilli(slices.Min(times)), slices.Collect(maps.Keys(starts)))
	for tp, first := range newer {
		if first < 0 {
			first = ends[tp]
		}
		if first > starts[tp] {
			return fmt.Errorf("the input %s is another topic than the one that was read, and starts with records from before the savepoint, which may count twice: "+
				"pass --new-input %s if it is a copy with the same offsets, or --new-input %s to read it all", saved.Name, SameOffsets, FromStart)
		}
	}
	return err
}

// findExisting finds what the app has that the restore replaces.
func (r *Restore) findExisting() error {
	a, id := r.cluster.Admin, r.cluster.applicationID()
	found, err := a.Topics(r.ctx, manifest.Topic(id))
	var positions commit.Offsets
	if err == nil && len(found) > 0 {
		if r.before, err = r.record.Read(r.ctx); err == nil {
			positions, err = r.record.Positions(r.ctx)
		}
	}
	if err != nil {
		return err
	}
	commits, err := a.AllCommitted(r.ctx, id, true)
	if err != nil {
		return err
	}
	maps.Copy(commits, positions)
	r.held = slices.Collect(maps.Keys(commits))
	names := r.before.Clone().Topics
	for _, t := range r.Plan.Topics {
		if names[t.Name] = (manifest.Owned{}); !record.LegalTopic(t.Name) {
			return fmt.Errorf("%q is no legal name for a topic: choose a shorter application id", t.Name)
		}
	}
	if found, err = a.Topics(r.ctx, slices.Sorted(maps.Keys(names))...); err != nil {
		return err
	}
	// A sink's checkpoint goes with its topic. While that is the one that was saved, all that waited in
	// it at the cut is written exactly once if it is left alone.
	for _, t := range r.Plan.Topics {
		if now, exists := found[t.Name]; exists && t.Input != nil && t.Input.Role == graph.SinkLog && r.Savepoint.Topic(t.From).ID == hex.EncodeToString(now.ID[:]) {
			r.Kept = append(r.Kept, t.Name)
			delete(found, t.Name)
		}
	}
	r.Deleted = slices.Sorted(maps.Keys(found))
	r.Overwrites = len(r.Deleted)+len(r.held) > 0 && r.before.CheckWhole() == nil
	return nil
}
