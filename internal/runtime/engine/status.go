package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Status is a snapshot of an engine.
type Status struct {
	Phase  Phase
	Paused bool
	// Process identifies this instance among Hosts.
	Process string
	Counters
	Activity Activity
	Tasks    []TaskStatus
	Globals  []Restoring
	// Hosts says which instance holds which tasks, as of the last rebalance.
	Hosts []assign.Host
	// Notes are the most recent errors, oldest first.
	Notes []Note
}

// Counters add up over a run.
type Counters struct {
	Totals
	Commits, Rebalances, Recoveries int64
	CommitTime                      time.Duration
	// RecoveredAt is when the last recovery began.
	RecoveredAt time.Time
}

// Totals count committed work only, so going back to a commit counts nothing twice.
type Totals struct {
	// Processed counts the records of input topics, and Repartitioned those of internal ones.
	Processed, Repartitioned, Produced int64
	Dropped                            map[string]int64
}

// Role is what an instance does for a task.
type Role string

// The roles.
const (
	RoleActive    Role = "active"
	RoleRestoring Role = "restoring"
	RoleStandby   Role = "standby"
)

// TaskStatus is one of the instance's tasks.
type TaskStatus struct {
	ID   assign.TaskID
	Role Role
	// Status is for an active task, and Stores for the others.
	task.Status
	Stores []Restoring
	// Busy is how long the task's own code has been running without a break.
	Busy time.Duration
	// HeldBack says why alignment keeps the task from its next record, or is empty.
	HeldBack string
}

// Note is an error and when it happened.
type Note struct {
	Time time.Time
	Err  error
}

// Counters returns the totals so far.
func (e *Engine) Counters() (c Counters) {
	e.board.count(func(current *Counters) {
		c = *current
		c.Dropped = maps.Clone(c.Dropped)
	})
	return c
}

// Status takes a snapshot, without holding up any task for long.
func (e *Engine) Status() Status {
	v := e.board.current()
	s := Status{Phase: e.Phase(), Paused: e.board.paused.Load(), Counters: e.Counters(), Hosts: v.hosts, Process: v.process}
	e.board.count(func(*Counters) { s.Notes = slices.Clone(e.board.notes) })
	for id, r := range v.runners {
		t := TaskStatus{ID: id, Role: RoleActive, Status: r.status(), HeldBack: r.s.progress.whyHeld(id)}
		if since := r.busySince.Load(); since != 0 {
			t.Busy = time.Since(time.Unix(0, since))
		}
		s.Tasks = append(s.Tasks, t)
	}
	s.Activity = e.board.activity()
	for id, r := range v.replicas {
		t := TaskStatus{ID: id, Role: RoleStandby, Stores: r.progress()}
		if v.promoted[id] {
			t.Role = RoleRestoring
		}
		s.Tasks = append(s.Tasks, t)
	}
	slices.SortFunc(s.Tasks, func(a, b TaskStatus) int { return a.ID.Compare(b.ID) })
	if v.globals != nil {
		s.Globals = globalProgress(v.globals)
	}
	return s
}

func (e *Engine) totalsOf(s task.Status) Totals {
	t := Totals{Produced: s.Produced, Dropped: map[string]int64{}}
	s.AddDropped(t.Dropped)
	for _, in := range s.Inputs {
		if e.IsInternal(in.Topic) {
			t.Repartitioned += in.Records
		} else {
			t.Processed += in.Records
		}
	}
	return t
}

// add adds what a task has done between two of its totals.
func (t *Totals) add(now, before Totals) {
	t.Processed += now.Processed - before.Processed
	t.Repartitioned += now.Repartitioned - before.Repartitioned
	t.Produced += now.Produced - before.Produced
	for reason, n := range now.Dropped {
		if t.Dropped == nil {
			t.Dropped = map[string]int64{}
		}
		t.Dropped[reason] += n - before.Dropped[reason]
	}
}

// Sizes measures local state. It may read from the disk.
func (e *Engine) Sizes() state.Stats {
	if db := e.board.current().db; db != nil {
		return db.Stats()
	}
	return state.Stats{}
}

// Produced returns the producer's meters, which outlast its sessions.
func (e *Engine) Produced() []meter.Series { return e.meters.Snapshot() }

// IsInternal reports whether a topic is one of the app's repartition topics or changelogs.
func (e *Engine) IsInternal(topic string) bool { return e.settings.internal[topic] }

// Ready reports whether the instance has its tasks, all restored. A rebalance does not change that
// until it brings a task to restore: else one would make every instance unready at once.
func (e *Engine) Ready() bool {
	phase := e.Phase()
	return phase == Running || (phase == Rebalancing && e.board.current().plan != nil)
}
