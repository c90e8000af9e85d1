package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// finding is one answer to "why is nothing coming out?". Only a failure's quotes a record or an error, if unlocked.
type finding struct {
	// Level is "stop" if work is held up, "drop" if records are left out, "wait" if results will come
	// in due course, and "fine" if nothing is wrong.
	Level  string `json:"level"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// Node and Instance say where, if it concerns only one.
	Node     *int   `json:"node,omitempty"`
	Instance string `json:"instance,omitempty"`
}

func found(level, title, detail string) finding {
	return finding{Level: level, Title: title, Detail: detail}
}

const (
	stuckAfter = 2 * time.Second
	// overdueAfter is how long the disk may take before that is a finding.
	overdueAfter = 10 * time.Second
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

// diagnose lists what keeps the app's results from coming out, gravest first.
func diagnose(g *graph.Graph, v *appView, reports []report) (all []finding) {
	for _, r := range reports {
		for _, f := range slices.Concat(r.Findings, diagnoseSilence(&r.instanceView)) {
			// What several instances say, such as that a broker is away, is said once.
			if i := slices.IndexFunc(all, func(other finding) bool { return other.Title == f.Title }); i >= 0 {
				all[i].Instance = ""
				continue
			}
			if len(reports) > 1 {
				f.Instance = r.Name
			}
			all = append(all, f)
		}
	}
	stopped := slices.ContainsFunc(all, func(f finding) bool { return f.Level == "stop" })
	for _, n := range g.Nodes {
		for _, f := range diagnoseOperator(n, &v.Nodes[n.ID]) {
			f.Node = &n.ID
			all = append(all, f)
		}
	}
	if v.Phase == status.Running.String() && !stopped {
		all = append(all, diagnoseFlow(g, v, len(all) == 0)...)
	}
	order := []string{"stop", "drop", "wait", "fine"}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(slices.Index(order, a.Level), slices.Index(order, b.Level)) })
	return all
}

func diagnoseSilence(in *instanceView) []finding {
	if in.SilentSince == 0 {
		return nil
	}
	return []finding{found("stop", "Instance "+in.Name+" is silent", fmt.Sprintf(
		"It has neither answered nor committed since %s. If it has died, its tasks move after session.timeout.ms.", clock(in.SilentSince)))}
}

func clock(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

// diagnoseSelf lists what holds up this instance and its tasks.
func (m *Monitor) diagnoseSelf(at *moment, unlocked bool) (all []finding) {
	brokers, connected := m.brokers.view(at.now.at)
	for _, b := range brokers {
		if b.UnreachableSince != 0 {
			all = append(all, found("stop", "Broker "+b.Address+" cannot be reached", fmt.Sprintf("Since %s, %s.", clock(b.UnreachableSince), b.Cause)))
		}
	}
	// With every broker away, waits and recoveries are only the effects of that.
	if len(all) == 0 || connected {
		all = slices.Concat(all, diagnoseProgress(at.Status, at.now.at), diagnoseTasks(at.Status))
	}
	switch at.Phase {
	case status.Created:
		all = append(all, found("stop", "The app has not started", "Call its Run method."))
	case status.Stopping, status.Stopped:
		all = append(all, found("stop", "The app is "+at.Phase.String(), "It was told to stop, or has reached the end of a bounded run."))
	case status.Failed:
		all = slices.Insert(all, 0, found("stop", "The app has failed", "The cause: "+errorOf(*at.Failure, "", unlocked).Text))
	default:
	}
	if at.Paused {
		all = append(all, found("stop", "The app is paused", "Nothing is processed until Resume is called."))
	}
	if what, waited := m.stuck(); waited >= min(overdueAfter, m.stuckLimit()) {
		all = append(all, found("stop", "The instance is stuck", fmt.Sprintf(
			"It has waited %s too long for %s, and no broker is the cause. /healthz fails from %s.", waited.Round(time.Second), what, m.stuckLimit())))
	}
	return all
}

func diagnoseProgress(s status.Status, now time.Time) (all []finding) {
	switch s.Phase {
	case status.Rebalancing:
		all = append(all, found("wait", "Rebalancing", "The instance is waiting for the brokers or its group. After a crash, that takes up to session.timeout.ms."))
	case status.Restoring:
		var left int64
		for _, r := range restoring(s) {
			left += max(0, r.End-r.Position)
		}
		all = append(all, found("wait", "Restoring state", fmt.Sprintf("A task starts once its stores have caught up. Offsets left to read: %d.", left)))
	default:
	}
	if s.Recoveries > 0 && now.Sub(s.RecoveredAt) < recent {
		all = append(all, found("stop", "Went back to the last commit", fmt.Sprintf(
			"That was %s ago, and has happened %s in all. The recent errors say why.", now.Sub(s.RecoveredAt).Round(time.Second), plural(s.Recoveries, "time"))))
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
		all = append(all, found("stop", "A callback is slow or stuck", "Your code or a serde has been running in "+few(busy)+". That task cannot commit until it returns."))
	}
	if len(ahead) > 0 {
		all = append(all, found("wait", "Alignment holds back task "+few(ahead), why))
	}
	if len(behind) > 0 {
		all = append(all, found("wait", "Waiting for tasks upstream, in task "+few(behind), upstream))
	}
	if len(awaited) > 0 {
		all = append(all, found("wait", "Waiting for "+few(awaited),
			"Other inputs have records, but a task takes them in time order: it waits until this one is fetched, or has been empty for max.task.idle.ms."))
	}
	return all
}

func diagnoseOperator(n *graph.Node, v *nodeView) (all []finding) {
	taken := v.Taken - v.Dropped
	switch none := v.Records == 0 && taken > 0 && len(n.Children) > 0; {
	case v.Holding != "" && !v.Awaiting:
		detail := "One of them holds " + v.Holding + "."
		if strings.Contains(v.Holding, "until event time") { // and not until a call returns
			detail += " Only newer records, or streams.IdleTimeout, move event time."
		}
		all = append(all, found("wait", fmt.Sprintf("%s is holding results back in %s", n.Label(), plural(v.HoldingTasks, "task")), detail))
	case v.Holding != "" && none:
		all = append(all, found("wait", n.Label()+" is waiting for partners", "One of its tasks holds "+v.Holding+"."))
	case none:
		all = append(all, found("wait", fmt.Sprintf("%s has taken %s and passed none on", n.Label(), plural(taken, "record")),
			"A filter may match nothing, or a join find no row. A cached table passes its changes on at the next commit."))
	}
	for reason := range task.Reasons {
		if count := v.DroppedBy[reason.String()]; count > 0 {
			all = append(all, found("drop", fmt.Sprintf("%s has dropped %s: %s", n.Label(), plural(count, "record"), reason), dropAdvice[reason]))
		}
	}
	if v.Bottleneck {
		all = append(all, found("wait", n.Label()+" is the bottleneck", fmt.Sprintf("The app is behind, and this operator takes %.0f%% of its tasks' time.", 100*v.Busy)))
	}
	return all
}

// diagnoseFlow tells an idle app from one that is behind.
func diagnoseFlow(g *graph.Graph, v *appView, alone bool) []finding {
	var taken int64
	for _, n := range v.Nodes {
		taken += n.Records + n.Dropped
	}
	told := true
	for _, in := range v.Instances {
		told = told && in.Problem == ""
		if in.Self && len(g.Subs) > 0 && !slices.ContainsFunc(in.Tasks, func(t taskView) bool { return t.Role == string(status.RoleActive) }) {
			return []finding{found("wait", "This instance has no active task", "The others have them all: it is warming up, or there are more instances than partitions.")}
		}
	}
	switch {
	case told && taken == 0 && v.Lag == 0 && len(g.Subs) > 0:
		return []finding{found("wait", "No record has come in", "The inputs have nothing past the committed offsets. Check the producers, the topics' names and auto.offset.reset.")}
	case !alone:
		return nil
	case v.Lag > 0:
		return []finding{found("fine", "Nothing is held back", fmt.Sprintf("The app is working through a lag of %s.", plural(v.Lag, "record")))}
	}
	return []finding{found("fine", "Nothing is held back", "All input so far is processed. Cached tables, and transactions, show their results at each commit.")}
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
