package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Counters add up over a run.
type Counters struct {
	Totals
	Commits, Rebalances, Recoveries int64
	CommitTime                      time.Duration
	// RecoveredAt is when the last recovery began.
	RecoveredAt time.Time
	// RebalancedAt is when the last rebalance ended, and RebalanceReason why there was one.
	RebalancedAt    time.Time
	RebalanceReason string
}

// Totals count committed work only, so going back to a commit counts nothing twice.
type Totals struct {
	// Processed counts the records of input topics, and Repartitioned those of internal ones.
	Processed, Repartitioned, Produced int64
	Dropped                            map[string]int64
}

// Work is one task's part in a commit: its totals at this seal and at the one before.
type Work struct {
	Now, Before Totals
	StreamTime  int64
}

func (t *Totals) add(w Work) {
	t.Processed += w.Now.Processed - w.Before.Processed
	t.Repartitioned += w.Now.Repartitioned - w.Before.Repartitioned
	t.Produced += w.Now.Produced - w.Before.Produced
	for reason, n := range w.Now.Dropped {
		if t.Dropped == nil {
			t.Dropped = map[string]int64{}
		}
		t.Dropped[reason] += n - w.Before.Dropped[reason]
	}
}

func (t Totals) taken() int64 { return t.Processed + t.Repartitioned }

// Activity is the work done in a run. Unlike Totals it includes what is not yet committed, and
// counts again what is processed again. It only grows.
type Activity struct {
	// Nodes is indexed by node, and may be short of the last ones.
	Nodes []task.Counts
	// Drops has each node's latest late and bad records, newest first.
	Drops map[int][]task.DroppedRecord
	// Consumed counts records by topic.
	Consumed map[string]int64
	// Latency has, for each task that took records in a commit, the age of its latest record when
	// that commit ended.
	Latency, CommitLatency Histogram
	GlobalRetries          int64
}

func (a Activity) clone() Activity {
	a.Nodes, a.Consumed, a.Drops = slices.Clone(a.Nodes), maps.Clone(a.Consumed), maps.Clone(a.Drops)
	return a
}

func (a *Activity) add(s task.Status) {
	if a.Consumed == nil {
		a.Consumed, a.Drops = map[string]int64{}, map[int][]task.DroppedRecord{}
	}
	for _, in := range s.Inputs {
		a.Consumed[in.Topic] += in.Records
	}
	for _, op := range s.Operators {
		if op.Node < 0 {
			continue
		}
		for len(a.Nodes) <= op.Node {
			a.Nodes = append(a.Nodes, task.Counts{})
		}
		if a.Nodes[op.Node].Add(op.Counts); len(op.Drops) > 0 {
			drops := slices.Concat(a.Drops[op.Node], op.Drops)
			slices.SortFunc(drops, func(a, b task.DroppedRecord) int {
				return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(b.Offset, a.Offset))
			})
			a.Drops[op.Node] = drops[:min(len(drops), task.KeptDrops)]
		}
	}
}

// Bounds are the upper limits of a Histogram's buckets, in seconds.
var Bounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600}

// Histogram is a distribution of durations.
type Histogram struct {
	Count   uint64
	Seconds float64
	// AtMost counts the observations at or below each of Bounds.
	AtMost [len(Bounds)]uint64
}

func (h *Histogram) observe(seconds float64) {
	h.Count++
	h.Seconds += seconds
	for i, bound := range Bounds {
		if seconds <= bound {
			h.AtMost[i]++
		}
	}
}
