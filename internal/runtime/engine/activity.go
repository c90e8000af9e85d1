package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// Activity is the work done in a run. Unlike Totals it includes what is not yet committed, and
// counts again what is processed again. It only grows.
type Activity struct {
	// Nodes is indexed by node, and may be short of the last ones.
	Nodes []task.Counts
	// Consumed counts records by topic.
	Consumed map[string]int64
	// Latency has, for each task that took records in a commit, the age of its latest record when
	// that commit ended.
	Latency, CommitLatency Histogram
	GlobalRetries          int64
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

// tally adds up the snapshots of tasks that come and go. The board's lock guards it.
type tally struct {
	Activity
	seen map[*runner]*task.Status
	// committed has the records that each task had committed when its latency was last taken.
	committed map[*runner]int64
}

// catchUp adds what the runners have done since it last saw them.
func (t *tally) catchUp(runners map[assign.TaskID]*runner) {
	if t.seen == nil {
		t.seen, t.committed, t.Consumed = map[*runner]*task.Status{}, map[*runner]int64{}, map[string]int64{}
	}
	for _, r := range runners {
		if now, before := r.snapshot.Load(), t.seen[r]; now != before {
			t.add(now, 1)
			if t.seen[r] = now; before != nil {
				t.add(before, -1)
			}
		}
	}
}

func (t *tally) add(s *task.Status, sign int64) {
	for _, in := range s.Inputs {
		t.Consumed[in.Topic] += sign * in.Records
	}
	for _, op := range s.Operators {
		if op.Node < 0 {
			continue
		}
		for len(t.Nodes) <= op.Node {
			t.Nodes = append(t.Nodes, task.Counts{})
		}
		node := &t.Nodes[op.Node]
		node.Forwarded += sign * op.Forwarded
		for reason, n := range op.Dropped {
			node.Dropped[reason] += sign * n
		}
	}
}

// keepOnly forgets the runners that have closed.
func (t *tally) keepOnly(runners map[assign.TaskID]*runner) {
	maps.DeleteFunc(t.seen, func(r *runner, _ *task.Status) bool { return runners[r.id] != r })
	maps.DeleteFunc(t.committed, func(r *runner, _ int64) bool { return runners[r.id] != r })
}

// noteCommit measures a commit that has just ended. It runs on the committer's goroutine.
func (t *tally) noteCommit(took time.Duration, runners map[assign.TaskID]*runner) {
	t.catchUp(runners)
	t.CommitLatency.observe(took.Seconds())
	now := time.Now().UnixMilli()
	for _, r := range runners {
		records, latest := r.counted.Processed+r.counted.Repartitioned, t.seen[r].StreamTime
		if records > t.committed[r] && latest >= 0 {
			t.Latency.observe(float64(max(0, now-latest)) / 1000)
		}
		t.committed[r] = records
	}
}

// activity returns a copy of the tally, as of the tasks' latest snapshots.
func (b *board) activity() Activity {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tally.catchUp(b.view.runners)
	a := b.tally.Activity
	a.Nodes, a.Consumed = slices.Clone(a.Nodes), maps.Clone(a.Consumed)
	if b.view.globals != nil {
		a.GlobalRetries += b.view.globals.Retries()
	}
	return a
}
