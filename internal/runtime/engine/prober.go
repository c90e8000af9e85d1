package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/progress"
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

// progressOptions fits the tracker's times to the commit interval.
func (e *Engine) progressOptions() progress.Options {
	commit := min(e.settings.commitInterval, time.Hour)
	o := progress.Options{
		Quiet: min(commit, 500*time.Millisecond).Milliseconds(), Spacing: min(max(commit/4, 25*time.Millisecond), 250*time.Millisecond).Milliseconds(),
		Transit: (2*commit + e.probeInterval() + e.probeGrace()).Milliseconds(), Bounded: e.bounds != nil, Alignment: progress.DefaultAlignment,
	}
	if e.AlignSpan > 0 {
		o.Alignment = progress.Alignment{Span: e.AlignSpan.Milliseconds(), All: true}
	}
	return o
}

// probeInterval is the longest time between probes.
func (e *Engine) probeInterval() time.Duration {
	switch {
	case e.bounds != nil:
		return 100 * time.Millisecond
	case e.Graph.IdleTimeout > 0:
		return min(max(time.Duration(e.Graph.IdleTimeout)*time.Millisecond/4, 25*time.Millisecond), slowProbe)
	}
	return slowProbe
}

// probeGrace is how late a probe may be before the time since the last stops counting as quiet.
func (e *Engine) probeGrace() time.Duration { return max(2*e.probeInterval(), 500*time.Millisecond) }

// prober is the one goroutine that asks the cluster how far the app has come.
type prober struct {
	s    *session
	last progress.Probe
	// moved is when a probe last differed from the one before.
	moved, committed, explained time.Time
	wait                        time.Duration
}

func (s *session) probeProgress() {
	p := &prober{s: s, moved: time.Now(), wait: quickProbe}
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.progress.urgent:
		case <-s.progress.news:
		case <-time.After(p.wait):
		}
		began := time.Now()
		d, err := p.probe()
		switch {
		case s.ctx.Err() != nil:
			return
		case lasting(err):
			s.fail(err)
			return
		case err != nil:
			s.log.Warn("event time stands still until the brokers say where the inputs end", "error", err)
		case s.bounds.ended():
			s.finish()
			return
		}
		p.act(d)
		// However urgent, probes grow rarer while they show nothing new, or if they are costly.
		if !await.Sleep(s.ctx, min(max(time.Since(p.moved)/8, time.Since(began), quickProbe), 50*time.Millisecond)) {
			return
		}
	}
}

// act does what the tasks' demand calls for, and sets the time to the next probe.
func (p *prober) act(d demand) {
	s, still := p.s, time.Since(p.moved)
	if d.commit && time.Since(p.committed) > earlyCommit {
		p.committed = time.Now()
		await.Signal(s.commitWanted)
	}
	interval := max(s.settings.commitInterval, 20*time.Millisecond)
	switch p.wait = s.probeInterval(); {
	case d.blocked:
		p.wait = min(p.wait, max(still/4, quickProbe), 100*time.Millisecond)
	case d.wanted:
		p.wait = min(p.wait, max(min(still/8, interval/2), min(interval/4, 250*time.Millisecond)))
	}
	if still > explainAfter && time.Since(p.explained) > explainAfter {
		p.explained = time.Now()
		for id, r := range s.board.current().runners {
			if why := s.progress.whyHeld(id); why != "" {
				s.log.Info("alignment holds a task back", "task", id.String(), "why", why)
			} else if why := r.status().Waiting; d.blocked && why != "" {
				s.log.Info("a task waits for others", "task", id.String(), "why", why)
			}
		}
	}
}

// probe asks the brokers once, and tells the tasks what that shows.
func (p *prober) probe() (d demand, err error) {
	s, shared := p.s, p.s.progress
	shared.mu.Lock()
	tracker, probe := shared.tracker, progress.Probe{At: shared.now(), Commits: maps.Clone(shared.commits)}
	shared.mu.Unlock()
	if tracker == nil {
		return d, nil
	}
	tps := tracker.Partitions()
	if tps == nil && s.bounds == nil {
		return d, nil
	}
	probe.Generation = s.member.Identity().Generation
	if err := p.ask(&probe, tps); err != nil {
		return d, err
	}
	late := probe.At-p.last.At > (s.probeInterval() + s.probeGrace()).Milliseconds()
	if !maps.Equal(probe.Ends, p.last.Ends) || !maps.Equal(probe.Commits, p.last.Commits) {
		p.moved = time.Now()
	}
	rejoined := probe.Generation != p.last.Generation
	p.last = probe
	settled := s.bounds != nil && s.settled()

	shared.mu.Lock()
	defer shared.mu.Unlock()
	if tracker != shared.tracker {
		return d, nil
	}
	if late || s.board.paused.Load() {
		tracker.Interrupt()
	}
	if tracker.Observe(probe); settled {
		err = s.bounds.check(tracker, probe.Commits, s.log)
	}
	for _, t := range shared.local {
		if rejoined && s.bounds != nil {
			shared.wake(t.runner) // If it is at the run's end, it must say so again.
		}
	}
	return shared.advise(), err
}

// ask completes a probe that has the local tasks' commits. The ends come last.
func (p *prober) ask(probe *progress.Probe, tps []record.TopicPartition) error {
	ctx, cancel := context.WithTimeout(p.s.ctx, p.s.settings.patience)
	defer cancel()
	elsewhere := slices.DeleteFunc(slices.Clone(tps), func(tp record.TopicPartition) bool { _, local := probe.Commits[tp]; return local })
	commits, err := p.s.cluster.committed(ctx, false, elsewhere)
	if err == nil {
		maps.Copy(probe.Commits, commits)
		probe.Ends, err = p.s.cluster.admin.Offsets(ctx, admin.End, tps)
	}
	return err
}
