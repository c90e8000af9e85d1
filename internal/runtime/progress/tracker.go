package progress

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// Options shape a tracker. Times are in milliseconds.
type Options struct {
	// Quiet is how long a partition's end must stay where it is for the partition to be quiet.
	// Producers write their partitions in turns, so an instant with nothing to read shows nothing.
	Quiet int64
	// Spacing is the least time between the probes that are remembered.
	Spacing int64
	// Transit is the longest that a record takes through one task without that being lag.
	Transit int64
	// Bounded is set for a run that ends. It probes every input, and time moves by records alone.
	Bounded   bool
	Alignment Alignment
}

// Probe is one look at the cluster.
type Probe struct {
	// At is when it began, on any clock that does not go back.
	At int64
	// Generation is the group's.
	Generation int32
	// Commits must have been read before Ends, which are high watermarks.
	Commits map[record.TopicPartition]record.Commit
	Ends    map[record.TopicPartition]int64
	// Before has the ends of the probe before. It is nil if Ends were all read at one instant, which
	// those of several brokers never are.
	Before map[record.TopicPartition]int64
	// Unanswered are the partitions whose ends could not be read, and which are absent from Ends.
	Unanswered []record.TopicPartition
}

// endless returns the partitions whose ends are unknown. An end before the commit is that of another
// log, as when the topic was made again, and its reader has yet to find that out.
func (p *Probe) endless() map[record.TopicPartition]bool {
	unknown := map[record.TopicPartition]bool{}
	for _, tp := range p.Unanswered {
		unknown[tp] = true
	}
	for tp, end := range p.Ends {
		if end < p.Commits[tp].Offset {
			unknown[tp] = true
		}
	}
	return unknown
}

// Tracker follows the progress of all of a plan's tasks, wherever they run.
type Tracker struct {
	Options
	plan *graph.Plan
	flow *graph.Flow
	// tasks are those whose inputs are probed.
	tasks []assign.TaskID

	// These are as of the last probe.
	now     *sample
	reports map[assign.TaskID]report
	peers   map[int]int64 // by group

	history  history
	drained  map[passage]*task.Moment
	spells   []int64 // by sub-topology
	closing  int     // the number of stages to close
	sources  []*source
	sourceOf map[assign.TaskID]*source
}

// New returns a tracker that knows nothing yet.
func New(plan *graph.Plan, o Options) *Tracker {
	t := &Tracker{Options: o, plan: plan, flow: plan.Flow, spells: make([]int64, len(plan.Tasks))}
	t.drained, t.sourceOf = map[passage]*task.Moment{}, map[assign.TaskID]*source{}
	t.findSources()
	probed := make([]bool, len(plan.Tasks))
	for _, c := range t.flow.Channels {
		probed[c.Sub] = probed[c.Sub] || o.Bounded || t.flow.Subs[c.Sub].Advised || c.Chained || c.Aligned(o.Alignment.All)
		for _, from := range c.From {
			probed[from.Sub] = true
		}
	}
	for sub, count := range plan.Tasks {
		for p := int32(0); probed[sub] && p < count; p++ {
			t.tasks = append(t.tasks, assign.TaskID{Sub: sub, Partition: p})
		}
	}
	return t
}

// Partitions returns those that a probe must cover. With none, there is no need for probes.
func (t *Tracker) Partitions() (tps []record.TopicPartition) {
	for _, id := range t.tasks {
		tps = append(tps, t.plan.TaskPartitions(id.Sub, id.Partition)...)
	}
	return tps
}

// Observe takes a probe, which it keeps.
func (t *Tracker) Observe(p Probe) {
	t.now = &sample{Moment: &task.Moment{At: p.At, Ends: p.Ends, Before: p.Before}, horizon: -1, fronts: map[string]task.Mark{}}
	t.now.unanswered = p.endless()
	if p.Before == nil {
		t.now.Before = p.Ends
	}
	t.readReports(p)
	if before := t.latest(func(s *sample) bool { return t.Bounded || s.At <= p.At-t.Quiet }); before != nil {
		t.now.QuietEnds, t.now.quietHorizon = before.Ends, before.horizon
	}
	for _, c := range t.flow.Channels {
		if c.Marked() {
			t.now.fronts[c.Topic] = t.front(c)
		}
	}
	t.noteLag()
	t.followSources()
	t.history.add(t.now, t.Spacing)
}

// noteLag ends the quiet spell of each sub-topology whose feeders lag. Input that takes longer than
// a few commits to arrive is lag, and its time is not quiet.
func (t *Tracker) noteLag() {
	limit := int64(t.flow.Stages()-1) * t.Transit
	for _, c := range t.flow.Channels {
		if drained := t.now.fronts[c.Topic].Drained; c.Marked() && (drained == nil || t.now.At-drained.At > limit) {
			t.spells[c.Sub]++
		}
	}
}

// Interrupt says that the time since the last probe was not quiet, as in a pause or an outage.
func (t *Tracker) Interrupt() {
	for sub := range t.spells {
		t.spells[sub]++
	}
}

// Advice returns what the last probe says to a task, unless the task has no use for it. The caller
// sets its Now.
func (t *Tracker) Advice(id assign.TaskID) (task.Advice, bool) {
	sub := t.flow.Subs[id.Sub]
	if t.now == nil || (!sub.Advised && t.closing == 0) {
		return task.Advice{}, false
	}
	a := task.Advice{Marks: map[record.TopicPartition]task.Mark{}, Spell: t.spells[id.Sub], Peers: t.peers[sub.Group], Close: t.closing, Timeless: t.Bounded}
	for _, tp := range t.plan.TaskPartitions(id.Sub, id.Partition) {
		a.Marks[tp] = t.now.mark(tp)
	}
	return a, true
}

// InTransit reports whether a sub-topology's lookups may be waiting for a commit upstream.
func (t *Tracker) InTransit(sub int) bool {
	return t.now != nil && slices.ContainsFunc(t.flow.Subs[sub].Channels, func(c *graph.Channel) bool {
		return c.Marked() && t.now.fronts[c.Topic].Drained != t.now.Moment
	})
}
