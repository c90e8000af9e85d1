package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/assign"
	"github.com/freshet-go/freshet/internal/await"
	"github.com/freshet-go/freshet/internal/graph"
	"github.com/freshet-go/freshet/internal/task"
)

// aligner keeps the source tasks, which are those with outside input, within a span of event time
// of one another. Its methods do nothing on nil.
//
// A task's frontier promises that all its earlier output is ahead, in every partition, of what is
// sent from now on. Here that is so once the output is with the one producer, and elsewhere once it
// is committed. The task with the lowest frontier is never held, so some task can always go on.
type aligner struct {
	s    *session
	span int64
	// stuck is signalled when only another instance can release the tasks here.
	stuck chan struct{}

	mu    sync.Mutex
	plan  *graph.Plan
	flow  *graph.Flow
	tasks map[assign.TaskID]*standing
	// first and second have the lowest frontiers, or are nil.
	first, second *standing
}

// standing is how far one source task has come.
type standing struct {
	id       assign.TaskID
	runner   *runner // nil unless it runs here
	frontier int64
	// next is the time of the record that it is kept from, if held.
	next int64
	held bool
	// stale is set if it has come further than frontier, but its output may still be in a cache.
	stale bool
}

func newAligner(s *session) *aligner {
	if s.AlignSpan <= 0 {
		return nil
	}
	return &aligner{s: s, span: s.AlignSpan.Milliseconds(), stuck: make(chan struct{}, 1)}
}

// setPlan lists the source tasks. One that is new holds up the rest until more is known.
func (a *aligner) setPlan(plan *graph.Plan) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.tasks
	a.plan, a.flow, a.tasks = plan, a.s.Graph.Flow(plan), map[assign.TaskID]*standing{}
	for sub, inputs := range plan.Inputs {
		for _, in := range inputs {
			for p := range plan.Partitions[in.Topic] {
				if id := (assign.TaskID{Sub: sub, Partition: p}); !a.flow.Own[in.Topic] {
					if a.tasks[id] = before[id]; before[id] == nil {
						a.tasks[id] = &standing{id: id, frontier: -1}
					}
				}
			}
		}
	}
	a.release()
}

// rank finds the two slowest tasks.
func (a *aligner) rank() {
	a.first, a.second = nil, nil
	for _, t := range a.tasks {
		if a.first == nil || t.frontier < a.first.frontier {
			a.first, a.second = t, a.first
		} else if a.second == nil || t.frontier < a.second.frontier {
			a.second = t
		}
	}
}

// ceiling returns the latest time that t may process, and the task that sets it, if any.
func (a *aligner) ceiling(t *standing) (int64, *standing) {
	slowest := a.first
	if slowest == t {
		slowest = a.second
	}
	switch {
	case slowest == nil || slowest.frontier > math.MaxInt64-a.span:
		return math.MaxInt64, nil
	case slowest.frontier < 0:
		return -1, slowest
	}
	return slowest.frontier + a.span, slowest
}

// release follows a change of frontiers. It wakes the tasks that may go on, and while any may not,
// those that have progress to report. It reports whether all that can move now is elsewhere.
func (a *aligner) release() (stuck bool) {
	a.rank()
	waiting, working := false, false
	for _, t := range a.tasks {
		if ceiling, _ := a.ceiling(t); t.held && t.next <= ceiling {
			t.held = false
			a.s.pool.wake(t.runner)
		}
		waiting = waiting || t.held
		working = working || (t.runner != nil && !t.held && t.frontier != task.NoInput)
	}
	for _, t := range a.tasks {
		if waiting && t.stale {
			t.stale = false
			a.s.pool.wake(t.runner)
		}
	}
	return waiting && !working
}

// frontierOf returns the lowest frontier of a task's outside inputs.
func frontierOf(t *task.Task, flow *graph.Flow) int64 {
	frontier := int64(task.NoInput)
	for _, in := range t.Inputs() {
		if !flow.Own[in.Topic] {
			frontier = min(frontier, in.Frontier())
		}
	}
	return frontier
}

// limit tells a task, before a step, how far it may go.
func (a *aligner) limit(r *runner) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tasks[r.id]
	if t == nil {
		return
	}
	if frontier := frontierOf(r.task, a.flow); t.runner == nil || frontier < t.frontier {
		t.runner, t.frontier = r, frontier
		a.release()
	}
	ceiling, _ := a.ceiling(t)
	for _, in := range r.task.Inputs() {
		if !a.flow.Own[in.Topic] {
			in.HoldAbove(ceiling)
		}
	}
}

// report notes, after a step, how far a task has come.
func (a *aligner) report(r *runner) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tasks[r.id]
	if t == nil || t.runner != r {
		return nil
	}
	frontier := frontierOf(r.task, a.flow)
	if frontier != task.NoInput {
		r.task.ShareFrontier(frontier)
	} else if a.atBound(r.task) {
		r.task.ShareBound(a.s.member.Identity().Generation)
	}
	next, held := r.task.Held()
	// Emptying the caches has a price, so it waits until some task needs the news.
	feeds := slices.ContainsFunc(a.flow.Feeders, func(feeders []int) bool { return slices.Contains(feeders, r.id.Sub) })
	if feeds && frontier > t.frontier {
		if t.held = false; !held && !a.anyHeld() {
			t.stale = true
			return nil
		}
		a.mu.Unlock()
		err := r.task.Flush()
		if a.mu.Lock(); err != nil {
			return err
		}
	}
	t.frontier, t.next, t.held, t.stale = frontier, next, held, false
	if a.release() && a.anyElsewhere() {
		await.Signal(a.stuck)
		if r.task.Changed() {
			r.task.RequestCommit() // The others may be waiting for it in turn.
		}
	}
	return nil
}

// atBound reports whether a task has had all the outside input that a bounded run gives it.
func (a *aligner) atBound(t *task.Task) bool {
	b := a.s.bounds
	return b != nil && !slices.ContainsFunc(t.Inputs(), func(in *task.Input) bool { return in.Position() < b.ends[in.TopicPartition] })
}

func (a *aligner) anyHeld() bool { return a.any(func(t *standing) bool { return t.held }) }

func (a *aligner) anyElsewhere() bool {
	return a.any(func(t *standing) bool { return t.runner == nil })
}

func (a *aligner) any(is func(*standing) bool) bool {
	for t := range maps.Values(a.tasks) {
		if is(t) {
			return true
		}
	}
	return false
}

// forget follows a task's last commit here. Its frontier stands until its commits say more.
func (a *aligner) forget(r *runner) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if t := a.tasks[r.id]; t != nil && t.runner == r {
		t.runner, t.held, t.stale = nil, false, false
	}
}

// explain says why a task is held back, or returns "".
func (a *aligner) explain(id assign.TaskID) string {
	if a == nil {
		return ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.why(a.tasks[id])
}

func (a *aligner) why(t *standing) string {
	if t == nil || !t.held {
		return ""
	}
	_, slowest := a.ceiling(t)
	if slowest == nil {
		return ""
	}
	text := func(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339Nano) }
	name := "task " + slowest.id.String()
	if slowest.runner == nil {
		name += " (not running here)"
	}
	if slowest.frontier < 0 {
		return name + " has yet to report its event time"
	}
	return fmt.Sprintf("its next record, at %s, is more than %s ahead of %s, which is at %s", text(t.next), a.s.AlignSpan, name, text(slowest.frontier))
}
