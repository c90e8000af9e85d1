package status

import (
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/global"
)

// Status is a snapshot of an instance. Its slices and maps are never changed.
type Status struct {
	Phase  Phase
	Paused bool
	// Process identifies this instance among Hosts.
	Process string
	Counters
	Activity Activity
	Tasks    []Task
	Globals  []Restore
	Hosts    Hosts
	// Notes are the most recent errors, oldest first.
	Notes []Note
	// Failure is why the instance has failed, or nil.
	Failure *Note
}

// Phase is where an instance is in its life.
type Phase int

// The phases. The three after Created follow one another in any order; the rest only in this one.
const (
	Created Phase = iota
	Rebalancing
	Restoring
	Running
	Stopping
	Stopped
	Failed
)

func (p Phase) String() string {
	return [...]string{"created", "rebalancing", "restoring", "running", "stopping", "stopped", "failed"}[p]
}

// Role is what an instance does for a task.
type Role string

// The roles.
const (
	RoleActive    Role = "active"
	RoleRestoring Role = "restoring"
	RoleStandby   Role = "standby"
)

// Task is one of the instance's tasks.
type Task struct {
	ID   assign.TaskID
	Role Role
	// Status is for an active task, and Stores for the others.
	task.Status
	Stores []Restore
	// Busy is how long the task's own code has been running without a break.
	Busy time.Duration
	// HeldBack says why alignment keeps the task from its next record, or is empty.
	HeldBack string
}

// RestoreInterval is the time between two reports of a restore.
const RestoreInterval = time.Second

// Restore is how far a store's partition has been read from its topic.
type Restore struct {
	Store, Topic                  string
	Partition                     int32
	Start, Position, End, Records int64
	Done                          bool
}

// OfGlobals returns how far each partition of the global stores has been read.
func OfGlobals(m *global.Manager) (all []Restore) {
	for _, p := range m.Progress() {
		all = append(all, Restore{Store: p.Store, Topic: p.Topic, Partition: p.Partition, Start: p.Start, Position: p.Position, End: p.End, Records: p.Records})
	}
	return all
}

// Note is an error and when it happened.
type Note struct {
	Time time.Time
	Err  error
}
