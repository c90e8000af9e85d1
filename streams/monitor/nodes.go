package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

const (
	keptHotKeys = 5
	// hotKeyLife is how long a key stays hot with no newer sample of its partition.
	hotKeyLife = 30 * time.Second
)

// nodeView is one operator's figures: in a task, an instance or the whole app.
type nodeView struct {
	Taken     int64            `json:"taken"`
	Records   int64            `json:"records"`
	Rate      float64          `json:"rate"`
	Dropped   int64            `json:"dropped"`
	DroppedBy map[string]int64 `json:"droppedBy,omitempty"`
	Drops     []dropView       `json:"drops"`

	Watermark *int64  `json:"watermark"`
	HeldBy    *heldBy `json:"heldBy"`
	// Holding is what one of HoldingTasks says. If Awaiting, that gives results only if more records come.
	Holding      string `json:"holding"`
	HoldingTasks int64  `json:"holdingTasks"`
	Awaiting     bool   `json:"awaiting"`

	// Busy is the share of its tasks' time that it takes, on the instance where that is highest.
	Busy       float64      `json:"busy"`
	Bottleneck bool         `json:"bottleneck"`
	HotKeys    []hotKeyView `json:"hotKeys"`
}

type dropView struct {
	position
	Time   int64  `json:"time"`
	Reason string `json:"reason"`
}

// heldBy is what keeps a watermark where it is: a partition, or the results that another node holds.
type heldBy struct {
	Task      string `json:"task"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Node      *int   `json:"node,omitempty"`
}

type hotKeyView struct {
	Key       *string `json:"key,omitempty"`
	Share     float64 `json:"share"`
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
}

// nodes returns the instance's figures, by node.
func (m *Monitor) nodes(at *moment, unlocked bool) []nodeView {
	all, tasks := make([]nodeView, len(at.now.nodes)), make([]int64, len(at.now.nodes))
	for i := range at.Tasks {
		t := &at.Tasks[i]
		for _, op := range t.Operators {
			if op.Node >= 0 {
				all[op.Node].add(nodeInTask(t, op))
				tasks[op.Node]++
			}
		}
		for _, in := range t.Inputs {
			all[in.Node].add(nodeView{HotKeys: hotKeys(in, at.now.at, unlocked)})
		}
	}
	threads := m.view.Config.Streams().Int(config.NumStreamThreads)
	for id, now := range at.now.nodes {
		v, then := &all[id], at.earlier[0].nodes[id]
		v.Taken, v.Records, v.Dropped, v.Rate = now.Taken, now.Forwarded, dropped(now), at.rate(now.Forwarded-then.Forwarded)
		v.Busy = min(1, at.rate(now.Nanos-then.Nanos)/float64(time.Second)/float64(max(1, min(threads, tasks[id]))))
		for reason, n := range now.Dropped {
			v.countDrops(task.Reason(reason).String(), n)
		}
		for _, d := range at.Activity.Drops[id] {
			v.Drops = append(v.Drops, dropView{position{d.Topic, d.Partition, d.Offset}, d.At, d.Reason.String()})
		}
	}
	// The operator of a join takes its records through the nodes of its sides.
	for _, n := range m.view.Graph.Nodes {
		if v := &all[n.ID]; v.Taken == 0 && v.Holding != "" {
			for _, side := range n.Parents {
				v.Taken += all[side.ID].Records
			}
		}
	}
	return all
}

func nodeInTask(t *status.Task, op task.OpStatus) (v nodeView) {
	if v.Holding, v.Awaiting = cmp.Or(op.Holding, op.Awaiting), op.Holding == "" && op.Awaiting != ""; v.Holding != "" {
		v.HoldingTasks = 1
	}
	if w := op.Watermark; w.Time >= 0 {
		v.Watermark, v.HeldBy = &w.Time, &heldBy{Task: t.ID.String(), Topic: w.Partition.Topic, Partition: w.Partition.Partition}
		if w.Partition.Topic == "" {
			v.HeldBy.Node = &w.Node
		}
	}
	return v
}

func hotKeys(in task.InputStatus, now time.Time, unlocked bool) (all []hotKeyView) {
	for _, hot := range in.HotKeys {
		if now.Sub(time.UnixMilli(hot.At)) < hotKeyLife {
			v := hotKeyView{Share: hot.Share, Topic: in.Topic, Partition: in.Partition}
			if unlocked {
				v.Key = new(rawText([]byte(hot.Key), "").text)
			}
			all = append(all, v)
		}
	}
	return all
}

// add takes in the same operator's figures from elsewhere. It shares no slice or map with them.
func (v *nodeView) add(other nodeView) {
	v.Taken, v.Records, v.Dropped = v.Taken+other.Taken, v.Records+other.Records, v.Dropped+other.Dropped
	v.Rate, v.Busy = v.Rate+other.Rate, max(v.Busy, other.Busy)
	for reason, n := range other.DroppedBy {
		v.countDrops(reason, n)
	}
	if other.Watermark != nil && (v.Watermark == nil || *other.Watermark < *v.Watermark) {
		v.Watermark, v.HeldBy = other.Watermark, other.HeldBy
	}
	// Results that are certain count before those that may come.
	if other.Holding != "" && (v.Holding == "" || (v.Awaiting && !other.Awaiting)) {
		v.Holding, v.HoldingTasks, v.Awaiting = other.Holding, other.HoldingTasks, other.Awaiting
	} else if v.Awaiting == other.Awaiting {
		v.HoldingTasks += other.HoldingTasks
	}
	v.Drops = first(task.KeptDrops, append(v.Drops, other.Drops...), func(a, b dropView) int { return cmp.Compare(b.Time, a.Time) })
	v.HotKeys = first(keptHotKeys, append(v.HotKeys, other.HotKeys...), func(a, b hotKeyView) int { return cmp.Compare(b.Share, a.Share) })
}

func (v *nodeView) countDrops(reason string, n int64) {
	if n > 0 && v.DroppedBy == nil {
		v.DroppedBy = map[string]int64{reason: n}
	} else if n > 0 {
		v.DroppedBy[reason] += n
	}
}

// first sorts items, and returns n of them at most.
func first[T any](n int, items []T, compare func(a, b T) int) []T {
	slices.SortStableFunc(items, compare)
	return items[:min(n, len(items))]
}

// watermarkDelay is how many seconds the lowest watermark is behind the wall clock, or nil.
func watermarkDelay(nodes []nodeView, now time.Time) (delay *float64) {
	for _, n := range nodes {
		if n.Watermark == nil {
			continue
		}
		if behind := float64(max(0, now.UnixMilli()-*n.Watermark)) / 1000; delay == nil || behind > *delay {
			delay = &behind
		}
	}
	return delay
}
