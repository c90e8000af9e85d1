package progress

import (
	"maps"
	"slices"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// Runner is an active task, as the poller sees it. Neither method may block.
type Runner interface {
	// Ring gives it a step.
	Ring()
	// Waiting says for which partition it waits, or is empty.
	Waiting() string
}

// localTask is a task that runs here, as of its last step.
type localTask struct {
	runner Runner
	inputs []record.TopicPartition
	advice *task.Advice // for its next step
	// next is the time of the record that alignment keeps it from, if held.
	next                 int64
	held, wants, blocked bool
}

// SetPlan says which tasks the app has. It comes before any is added.
func (p *Poller) SetPlan(plan *graph.Plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.plan == nil || !maps.Equal(p.plan.Partitions, plan.Partitions) || !slices.Equal(p.plan.Tasks, plan.Tasks) {
		p.plan, p.tracker = plan, New(plan, p.options.tracking())
		for _, t := range p.local {
			t.runner.Ring() // It must report its frontier again.
		}
	}
	await.Signal(p.urgent)
}

// Add says that a task runs here, from the given commits.
func (p *Poller) Add(id assign.TaskID, r Runner, start map[record.TopicPartition]record.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.local[id] = &localTask{runner: r, inputs: slices.Collect(maps.Keys(start))}
	maps.Copy(p.commits, start)
}

// Remove follows a task's last commit here.
func (p *Poller) Remove(id assign.TaskID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tp := range p.local[id].inputs {
		delete(p.commits, tp)
	}
	delete(p.local, id)
	p.tracker.Left(id)
}

// Committed takes the offsets of a local commit.
func (p *Poller) Committed(commits map[record.TopicPartition]record.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.commits, commits)
	p.Prompt()
}

// BeforeStep tells a task what is known, and how far it may go.
func (p *Poller) BeforeStep(id assign.TaskID, t *task.Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.local[id]; l.advice != nil {
		l.advice.Now = p.now()
		t.Advise(*l.advice)
		l.advice = nil
	}
	if p.tracker.Aligns(id) {
		p.tracker.Moved(id, t.ShareFrontier())
		ceiling, _ := p.tracker.Ceiling(id)
		t.HoldAbove(ceiling, p.tracker.Alignment.Slack)
	}
}

// AfterStep notes how far a task has come, and what it waits for.
func (p *Poller) AfterStep(id assign.TaskID, t *task.Task) {
	if p.options.Bounds != nil {
		t.ShareBound(p.options.Instance.Generation())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l, wanted := p.local[id], p.local[id].wants
	if l.wants, l.blocked = t.WantsAdvice(); l.blocked {
		await.Signal(p.urgent)
	} else if l.wants && !wanted {
		p.Prompt()
	}
	if !p.tracker.Aligns(id) {
		return
	}
	p.tracker.Moved(id, t.ShareFrontier())
	l.next, l.held = t.Held()
	if _, remote := p.tracker.Ceiling(id); l.held && remote {
		if await.Signal(p.urgent); t.Changed() {
			t.RequestCommit() // The other instance may be waiting for this one in turn.
		}
	}
	p.releaseHeld()
}

// releaseHeld wakes the tasks that alignment now lets go on.
func (p *Poller) releaseHeld() {
	for id, t := range p.local {
		if !t.held {
			continue
		}
		if ceiling, _ := p.tracker.Ceiling(id); t.next <= ceiling {
			t.held = false
			t.runner.Ring()
		}
	}
}

// WhyHeld says why alignment holds a task back, or returns "".
func (p *Poller) WhyHeld(id assign.TaskID) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.local[id]; t != nil && t.held {
		return p.tracker.WhyHeld(id, t.next)
	}
	return ""
}

// demand is how much the local tasks need the next probe.
type demand struct {
	// wanted is set if any waits for news, and blocked if that keeps it from its input.
	wanted, blocked bool
	// commit is set if a lookup may be waiting for a commit.
	commit bool
}

// advise hands the tasks what the last probe says. The caller holds mu.
func (p *Poller) advise() (d demand) {
	for id, t := range p.local {
		if advice, ok := p.tracker.Advice(id); ok {
			t.advice = &advice
			t.runner.Ring()
		}
		d.wanted, d.blocked = d.wanted || t.wants || t.held, d.blocked || t.blocked || t.held
		d.commit = d.commit || (t.blocked && p.tracker.InTransit(id.Sub))
	}
	p.releaseHeld()
	return d
}

// explain logs what the tasks wait for.
func (p *Poller) explain(blocked bool) {
	p.mu.Lock()
	local := maps.Clone(p.local)
	p.mu.Unlock()
	for id, t := range local {
		if why := p.WhyHeld(id); why != "" {
			p.options.Logger.Info("alignment holds a task back", "task", id.String(), "why", why)
		} else if why := t.runner.Waiting(); blocked && why != "" {
			p.options.Logger.Info("a task waits for others", "task", id.String(), "why", why)
		}
	}
}
