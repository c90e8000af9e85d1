package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/progress"
)

// sharedProgress is a session's progress.Tracker, as its workers, its committer and its prober
// share it.
type sharedProgress struct {
	options progress.Options
	began   time.Time
	// wake gives a task a step. It must not block.
	wake func(*runner)
	// urgent is signalled when a probe could let a task go on, and news when there is a reason for one.
	urgent, news chan struct{}

	mu      sync.Mutex
	tracker *progress.Tracker // nil until there is a plan
	plan    *graph.Plan
	local   map[assign.TaskID]*localTask
	// commits has the last of each partition that a local task reads.
	commits map[record.TopicPartition]record.Commit
}

// localTask is a task that runs here, as of its last step.
type localTask struct {
	runner *runner
	advice *task.Advice // for its next step
	// next is the time of the record that alignment keeps it from, if held.
	next                 int64
	held, wants, blocked bool
}

func newSharedProgress(o progress.Options, wake func(*runner)) *sharedProgress {
	return &sharedProgress{
		options: o, began: time.Now(), wake: wake, urgent: make(chan struct{}, 1), news: make(chan struct{}, 1),
		local: map[assign.TaskID]*localTask{}, commits: map[record.TopicPartition]record.Commit{},
	}
}

func (p *sharedProgress) now() int64 { return time.Since(p.began).Milliseconds() }

func (p *sharedProgress) setPlan(plan *graph.Plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.plan == nil || !maps.Equal(p.plan.Partitions, plan.Partitions) {
		p.plan, p.tracker = plan, progress.New(plan, p.options)
		for _, t := range p.local {
			p.wake(t.runner) // It must report its frontier again.
		}
	}
	await.Signal(p.urgent)
}

func (p *sharedProgress) add(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.local[r.id] = &localTask{runner: r}
	maps.Copy(p.commits, r.start.commits)
}

// remove follows a task's last commit here.
func (p *sharedProgress) remove(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.local, r.id)
	for _, tp := range r.inputs {
		delete(p.commits, tp)
	}
	p.tracker.Left(r.id)
}

func (p *sharedProgress) committed(commits map[record.TopicPartition]record.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.commits, commits)
	await.Signal(p.news)
}

// beforeStep tells a task what is known, and how far it may go.
func (p *sharedProgress) beforeStep(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.local[r.id]; t.advice != nil {
		t.advice.Now = p.now()
		r.task.Advise(*t.advice)
		t.advice = nil
	}
	if p.tracker.Aligns(r.id) {
		p.tracker.Moved(r.id, r.task.ShareFrontier())
		ceiling, _ := p.tracker.Ceiling(r.id)
		r.task.HoldAbove(ceiling, p.options.Alignment.Slack)
	}
}

// afterStep notes how far a task has come, and what it waits for.
func (p *sharedProgress) afterStep(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, wanted := p.local[r.id], p.local[r.id].wants
	if t.wants, t.blocked = r.task.WantsAdvice(); t.blocked {
		await.Signal(p.urgent)
	} else if t.wants && !wanted {
		await.Signal(p.news)
	}
	if !p.tracker.Aligns(r.id) {
		return
	}
	p.tracker.Moved(r.id, r.task.ShareFrontier())
	t.next, t.held = r.task.Held()
	if _, remote := p.tracker.Ceiling(r.id); t.held && remote {
		if await.Signal(p.urgent); r.task.Changed() {
			r.task.RequestCommit() // The other instance may be waiting for this one in turn.
		}
	}
	p.releaseHeld()
}

// releaseHeld wakes the tasks that alignment now lets go on.
func (p *sharedProgress) releaseHeld() {
	for id, t := range p.local {
		if !t.held {
			continue
		}
		if ceiling, _ := p.tracker.Ceiling(id); t.next <= ceiling {
			t.held = false
			p.wake(t.runner)
		}
	}
}

// whyHeld says why alignment holds a task back, or returns "".
func (p *sharedProgress) whyHeld(id assign.TaskID) string {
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
func (p *sharedProgress) advise() (d demand) {
	for id, t := range p.local {
		if advice, ok := p.tracker.Advice(id); ok {
			t.advice = &advice
			p.wake(t.runner)
		}
		d.wanted, d.blocked = d.wanted || t.wants || t.held, d.blocked || t.blocked || t.held
		d.commit = d.commit || (t.blocked && p.tracker.InTransit(id.Sub))
	}
	p.releaseHeld()
	return d
}
