package progress

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

const (
	// quickProbe is the time between probes while a task is blocked and the app moves.
	quickProbe = 3 * time.Millisecond
	// slowProbe is that while nothing waits.
	slowProbe = time.Second
	// earlyCommit is the least time between the commits that lookups ask for.
	earlyCommit = 50 * time.Millisecond
	// explainAfter is how long a task may be blocked, with nothing moving, before the log says why.
	explainAfter = 10 * time.Second
)

// Poller owns a [Tracker]. It asks the brokers how far the app has come, and tells the tasks that
// run here. It is safe for concurrent use.
type Poller struct {
	options Polling
	began   time.Time
	// urgent is signalled when a probe could let a task go on, and news when there is a reason for one.
	urgent, news chan struct{}

	// These belong to Run. moved is when a probe last differed from the one before.
	last                                  Probe
	moved, hurried, explained, endAwaited time.Time
	ended                                 bool

	mu      sync.Mutex
	tracker *Tracker // nil until there is a plan
	plan    *graph.Plan
	local   map[assign.TaskID]*localTask
	// commits has the last of each partition that a local task reads.
	commits map[record.TopicPartition]record.Commit
}

// NewPoller returns a poller that knows of no task yet.
func NewPoller(o Polling) *Poller {
	now := time.Now()
	return &Poller{
		options: o, began: now, moved: now, endAwaited: now, urgent: make(chan struct{}, 1), news: make(chan struct{}, 1),
		local: map[assign.TaskID]*localTask{}, commits: map[record.TopicPartition]record.Commit{},
		last: Probe{Ends: map[record.TopicPartition]int64{}},
	}
}

// Prompt says that there is a reason for a probe. It does not block.
func (p *Poller) Prompt() { await.Signal(p.news) }

func (p *Poller) now() int64 { return time.Since(p.began).Milliseconds() }

// Run probes until ctx ends, or a probe fails for good. It returns nil at the end of a bounded run.
func (p *Poller) Run(ctx context.Context) error {
	for wait := quickProbe; ; {
		select {
		case <-ctx.Done():
		case <-p.urgent:
		case <-p.news:
		case <-time.After(wait):
		}
		began := time.Now()
		d, err := p.probe(ctx)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case failure.Permanent(err):
			return err
		case err != nil:
			p.options.Logger.Warn("event time stands still until the brokers say where the inputs end", "error", err)
		case p.ended:
			return nil
		}
		wait = p.act(d)
		// However urgent, probes grow rarer while they show nothing new, or if they are costly.
		await.Sleep(ctx, min(max(time.Since(p.moved)/8, time.Since(began), quickProbe), 50*time.Millisecond))
	}
}

// act does what the tasks' demand calls for, and returns the time to the next probe.
func (p *Poller) act(d demand) (wait time.Duration) {
	still := time.Since(p.moved)
	if d.commit && time.Since(p.hurried) > earlyCommit {
		p.hurried = time.Now()
		p.options.Instance.RequestCommit()
	}
	if still > explainAfter && time.Since(p.explained) > explainAfter {
		p.explained = time.Now()
		p.explain(d.blocked)
	}
	interval := max(p.options.CommitInterval, 20*time.Millisecond)
	switch wait = p.options.interval(); {
	case d.blocked:
		return min(wait, max(still/4, quickProbe), 100*time.Millisecond)
	case d.wanted:
		return min(wait, max(min(still/8, interval/2), min(interval/4, 250*time.Millisecond)))
	}
	return wait
}

// probe asks the brokers once, and tells the tasks what that shows.
func (p *Poller) probe(ctx context.Context) (d demand, err error) {
	o := &p.options
	p.mu.Lock()
	tracker, probe := p.tracker, Probe{At: p.now(), Commits: maps.Clone(p.commits), Before: p.last.Ends}
	p.mu.Unlock()
	if tracker == nil {
		return d, nil
	}
	tps := tracker.Partitions()
	if tps == nil && o.Bounds == nil {
		return d, nil
	}
	probe.Generation = o.Instance.Generation()
	if err := p.ask(ctx, &probe, tps); err != nil {
		return d, err
	}
	interrupted := probe.At-p.last.At > (o.interval()+o.grace()).Milliseconds() || o.Instance.Paused()
	if !maps.Equal(probe.Ends, p.last.Ends) || !maps.Equal(probe.Commits, p.last.Commits) {
		p.moved = time.Now()
	}
	rejoined := probe.Generation != p.last.Generation
	p.last = probe
	settled := o.Bounds != nil && o.Instance.Settled()
	if settled {
		o.Instance.RequestCommit() // Waiting for the interval would gain nothing.
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if tracker != p.tracker {
		return d, nil
	}
	if interrupted {
		tracker.Interrupt()
	}
	if tracker.Observe(probe); settled {
		err = p.checkEnd()
	}
	if rejoined && o.Bounds != nil {
		for _, t := range p.local {
			t.runner.Ring() // If it is at the run's end, it must say so again.
		}
	}
	return p.advise(), err
}

// ask completes a probe that has the local tasks' commits. The ends come last.
func (p *Poller) ask(ctx context.Context, probe *Probe, tps []record.TopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	elsewhere := slices.DeleteFunc(slices.Clone(tps), func(tp record.TopicPartition) bool { _, local := probe.Commits[tp]; return local })
	commits, err := p.options.Brokers.Committed(ctx, false, elsewhere)
	if err == nil {
		maps.Copy(probe.Commits, commits)
		probe.Ends, err = p.options.Brokers.AvailableEnds(ctx, tps)
	}
	if err == nil && len(probe.Ends) < len(tps) {
		probe.Unanswered = slices.DeleteFunc(slices.Clone(tps), func(tp record.TopicPartition) bool { _, listed := probe.Ends[tp]; return listed })
		if !slices.Equal(probe.Unanswered, p.last.Unanswered) {
			p.options.Logger.Warn("event time stands still downstream of the inputs that have no leader", "partitions", probe.Unanswered)
		}
	}
	return err
}

// checkEnd finds out from the last probe whether a bounded run is over. The caller holds mu.
func (p *Poller) checkEnd() error {
	if p.options.Migrating != nil && p.options.Migrating() {
		return nil
	}
	awaited, err := p.options.Bounds.awaited(p.tracker, p.last.Commits)
	if p.ended = awaited == nil; !p.ended && time.Since(p.endAwaited) > explainAfter {
		p.endAwaited = time.Now()
		p.options.Logger.Info("the bounded run waits for commits", "partitions", awaited)
	}
	return err
}
