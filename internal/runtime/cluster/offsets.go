package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/properties"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// Start is where a task resumes.
type Start struct {
	Commits commit.Offsets
	// Last has the task's last commits as they were found, before any was moved.
	Last   commit.Offsets
	Origin commit.Origin
	// Reset is set if the group does not yet have these commits, with their lineage.
	Reset bool
	// AtEnd is set if any offset was chosen by the time of day: by the policy latest or by_duration.
	AtEnd bool
	// Inherited has the routed partitions in which the task has yet to commit, with its last commit in their input.
	Inherited commit.Offsets
}

// Prober is what FindStart needs of the main consumer.
type Prober interface {
	Probe(ctx context.Context, at ...fetch.Subscription) ([]fetch.Delivery, error)
}

// FindStart reads a task's committed offsets, waiting out any transaction that holds some, and checks
// with a fetch that each is still in the log that it was read from. The task must not be running here.
func (c *Cluster) FindStart(ctx context.Context, consumer Prober, plan *graph.Plan, id assign.TaskID) (at Start, err error) {
	tps, inputs := plan.TaskPartitions(id.Sub, id.Partition), plan.TaskInputs(id.Sub, id.Partition)
	s, err := c.standingIn(ctx, tps)
	if err == nil {
		err = c.clearSuperseded(ctx, s)
	}
	if err != nil {
		return at, err
	}
	at.Last, at.Reset = s.commits, len(s.revived) > 0
	if at.Origin, err = c.origin(ctx, tps); err != nil {
		return at, err
	}
	starts, ends, err := c.Extent(ctx, tps)
	if err == nil {
		err = c.inherit(ctx, &at, plan, id, starts)
	}
	if err != nil {
		return at, err
	}
	at.Commits = commit.Offsets{}
	maps.Copy(at.Commits, at.Last)
	probes, resumed := make([]fetch.Subscription, len(tps)), make([]bool, len(tps))
	for i, tp := range tps {
		last, committed := at.Last[tp]
		if task.NewerMetadata(last.Metadata) {
			return at, newerCommit(tp)
		}
		switch stamp := commit.StampOf(last); {
		case !committed && c.cameLater(tp) && startsFromNow(c.resetPolicy(inputs[i])):
			at.move(tp, starts[tp])
		case !committed:
			err = c.startAnew(ctx, &at, inputs[i], tp, starts[tp], fmt.Sprintf("%s has no committed offset", tp))
		case stamp.Cluster != at.Origin.Cluster:
			resumed[i] = true
			at.move(tp, last.Offset) // Nothing shows which log its epoch is from.
		case stamp.Remade(tp.Topic, at.Origin.TopicIDs[tp.Topic]):
			c.noteMove(fmt.Sprintf("the topic of %s was deleted and created again", tp), starts[tp])
			at.move(tp, starts[tp])
		default:
			resumed[i] = true
		}
		if err != nil {
			return at, err
		}
		probes[i] = fetch.Subscription{TopicPartition: tp, TopicID: at.Origin.TopicIDs[tp.Topic], Offset: at.Commits[tp].Offset, Epoch: at.Commits[tp].Epoch}
	}
	answers, err := consumer.Probe(ctx, probes...)
	for i := 0; err == nil && i < len(tps); i++ {
		// An offset that has just been chosen fails only if a listing was stale, and so is tried again.
		if err = answers[i].Err; err == nil || !resumed[i] {
			continue
		}
		if start, end := starts[tps[i]], ends[tps[i]]; errors.Is(err, kerr.OffsetOutOfRange) && probes[i].Offset > max(start, end) {
			err = pastTheEnd(ctx, consumer, probes[i], start, max(start, end))
		} else {
			err = c.resumeElsewhere(ctx, &at, inputs[i], tps[i], start, err)
		}
	}
	return at, err
}

func newerCommit(tp record.TopicPartition) error {
	return fmt.Errorf("the commit of %s was written by a newer release, and without its metadata closed windows could open again: run that release, or start over with `freshet reset`", tp)
}

// move has the task begin at offset. The rest of the partition's commit, such as its time, stays.
func (s *Start) move(tp record.TopicPartition, offset int64) {
	s.Commits[tp], s.Reset = record.Commit{Offset: offset, Metadata: s.Commits[tp].Metadata}, true
}

func (c *Cluster) noteMove(fact string, offset int64) {
	c.Env.Logger.Error(fact, "resuming_at", offset)
	c.Note(fmt.Errorf("%s; resumed at %d", fact, offset))
}

func (c *Cluster) origin(ctx context.Context, tps []record.TopicPartition) (commit.Origin, error) {
	names, _ := conn.ByTopic(tps)
	topics, err := c.Admin.Topics(ctx, names...)
	o := commit.Origin{TopicIDs: map[string][16]byte{}}
	for _, name := range names {
		t, known := topics[name]
		if !known {
			return o, cmp.Or(err, failure.Transient(fmt.Errorf("the broker does not know the input %s", name)))
		}
		o.Cluster, o.TopicIDs[name] = lineage.ClusterID(t.Cluster), t.ID
	}
	return o, nil
}

// startAnew follows the source's reset policy, for a partition of which fact says why it has no offset.
func (c *Cluster) startAnew(ctx context.Context, at *Start, in graph.Input, tp record.TopicPartition, start int64, fact string) error {
	switch policy := c.resetPolicy(in); {
	case policy == "earliest" || in.Internal():
		at.move(tp, start)
	case startsFromNow(policy):
		offset, err := c.recentOffset(ctx, tp, policy)
		if err != nil {
			return err
		}
		at.move(tp, max(start, offset))
		at.AtEnd = true
	default:
		return fmt.Errorf("%s, and auto.offset.reset is %s: set one with `freshet reset --keep-state --input-topics %s --to WHERE`", fact, policy, tp.Topic)
	}
	return nil
}

// startsFromNow reports whether a reset policy gives another offset as time passes.
func startsFromNow(policy string) bool {
	_, timed := properties.ResetDuration(policy)
	return timed || policy == "latest"
}

// recentOffset returns where such a policy starts. The end is listed first, so that a record which
// comes between the two listings is not passed over.
func (c *Cluster) recentOffset(ctx context.Context, tp record.TopicPartition, policy string) (int64, error) {
	tps := []record.TopicPartition{tp}
	ends, err := c.readableEnds(ctx, tps)
	back, timed := properties.ResetDuration(policy)
	if err != nil || !timed {
		return ends[tp], err
	}
	first, err := c.Admin.OffsetsAt(ctx, time.Now().Add(-back), tps)
	if first[tp] < 0 {
		return ends[tp], err
	}
	return first[tp], err
}

// pastTheEnd returns the error for a refused commit that lies after the log's listed end. If the log lacks
// that end too, the listing was stale and retention has passed both: the refusal then has it listed again.
func pastTheEnd(ctx context.Context, consumer Prober, refused fetch.Subscription, start, end int64) error {
	answers, err := consumer.Probe(ctx, fetch.Subscription{TopicPartition: refused.TopicPartition, TopicID: refused.TopicID, Offset: end})
	if err != nil {
		return err
	}
	return cmp.Or(answers[0].Err, fmt.Errorf("the committed offset %d of %s is past the end of its log, which runs from %d to %d, and nothing shows which of those records were processed: "+
		"to go on from its end, run `freshet reset --keep-state`", refused.Offset, refused.TopicPartition, start, end))
}

// resumeElsewhere decides what follows a fetch that has refused a committed offset. start is the log's
// as listed before that.
func (c *Cluster) resumeElsewhere(ctx context.Context, at *Start, in graph.Input, tp record.TopicPartition, start int64, refusal error) error {
	last := at.Last[tp]
	if diverged, ok := errors.AsType[*fetch.DivergedError](refusal); ok {
		c.noteMove(fmt.Sprintf("%s was truncated to offset %d after it had been processed up to %d, as by an unclean leader election", tp, diverged.Offset, last.Offset), diverged.Offset)
		at.move(tp, diverged.Offset)
		return nil
	}
	switch {
	case !errors.Is(refusal, kerr.OffsetOutOfRange):
		return refusal
	case last.Offset >= start:
		return refusal // The listing was stale.
	}
	// If this instance was paused since it read the commit, another may have processed and purged those records.
	if now, err := c.LastCommits(ctx, []record.TopicPartition{tp}); err != nil {
		return err
	} else if now[tp].Offset > last.Offset {
		return failure.Transient(fmt.Errorf("another instance has committed in %s while this one was starting its task", tp))
	}
	configs, err := c.Admin.TopicConfigs(ctx, tp.Topic)
	if err != nil {
		return err
	}
	// A commit with no metadata is a tool's, which chose a start that retention has since passed.
	if lineage.Configs(configs[tp.Topic]).CompactOnly() || last.Metadata == "" && !c.hasResetPolicy(in) {
		at.move(tp, start)
		return nil
	}
	fact := fmt.Sprintf("the records of %s from offset %d to %d were deleted before they were processed", tp, last.Offset, start-1)
	if !c.hasResetPolicy(in) {
		return fmt.Errorf("%s: to go on without them, run `freshet reset --keep-state`; to do so always, set auto.offset.reset", fact)
	}
	if err = c.startAnew(ctx, at, in, tp, start, fact); err == nil {
		c.noteMove(fact, at.Commits[tp].Offset)
	}
	return err
}

func (c *Cluster) resetPolicy(in graph.Input) string {
	return cmp.Or(in.Node.Source.Reset, c.Config.MainConsumer().String(config.AutoOffsetReset))
}

// hasResetPolicy reports whether the user has said what to do about an offset that is gone.
func (c *Cluster) hasResetPolicy(in graph.Input) bool {
	return in.Node.Source.Reset != "" || c.Config.MainConsumer().IsSet(config.AutoOffsetReset)
}
