package status

import (
	"github.com/freshet-go/freshet/internal/base/record"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Holdings is the state that an instance has, and the tasks that hold it. It is never changed.
type Holdings struct {
	// DB is nil outside a run, and Globals also if there are no global stores.
	DB      *state.DB
	Globals *global.Manager
	Process string
	Assignment
}

// Assignment is a session's part of Holdings. Plan is nil until the group has given tasks.
type Assignment struct {
	Plan  *graph.Plan
	Hosts Hosts
	Tasks map[assign.TaskID]Holder
}

// Hosts says which instance holds which tasks, as of the last rebalance. It may be nil.
type Hosts func() []assign.Host

// List never waits. In a large group it has the other instances looked up, and lists them in later calls.
func (h Hosts) List() []assign.Host {
	if h == nil {
		return nil
	}
	return h()
}

// Holder is an active task or a replica. Any goroutine may call it, and no call changes it or waits for it.
type Holder interface {
	Status() Task
	// Readable returns its partition of a store, or why a query must wait. If stale, a copy that is
	// nearly up to date will do.
	Readable(store string, stale bool) (*state.Partition, error)
	// Applied returns the last commit whose writes its stores show, or nil if it does not know.
	Applied() map[record.TopicPartition]record.Commit
}

// Profiled is a Holder that runs operators.
type Profiled interface {
	// Profile counts the time that has passed towards the operator that is running now, if one is.
	Profile(passed time.Duration)
}
