package task

import "math"

// One record, watermark or tick can make any number of results due. An operator passes them on through
// a Release, which pauses after a batch. Until every paused release has ended, the task takes no record,
// fires no timer and moves no watermark, but it can be flushed and committed.
//
// Nothing here is durable. An operator's store and clocks must say what is left, and it pauses its
// release again when it is made.

const (
	// ReleaseBatch is how many results a record, a flush or a move of time may release at once.
	ReleaseBatch = 1024
	// WholeReleases is the size for [Task.SetReleaseBatch] that has each release run to its end.
	WholeReleases = math.MaxInt32 / 2
)

// Release passes on what is due in one operator.
type Release struct {
	task   *Task
	run    func()
	paused bool
}

type releases struct {
	batch int
	// paused go on in the order that they stopped, which is downstream first.
	paused []*Release
	// advances and then a flush, if flushDue is set, follow them.
	advances []func()
	flushDue bool

	// allowance is how many more results the work in hand may release. Env.Interrupt cuts it short only
	// if it is interruptible: a record's first batch is its own, and keeps its place among its other output.
	allowance     int
	interruptible bool
	// count is the results that the step has released.
	count int
	// sealed is what the last commit said of Releasing.
	sealed bool
}

// NewRelease returns a release for run, which passes on what is due for as long as [Release.Next] lets it.
func (t *Task) NewRelease(run func()) *Release { return &Release{task: t, run: run} }

// Run starts the release, unless it is paused.
func (r *Release) Run() {
	if !r.paused {
		r.run()
	}
}

// Next reports whether one more result may go now. If not, the release is paused, or the task has failed.
func (r *Release) Next() bool {
	t, s := r.task, &r.task.releases
	if t.err != nil {
		return false
	}
	if s.allowance <= 0 || t.interrupted() || (s.interruptible && t.growth.stepFull) {
		r.Pause()
		return false
	}
	s.allowance--
	s.count++
	t.changed, t.flow.unflushed, t.growth.from = true, true, unmeasured
	return true
}

// Pause has a later step run the release, with no record in hand.
func (r *Release) Pause() {
	s := &r.task.releases
	if s.allowance = 0; !r.paused {
		r.paused, s.paused = true, append(s.paused, r)
	}
}

// Paused reports whether the release waits for a later step. Records that were already on their way
// can still reach its operator, whose results must not depend on that.
func (r *Release) Paused() bool { return r.paused }

// Stored follows the storing of a record, and allows one more result. So an operator that holds each
// only for a moment never pauses, however many a cache passes it.
func (r *Release) Stored() {
	if s := &r.task.releases; len(s.paused) == 0 {
		s.allowance++
	}
}

// Releasing reports whether the task has work left that needs a Step and no input.
func (t *Task) Releasing() bool {
	s := &t.releases
	return len(s.paused) > 0 || len(s.advances) > 0 || s.flushDue
}

// SetReleaseBatch replaces [ReleaseBatch], for tests.
func (t *Task) SetReleaseBatch(results int) { t.releases.batch = results }

// allow sets the allowance for the work that follows. Nothing may overtake a paused release.
func (t *Task) allow(results int, interruptible bool) {
	s := &t.releases
	t.growth.from = unmeasured
	if s.allowance, s.interruptible = min(results, s.batch), interruptible; len(s.paused) > 0 {
		s.allowance = 0
	}
}

func (t *Task) interrupted() bool { return t.releases.interruptible && t.Interrupt.Load() }

// resume continues the first paused release by up to limit results, or else what follows them all.
func (t *Task) resume(limit int) {
	s := &t.releases
	t.origin, t.Headers = origin{}, nil
	if len(s.paused) == 0 {
		t.allow(s.batch, true)
		t.runAdvances()
	} else {
		r, rest := s.paused[0], s.paused[1:]
		r.paused, s.paused = false, nil
		t.allow(limit, true)
		r.run()
		s.paused = append(s.paused, rest...)
	}
	t.ran(0)
}

// wireReleases takes up what followed the releases that the task's last commit left unfinished.
// Of advances, only closing must be repeated: quiet input leads to the others again.
func (t *Task) wireReleases() {
	if t.releases.sealed {
		t.queueAdvances(t.closing(t.ClosedStages()), true)
	}
}
