package status

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// maxNotes is how many recent errors are kept.
const maxNotes = 20

// Reader is the reading side of a Recorder.
type Reader interface {
	Status() Status
	Phase() Phase
	Ready() bool
	Counters() Counters
	Holdings() Holdings
	Sizes() state.Stats
	Metrics() *meter.Custom
	Overdue() (what string, since time.Time)
	Profile()
	Watch(f func(ended <-chan struct{}))
}

// Listeners hear of changes as they are recorded. They may be nil, and must not block.
type Listeners struct {
	OnPhase   func(from, to Phase)
	OnRestore func(Restore)
}

// Recorder collects what an instance's owners have to show. It is safe for concurrent use.
type Recorder struct {
	log       *slog.Logger
	listeners Listeners
	// phaseMu keeps the listener's calls in order.
	phaseMu sync.Mutex
	phase   atomic.Int32
	paused  atomic.Bool
	metrics meter.Custom
	overdue meter.InFlight
	run     watchers
	// profiled is the time of the last Profile, in Unix nanoseconds.
	profiled atomic.Int64

	mu       sync.Mutex
	counters Counters
	notes    []Note
	failure  *Note
	holdings Holdings
	past     Activity // all but what the present holdings have done
}

// NewRecorder returns the recorder of an instance that has not started.
func NewRecorder(log *slog.Logger, l Listeners) *Recorder { return &Recorder{log: log, listeners: l} }

// SetPhase records a phase, unless that would be a way back from stopping.
func (r *Recorder) SetPhase(to Phase) {
	r.phaseMu.Lock()
	defer r.phaseMu.Unlock()
	from := r.Phase()
	if to == from || (from >= Stopping && to < from) {
		return
	}
	r.phase.Store(int32(to))
	if r.log.Debug("state changed", "from", from.String(), "to", to.String()); r.listeners.OnPhase != nil {
		r.listeners.OnPhase(from, to)
	}
}

// SetPaused records whether processing is paused.
func (r *Recorder) SetPaused(paused bool) { r.paused.Store(paused) }

// SetState records the open database and global stores, which may be nil. No task may be held.
func (r *Recorder) SetState(db *state.DB, globals *global.Manager) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.holdings.Globals; old != nil {
		r.past.GlobalRetries += old.Retries()
	}
	if r.holdings = (Holdings{DB: db, Globals: globals}); db != nil {
		r.holdings.Process = db.ProcessID().String()
	}
}

// SetAssignment records the tasks. A task's state may be dropped or wiped only once it is left out.
func (r *Recorder) SetAssignment(a Assignment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, holder := range r.holdings.Tasks {
		if a.Tasks[id] != holder {
			r.past.add(holder.Status().Status)
		}
	}
	r.holdings.Assignment = a
}

// Rebalanced counts a grant of tasks. The first of a session has no reason.
func (r *Recorder) Rebalanced(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reason == "" && r.counters.Rebalances == 0 {
		reason = "this instance started"
	} else if reason == "" {
		reason = "this instance went back to its last commit"
	}
	r.counters.RebalancedAt, r.counters.RebalanceReason = time.Now(), reason
	r.counters.Rebalances++
}

// Committed counts a commit that has just ended.
func (r *Recorder) Committed(took time.Duration, work []Work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counters.Commits++
	r.counters.CommitTime += took
	r.past.CommitLatency.observe(took.Seconds())
	now := time.Now().UnixMilli()
	for _, w := range work {
		if r.counters.add(w); w.Now.taken() > w.Before.taken() && w.StreamTime >= 0 {
			r.past.Latency.observe(float64(max(0, now-w.StreamTime)) / 1000)
		}
	}
}

// Note keeps an error to show.
func (r *Recorder) Note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.notes = append(r.notes, Note{time.Now(), err}); len(r.notes) > maxNotes {
		r.notes = slices.Delete(r.notes, 0, 1)
	}
}

// Fail records the error that has ended the run.
func (r *Recorder) Fail(err error) {
	r.Note(err)
	r.mu.Lock()
	r.failure = &Note{time.Now(), err}
	r.mu.Unlock()
	r.SetPhase(Failed)
}

// Expect notes work that ends within a time whatever the brokers do, until done is called.
func (r *Recorder) Expect(what string, within time.Duration) (done func()) {
	return r.overdue.Begin(what, time.Now().Add(within))
}

// Overdue returns the work that has waited longest for the instance itself, and since when. It
// returns "" if there is none.
func (r *Recorder) Overdue() (what string, since time.Time) {
	if what, since = r.overdue.Oldest(); since.After(time.Now()) {
		what = ""
	}
	if db := r.Holdings().DB; db != nil {
		if write, began := db.Writing.Oldest(); write != "" && (what == "" || began.Before(since)) {
			return write, began
		}
	}
	return what, since
}

// Profile counts the time since its last call towards the operators that are running now.
func (r *Recorder) Profile() {
	const longest = 250 * time.Millisecond // A longer gap says nothing of them: the process may have been frozen.
	now := time.Now().UnixNano()
	passed := min(max(0, time.Duration(now-r.profiled.Swap(now))), longest)
	for _, holder := range r.Holdings().Tasks {
		if t, ok := holder.(Profiled); ok {
			t.Profile(passed)
		}
	}
}

// Metrics returns those that processors define.
func (r *Recorder) Metrics() *meter.Custom { return &r.metrics }

// Recovering records that err sends the instance back to its last commit.
func (r *Recorder) Recovering(err error) {
	r.Note(err)
	r.mu.Lock()
	r.counters.Recoveries++
	r.counters.RecoveredAt = time.Now()
	r.mu.Unlock()
	r.SetPhase(Rebalancing)
}

// Restoring tells the log and the listener how far a restore has come.
func (r *Recorder) Restoring(stores []Restore, done bool) {
	for _, s := range stores {
		if s.Done = done; r.listeners.OnRestore != nil {
			r.listeners.OnRestore(s)
		}
		if done && s.Records > 0 {
			r.log.Info("restored", "store", s.Store, "partition", s.Partition, "records", s.Records)
		} else if !done && s.Position < s.End {
			r.log.Info("restoring", "store", s.Store, "partition", s.Partition, "offset", s.Position, "end", s.End)
		}
	}
}

// Status takes a snapshot. It holds up no task.
func (r *Recorder) Status() Status {
	s := Status{Phase: r.Phase(), Paused: r.paused.Load(), Counters: r.Counters()}
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.holdings
	s.Failure = r.failure
	s.Process, s.Hosts, s.Notes, s.Activity = h.Process, h.Hosts, slices.Clone(r.notes), r.past.clone()
	for _, holder := range h.Tasks {
		t := holder.Status()
		s.Tasks = append(s.Tasks, t)
		s.Activity.add(t.Status)
	}
	slices.SortFunc(s.Tasks, func(a, b Task) int { return a.ID.Compare(b.ID) })
	if h.Globals != nil {
		s.Globals = OfGlobals(h.Globals)
		s.Activity.GlobalRetries += h.Globals.Retries()
	}
	return s
}

// Phase returns where the instance is in its life.
func (r *Recorder) Phase() Phase { return Phase(r.phase.Load()) }

// Ready reports whether the instance has its tasks, all restored. A rebalance does not change that
// until it brings a task to restore: else one would make every instance unready at once.
func (r *Recorder) Ready() bool {
	phase := r.Phase()
	return phase == Running || (phase == Rebalancing && r.Holdings().Plan != nil)
}

// Dropped counts a record that was left out of a store which is filled from an input topic.
func (r *Recorder) Dropped(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counters.add(Work{Now: Totals{Dropped: map[string]int64{reason: 1}}})
}

// Counters returns the totals so far.
func (r *Recorder) Counters() Counters {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.counters
	c.Dropped = maps.Clone(c.Dropped)
	return c
}

// Holdings returns the state and tasks that the instance has now.
func (r *Recorder) Holdings() Holdings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holdings
}

// Sizes measures local state. It may read from the disk.
func (r *Recorder) Sizes() state.Stats {
	if db := r.Holdings().DB; db != nil {
		return db.Stats()
	}
	return state.Stats{}
}
