package driver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/progress"
)

const (
	maxInstances = 3
	maxCrashes   = 3
	// maxIdleRounds bounds the fair rounds that may pass with no task getting anywhere.
	maxIdleRounds = 100
)

// schedule works off a backlog as a cluster might, under exactly-once: tasks run at different
// speeds on several instances, which see each other's commits late, and crash.
type schedule struct {
	*Driver
	random    *rand.Rand
	instances []*instance
	probes    []record.TopicPartition
	options   progress.Options
	// speed has, by task, the chance that it uses a turn.
	speed []float64
	// crashes are those left for any moment, and releaseCrashes those for the middle of a release.
	crashes, releaseCrashes int
	turns                   int64
}

// instance is a share of the tasks, which commit and crash together.
type instance struct {
	tasks   []int // in Driver.tasks
	tracker *progress.Tracker
	// probe is one that is under way: it has the commits, and may have the ends.
	probe *progress.Probe
}

// runBacklog processes and commits all that has been sent, under a random schedule.
func (d *Driver) runBacklog() error {
	if len(d.queue) == 0 && !d.releasing() {
		return nil
	}
	return d.finishBacklog()
}

func (d *Driver) finishBacklog() error { return d.schedule((*schedule).finish) }

// startBacklog works off a random part of it, and leaves the tasks as a crash would find them.
func (d *Driver) startBacklog() error {
	return d.schedule(func(s *schedule) error {
		for range s.random.IntN(4) * s.random.IntN(3) {
			if err := s.round(); err != nil {
				return err
			}
		}
		for range s.random.IntN(1 + len(d.tasks)<<s.random.IntN(8)) {
			if err := s.turn(); err != nil {
				return err
			}
			if d.releasing() && s.random.IntN(3) == 0 {
				break
			}
		}
		return nil
	})
}

func (d *Driver) schedule(run func(*schedule) error) error {
	if err := d.commitEach(); err != nil {
		return err
	}
	s := newSchedule(d)
	d.transactional, d.looped = true, 0
	defer func() { d.transactional, d.queue = false, nil }()
	return run(s)
}

func (s *schedule) finish() error {
	d := s.Driver
	for idle := 0; !s.finished(); idle++ {
		before := s.committed()
		// Chance decides most, and a fair round then lets even the slowest task move.
		for range s.random.IntN(60 + 6*len(d.tasks)) {
			if err := s.turn(); err != nil {
				return err
			}
		}
		if err := s.round(); err != nil {
			return err
		}
		if s.committed() != before {
			idle = 0
		}
		if err := s.checkEnds(idle); err != nil {
			return err
		}
	}
	for _, t := range d.tasks {
		t.SetCacheLimit(d.CacheBytes)
		t.SetReleaseBatch(task.WholeReleases)
		t.HoldAbove(task.NoInput, 0)
	}
	return nil
}

func (d *Driver) releasing() bool {
	return slices.ContainsFunc(d.tasks, func(t *running) bool { return t.Releasing() })
}

// releaseBatch is mostly tiny, so that commits and crashes fall in the middle of releases.
func releaseBatch(random *rand.Rand) int {
	return pickOne(random, []int{1, 1, 2, 5, task.ReleaseBatch})
}

func newSchedule(d *Driver) *schedule {
	s := &schedule{Driver: d, random: d.Shuffle, crashes: d.Shuffle.IntN(maxCrashes + 1), releaseCrashes: d.Shuffle.IntN(maxCrashes + 1)}
	s.options = progress.Options{Bounded: true, Alignment: progress.DefaultAlignment}
	if s.random.IntN(4) == 0 {
		s.options.Alignment = progress.Alignment{Span: 1 << s.random.IntN(20), Slack: s.random.Int64N(3)}
	}
	for range 1 + s.random.IntN(maxInstances) {
		s.instances = append(s.instances, &instance{tracker: progress.New(d.plan, s.options)})
	}
	for i := range d.tasks {
		in := pickOne(s.random, s.instances)
		in.tasks, s.speed = append(in.tasks, i), append(s.speed, pickOne(s.random, []float64{0, 0.05, 0.3, 1, 1}))
	}
	s.probes = s.instances[0].tracker.Partitions()
	return s
}

func pickOne[T any](random *rand.Rand, of []T) T { return of[random.IntN(len(of))] }

// turn does one thing on one instance. Probes and commits visit every task, so the more there are,
// the more turns go to steps.
func (s *schedule) turn() error {
	in := pickOne(s.random, s.instances)
	switch n := s.random.IntN(100 + 15*len(s.tasks)); {
	case len(in.tasks) == 0:
	case n == 0 && s.crashes > 0:
		s.crashes--
		return s.crash(in)
	case n < 25:
		return s.commitInstance(in)
	case n < 80:
		s.continueProbe(in)
	default:
		if i := pickOne(s.random, in.tasks); s.random.Float64() < s.speed[i] {
			return s.run(in, s.tasks[i], false)
		}
	}
	return nil
}

func (s *schedule) round() error {
	for _, in := range s.instances {
		for s.continueProbe(in); in.probe != nil; {
			s.continueProbe(in)
		}
		for _, i := range in.tasks {
			if err := s.run(in, s.tasks[i], true); err != nil {
				return err
			}
		}
		if err := s.commitInstance(in); err != nil {
			return err
		}
	}
	return nil
}

// run fetches for some of a task's inputs, or all, and takes a step.
func (s *schedule) run(on *instance, t *running, all bool) error {
	size := 1 << s.random.IntN(8)
	for _, in := range t.Inputs() {
		log, from := s.log(in.TopicPartition), in.Fetched()
		to := from
		if all || s.random.IntN(3) > 0 {
			to = min(from+int64(size), int64(len(log)))
		}
		in.Offer(newChunk(log[from:to]), to, int64(len(log)))
	}
	t.SetCacheLimit(s.CacheBytes >> s.random.IntN(24))
	t.SetReleaseBatch(releaseBatch(s.random))
	ceiling, _ := on.tracker.Ceiling(t.id)
	t.HoldAbove(ceiling, s.options.Alignment.Slack)
	_, err := t.Step(s.Now, 1+s.random.IntN(size))
	if on.tracker.Aligns(t.id) {
		on.tracker.Moved(t.id, t.ShareFrontier())
	}
	if err != nil || !t.Releasing() || s.random.IntN(2) == 0 {
		return err
	}
	if err := s.commitInstance(on); err != nil || s.releaseCrashes == 0 || s.random.IntN(4) > 0 {
		return err
	}
	s.releaseCrashes--
	return s.crash(on)
}

// continueProbe reads the commits, or else the ends, or else tells the tasks.
func (s *schedule) continueProbe(in *instance) {
	switch s.turns++; {
	case in.probe == nil:
		in.probe = &progress.Probe{At: s.turns, Commits: maps.Clone(s.commits)}
	case in.probe.Ends == nil:
		in.probe.Ends = s.ends(s.probes)
	default:
		in.tracker.Observe(*in.probe)
		in.probe = nil
		for _, i := range in.tasks {
			if advice, ok := in.tracker.Advice(s.tasks[i].id); ok {
				s.tasks[i].Advise(advice)
			}
		}
	}
}

func (s *schedule) commitInstance(in *instance) error {
	for _, i := range in.tasks {
		if err := s.commit(s.tasks[i]); err != nil {
			return err
		}
	}
	return nil
}

// crash takes an instance's tasks back to their last commit, with their stores or without.
func (s *schedule) crash(in *instance) (err error) {
	in.tracker, in.probe = progress.New(s.plan, s.options), nil
	for _, i := range in.tasks {
		t := s.tasks[i]
		s.close(t)
		if s.tasks[i], err = s.startTask(t.id, s.random.IntN(2) == 0); err != nil {
			s.tasks = slices.Delete(s.tasks, i, i+1)
			return err
		}
	}
	return nil
}

func (s *schedule) committed() (sum int64) {
	for _, c := range s.commits {
		sum += c.Offset
	}
	return sum
}

// finished asks as a bounded run does. Every task has just committed.
func (s *schedule) finished() bool {
	tracker, ends := progress.New(s.plan, s.options), s.ends(s.probes)
	tracker.Observe(progress.Probe{Commits: s.commits, Ends: ends})
	return tracker.Unfinished(ends) == nil && !slices.ContainsFunc(s.tasks, func(t *running) bool { return !t.CaughtUp() })
}

func (s *schedule) checkEnds(idleRounds int) error {
	if s.looped > maxHops {
		return fmt.Errorf("the input led to over %d records in topics that the topology reads back: %s", maxHops, loopHint)
	}
	if idleRounds < maxIdleRounds || s.releasing() {
		return nil
	}
	var waits []string
	for _, t := range s.tasks {
		if why := t.Status().Waiting; why != "" {
			waits = append(waits, fmt.Sprintf("task %s: %s", t.id, why))
		}
	}
	return fmt.Errorf("no task can go on, which is a fault in Freshet: %s", strings.Join(waits, "; "))
}
