package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// EmptyState says which stores may start empty although their input has been processed before.
type EmptyState struct {
	Stores []string
	// AnyNew allows a store that the app has never had, unless another has gone at the same time.
	AnyNew bool
}

// MayStartEmpty reports whether the user has named a store as one that may lack its past.
func (c *Cluster) MayStartEmpty(store string) bool {
	return slices.Contains(c.EmptyState.Stores, store)
}

// checkContinuity makes sure that the topology goes on from all that the app has done, as the
// manifest, which may be nil, and the cluster show it. While tasks run, only a missing changelog is
// looked into: all else was checked before they began.
func (c *Cluster) checkContinuity(ctx context.Context, plan *graph.Plan, counts map[string]int32, m *manifest.Manifest, running bool) error {
	gaps, err := c.storesWithGaps(ctx, counts, m, running)
	if err != nil || running && len(gaps) == 0 {
		return err
	}
	commits, err := c.Admin.AllCommitted(ctx, c.ApplicationID, false)
	if err != nil {
		return failure.IfRetriable(err)
	}
	dropped, err := c.droppedPartitions(ctx, plan, m, commits)
	if err != nil {
		return err
	}
	s, err := c.fillIn(ctx, commits, slices.Concat(inputPartitions(plan), dropped))
	if err != nil {
		return err
	}
	var errs []error
	for _, gap := range gaps {
		errs = append(errs, gap.check(plan, s))
	}
	if err := errors.Join(errs...); err != nil || running {
		return err
	}
	if err := c.checkPositions(ctx, plan, counts, s); err != nil {
		return err
	}
	if err := c.checkReshaped(ctx, counts, m, s); err != nil {
		return err
	}
	return c.checkDrained(ctx, dropped, s)
}

// storeGap is a store that lacks whatever the app has processed, or some of it.
type storeGap struct {
	internalTopic
	fact, effect, remedy string
}

func (c *Cluster) storesWithGaps(ctx context.Context, counts map[string]int32, m *manifest.Manifest, running bool) (gaps []storeGap, err error) {
	last, owned := lastTopology(m), m.Clone().Topics
	var gone string
	for _, old := range last.Stores {
		if spec, _ := c.Graph.Store(old.Name); spec == nil && old.Global == "" {
			gone = old.Name
		}
	}
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		if t.store == nil || c.MayStartEmpty(t.store.Name) {
			continue
		}
		old, had := last.Store(t.store.Name)
		had = had && old.Global == "" && old.Changelog == ""
		_, hadEarlier := owned[t.name]
		gap := storeGap{t, "the changelog " + t.name + " is missing", "start empty", ""}
		switch missing := counts[t.name] == 0; {
		case missing && had:
			gaps = append(gaps, gap)
			continue
		case missing:
		case had || running || len(last.Sources) == 0:
			continue
		case hadEarlier:
			gaps = append(gaps, storeGap{t, "the changelog " + t.name + " has not been written since its store left the topology", "lack records", ""})
			continue
		default: // The topic was created in advance, or Java has filled it.
			_, filled, err := c.anyRecord(ctx, fromStart(partitionsOf(t.name, counts[t.name])))
			if err != nil {
				return nil, err
			} else if filled {
				continue
			}
			gap.fact = "the changelog " + t.name + " is new"
		}
		if c.EmptyState.AnyNew && gone == "" {
			continue
		}
		if gap.remedy = "if it was renamed, give it its old name; "; gone != "" {
			gap.remedy = fmt.Sprintf("if it was called %s, give it that name again; ", gone)
		}
		gaps = append(gaps, gap)
	}
	return gaps, nil
}

// check fails if the store's input has been processed. Commits by a reset have no time, and so do not count.
func (g storeGap) check(plan *graph.Plan, s standing) error {
	// What fed the store may be any source upstream, since a repartition topic can be new as well.
	for _, in := range slices.Concat(plan.Inputs...) {
		if !in.Node.Reaches(func(n *graph.Node) bool { return slices.Contains(n.Stores, g.store) }) {
			continue
		}
		for _, tp := range partitionsOf(in.Topic, plan.Partitions[in.Topic]) {
			if time, _ := task.DecodeMetadata(s.commits[tp].Metadata); time >= 0 {
				return fmt.Errorf("%s, though %s has been processed up to offset %d, so the store %s would silently %s: "+
					"%sto rebuild it, run `freshet reset`; if it may %[5]s, pass streams.AllowEmptyState(%[4]q)",
					g.fact, tp, s.commits[tp].Offset, g.store.Name, g.effect, g.remedy)
			}
		}
	}
	return nil
}

var repartitionName = regexp.MustCompile(`(?i)-(repartition|subscription-(registration|response)(-\d{10})?-topic)$`)

// droppedPartitions lists the repartition topics that the app read last time and this topology does
// not. Those of Java, or of a release that kept no record, show by the group's commits.
func (c *Cluster) droppedPartitions(ctx context.Context, plan *graph.Plan, m *manifest.Manifest, commits map[record.TopicPartition]record.Commit) (tps []record.TopicPartition, err error) {
	names, known := map[string]bool{}, m.Clone()
	for source := range lastTopology(m).Sources {
		if suffix, internal := strings.CutPrefix(source, upgrade.InternalPrefix); internal {
			names[c.ApplicationID+"-"+suffix] = true
		}
	}
	for tp := range commits {
		_, owned := known.Topics[tp.Topic]
		if _, input := known.Inputs[tp.Topic]; !owned && !input && strings.HasPrefix(tp.Topic, c.ApplicationID+"-") && repartitionName.MatchString(tp.Topic) {
			names[tp.Topic] = true
		}
	}
	maps.DeleteFunc(names, func(name string, _ bool) bool { return plan.Partitions[name] > 0 })
	topics, err := c.Admin.Topics(ctx, slices.Sorted(maps.Keys(names))...)
	for name, t := range topics {
		tps = append(tps, partitionsOf(name, t.Partitions)...)
	}
	return tps, failure.IfRetriable(err)
}

// checkDrained fails if records wait in partitions that no task will read.
func (c *Cluster) checkDrained(ctx context.Context, dropped []record.TopicPartition, s standing) error {
	from := map[record.TopicPartition]int64{}
	for _, tp := range dropped {
		from[tp] = s.commits[tp].Offset
	}
	at, found, err := c.anyRecord(ctx, from)
	if !found {
		return err
	}
	return fmt.Errorf("records wait in the repartition topic %s (partition %d, from offset %d), which this topology does not read, so they would be lost: "+
		"run the earlier topology until it has caught up, as RunToEnd does; or to discard them, delete that topic", at.Topic, at.Partition, at.Offset)
}

func fromStart(tps []record.TopicPartition) map[record.TopicPartition]int64 {
	from := map[record.TopicPartition]int64{}
	for _, tp := range tps {
		from[tp] = 0
	}
	return from
}

// The leader reads at most scans partitions at once, with scanBytes for all.
const scans, scanBytes = 32, 1 << 20

// anyRecord looks in some partitions for a committed record at or after an offset. It has to fetch,
// since markers and aborted records have offsets too.
func (c *Cluster) anyRecord(ctx context.Context, from map[record.TopicPartition]int64) (at record.Position, found bool, err error) {
	if len(from) == 0 {
		return at, false, nil
	}
	starts, ends, err := c.Extent(ctx, slices.Collect(maps.Keys(from)))
	if err != nil {
		return at, false, err
	}
	consumer, err := fetch.New(c.Config.RestoreConsumer(), c.Env, c.opened().clientID, scanBytes)
	if err != nil {
		return at, false, err
	}
	defer consumer.Close()
	var first atomic.Pointer[record.Position]
	var group errgroup.Group
	group.SetLimit(scans)
	for tp, offset := range from {
		group.Go(func() error {
			if first.Load() != nil {
				return nil
			}
			err := consumer.Scan(ctx, tp, max(offset, starts[tp]), ends[tp], func(r *record.Record) bool {
				first.CompareAndSwap(nil, &record.Position{TopicPartition: tp, Offset: r.Offset})
				return false
			})
			if offset > ends[tp] && errors.Is(err, kerr.OffsetOutOfRange) {
				return nil
			}
			return err
		})
	}
	if err = group.Wait(); first.Load() != nil {
		return *first.Load(), true, nil
	}
	return at, false, failure.IfRetriable(err)
}
