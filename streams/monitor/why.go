package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// finding is one answer to "why is nothing coming out?". It never quotes a record or an error.
type finding struct {
	// Level is "stop" if work is held up, "drop" if records are left out, "wait" if results will come
	// in due course, and "fine" if nothing is wrong.
	Level  string `json:"level"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

const (
	stuckAfter = 2 * time.Second
	// recent is how long an error stays a finding.
	recent = time.Minute
)

var dropAdvice = [task.Reasons]string{
	task.NullKey:      "Their key is null, and this operator needs one.",
	task.NullValue:    "Their value is null. With serde.Nullable the operator would see them.",
	task.NegativeTime: "Their timestamp is negative.",
	task.Late:         "They came too late: their window or version had expired. A longer grace period would take them.",
	task.Duplicate:    "They repeat an earlier record.",
	task.Skipped:      "They failed, and the error policy is skip. See the recent errors.",
	task.DeadLettered: "They failed, and are in the dead letter topic. See the recent errors.",
	task.Unmatched:    "They found no row to join, or are in no custom window. A left join passes on records with no row.",
}

// diagnose lists what keeps results from coming out, gravest first.
func diagnose(g *graph.Graph, s status.Status, now time.Time) []finding {
	all := slices.Concat(diagnoseInstance(s, now), diagnoseTasks(s), diagnoseOperators(g, s))
	if s.Phase == status.Running && !s.Paused {
		all = append(all, diagnoseFlow(g, s, len(all) == 0)...)
	}
	order := []string{"stop", "drop", "wait", "fine"}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(slices.Index(order, a.Level), slices.Index(order, b.Level)) })
	return all
}

func diagnoseInstance(s status.Status, now time.Time) (all []finding) {
	switch s.Phase {
	case status.Created:
		all = append(all, finding{"stop", "The app has not started", "Call its Run method."})
	case status.Rebalancing:
		all = append(all, finding{"wait", "Rebalancing", "The instance is waiting for the brokers or its group. After a crash, that takes up to session.timeout.ms."})
	case status.Stopping, status.Stopped:
		all = append(all, finding{"stop", "The app is " + s.Phase.String(), "It was told to stop, or has reached the end of a bounded run."})
	case status.Failed:
		all = append(all, finding{"stop", "The app has failed", "The first of the recent errors is the cause."})
	case status.Restoring:
		var left int64
		for _, r := range restoring(s) {
			left += max(0, r.End-r.Position)
		}
		all = append(all, finding{"wait", "Restoring state", fmt.Sprintf("A task starts once its stores have caught up. Offsets left to read: %d.", left)})
	case status.Running:
	}
	if s.Paused {
		all = append(all, finding{"stop", "The app is paused", "Nothing is processed until Resume is called."})
	}
	if s.Recoveries > 0 && now.Sub(s.RecoveredAt) < recent {
		all = append(all, finding{"stop", "Went back to the last commit", fmt.Sprintf(
			"That was %s ago, and has happened %s in all. The recent errors say why.", now.Sub(s.RecoveredAt).Round(time.Second), plural(s.Recoveries, "time"))})
	}
	return all
}

func diagnoseTasks(s status.Status) (all []finding) {
	var awaited, busy, ahead, behind []string
	var why, upstream string
	for _, t := range s.Tasks {
		for _, in := range t.Inputs {
			if in.Awaited {
				awaited = append(awaited, fmt.Sprintf("%s partition %d", in.Topic, in.Partition))
			}
		}
		if t.HeldBack != "" {
			ahead, why = append(ahead, t.ID.String()), cmp.Or(why, fmt.Sprintf("Task %s: %s.", t.ID, t.HeldBack))
		}
		if t.Waiting != "" {
			behind, upstream = append(behind, t.ID.String()), cmp.Or(upstream, fmt.Sprintf("Task %s: %s.", t.ID, t.Waiting))
		}
		if t.Busy >= stuckAfter {
			busy = append(busy, fmt.Sprintf("task %s for %s", t.ID, t.Busy.Round(time.Second)))
		}
	}
	if len(busy) > 0 {
		all = append(all, finding{"stop", "A callback is slow or stuck", "Your code or a serde has been running in " + few(busy) + ". That task cannot commit until it returns."})
	}
	if len(ahead) > 0 {
		all = append(all, finding{"wait", "Alignment holds back task " + few(ahead), why})
	}
	if len(behind) > 0 {
		all = append(all, finding{"wait", "Waiting for tasks upstream, in task " + few(behind), upstream})
	}
	if len(awaited) > 0 {
		all = append(all, finding{"wait", "Waiting for " + few(awaited),
			"Other inputs have records, but a task takes them in time order: it waits until this one is fetched, or has been empty for max.task.idle.ms."})
	}
	return all
}

func diagnoseOperators(g *graph.Graph, s status.Status) (all []finding) {
	// Of an operator's tasks, the first that holds anything speaks for the rest.
	holding, tasks := map[int]string{}, map[int]int64{}
	for _, t := range s.Tasks {
		for _, op := range t.Operators {
			if op.Holding != "" {
				holding[op.Node] = cmp.Or(holding[op.Node], fmt.Sprintf("Task %s: %s.", t.ID, op.Holding))
				tasks[op.Node]++
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(holding)) {
		all = append(all, finding{"wait", fmt.Sprintf("%s is holding results back in %s", g.Nodes[id].Label(), plural(tasks[id], "task")),
			holding[id] + " Only newer records, or streams.IdleTimeout, move event time."})
	}
	for _, n := range g.Nodes {
		for reason, count := range countsOf(&s.Activity, n).Dropped {
			if count > 0 {
				all = append(all, finding{"drop", fmt.Sprintf("%s has dropped %s: %s", n.Label(), plural(count, "record"), task.Reason(reason)), dropAdvice[reason]})
			}
		}
		if held, taken := tasks[n.ID] > 0, swallowed(&s.Activity, n); taken > 0 && !held {
			all = append(all, finding{"wait", fmt.Sprintf("%s has taken %s and passed none on", n.Label(), plural(taken, "record")),
				"A filter may match nothing, or a join find no partner. A cached table passes its changes on at the next commit."})
		}
	}
	return all
}

// swallowed returns how many records a node is known to have taken, if it has passed on none.
func swallowed(a *status.Activity, n *graph.Node) (taken int64) {
	own := countsOf(a, n)
	if own.Forwarded > 0 || len(n.Children) == 0 {
		return 0
	}
	for _, parent := range n.Parents {
		// A parent counts all of its outputs together.
		if !slices.ContainsFunc(parent.Children, func(e graph.Edge) bool { return e.Port != 0 }) {
			taken += countsOf(a, parent).Forwarded
		}
	}
	return taken - dropped(own)
}

// diagnoseFlow tells an idle instance from one that is behind.
func diagnoseFlow(g *graph.Graph, s status.Status, alone bool) []finding {
	var active, lag, taken int64
	for _, t := range s.Tasks {
		if t.Role == status.RoleActive {
			active, lag = active+1, lag+max(0, lagOf(t))
		}
	}
	for _, n := range s.Activity.Consumed {
		taken += n
	}
	switch {
	case active == 0 && len(g.Subs) > 0:
		return []finding{{"wait", "This instance has no active task", "The others have them all: it is warming up, or there are more instances than partitions."}}
	case taken == 0 && lag == 0 && len(g.Subs) > 0:
		return []finding{{"wait", "No record has come in", "This instance's partitions have nothing past the committed offsets. Check the producers, the topics' names and auto.offset.reset."}}
	case !alone:
		return nil
	case lag > 0:
		return []finding{{"fine", "Nothing is held back", fmt.Sprintf("The instance is working through a lag of %s.", plural(lag, "record"))}}
	}
	return []finding{{"fine", "Nothing is held back", "All input so far is processed. Cached tables, and transactions, show their results at each commit."}}
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func few(items []string) string {
	const most = 3
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
