package standby

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Env is what a session's replicas share.
type Env struct {
	Cluster  *cluster.Cluster
	DB       *state.DB
	Restorer *replay.Restorer
	// Inputs is the main consumer.
	Inputs *fetch.Consumer
	Group  Group
	// Transactional is set under exactly-once.
	Transactional bool
	// Timeout bounds each wait for the cluster. It must outlast a dead producer's transaction.
	Timeout time.Duration
	// Commit makes a commit for a task that has not run yet.
	Commit func(*commit.Batch) error
	// Settings say which records a restore from an input topic skips, and Dropped hears of each.
	Settings task.Settings
	Dropped  func(reason string)
	// Report hears how far a restore has come, and Advanced that one has applied records.
	Report   func(stores []status.Restore, done bool)
	Advanced func()
	// Migrating has room for one token. It is held for each step of a migration, which bounds their memory.
	Migrating chan struct{}
}

// Group hears when a copy is near enough to its changelogs' ends to take over.
type Group interface {
	SetCaughtUp(id assign.TaskID, caughtUp bool)
	Rejoin()
}

// Restored is all that a task needs in order to start.
type Restored struct {
	ID     assign.TaskID
	Plan   *graph.Plan
	Stores []commit.Store
	Start  cluster.Start
	// Unmarked is set if the last commit does not have the stores' marks as they now are.
	Unmarked bool
	// Era is that of the stores without a changelog, or 0 if there are none.
	Era int64
	// Missed has the tombstones that compaction has taken from an input before the task could read them.
	Missed map[record.TopicPartition]record.Chunk
}

// Replica owns a task's stores while the task does not run here.
type Replica struct {
	env *Env
	id  assign.TaskID
	// first is the plan under which it was made.
	first *graph.Plan

	promotion         chan *graph.Plan
	promoted, warming atomic.Bool
	copies            atomic.Pointer[[]storeCopy]
	ready             Restored // belongs to Run
}

// storeCopy is one store being replayed.
type storeCopy struct {
	spec   *layout.Spec
	from   record.TopicPartition
	part   *state.Partition
	layout *layout.Replay
	future *task.FutureFilter // nil unless it is restored from an input that moves event time
	replay *replay.Replay
}

// follow tells the replay of a later commit, before its limit moves there.
func (c storeCopy) follow(report task.Report) {
	if c.layout.Follow(report); c.future != nil {
		c.future.Follow(report)
	}
}

// New returns a replica that does nothing until it is run.
func New(env *Env, id assign.TaskID, plan *graph.Plan) *Replica {
	r := &Replica{env: env, id: id, first: plan, promotion: make(chan *graph.Plan, 1), ready: Restored{ID: id}}
	r.copies.Store(new([]storeCopy))
	return r
}

// SetWarming says whether the copy is to take over, and so should ask for a rebalance once it can.
func (r *Replica) SetWarming(warming bool) { r.warming.Store(warming) }

// Promote has the replica catch up wholly, for a task of that plan. It may be called once.
func (r *Replica) Promote(plan *graph.Plan) {
	r.promoted.Store(true)
	r.promotion <- plan
}

// Run follows the changelogs until the replica has been promoted, has caught up and is migrated, or ctx ends.
// Either way it no longer uses the stores when it returns.
func (r *Replica) Run(ctx context.Context) (Restored, error) {
	err := r.prepareCopies(ctx)
	if err == nil {
		err = r.ask(ctx, func(call context.Context) error { return r.startReplays(call, ctx) })
	}
	if err == nil {
		r.ready.Plan, err = r.standBy(ctx)
	}
	if err == nil {
		err = r.restore(ctx)
	}
	for _, c := range *r.copies.Load() {
		if stopErr := c.replay.Stop(); err == nil {
			err = failure.IfRetriable(stopErr)
		}
	}
	if err == nil {
		err = r.migrate(ctx)
	}
	if err == nil {
		err = r.findMissedDeletes(ctx)
	}
	if r.env.Group.SetCaughtUp(r.id, false); err != nil {
		return Restored{}, fmt.Errorf("task %s: %w", r.id, err)
	}
	return r.ready, nil
}

// ask makes calls to the cluster, with a deadline.
func (r *Replica) ask(ctx context.Context, calls func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.env.Timeout)
	defer cancel()
	return failure.IfRetriable(calls(ctx))
}

func (r *Replica) specs() []*layout.Spec { return r.env.Cluster.Graph.StoresOf(r.id.Sub) }

// Status implements status.Holder.
func (r *Replica) Status() status.Task {
	t := status.Task{ID: r.id, Role: status.RoleStandby}
	if r.promoted.Load() {
		t.Role = status.RoleRestoring
	}
	for _, c := range *r.copies.Load() {
		p := c.replay.Progress()
		t.Stores = append(t.Stores, status.Restore{
			Store: c.spec.Name, Topic: c.from.Topic, Partition: c.from.Partition, Start: p.Start, Position: p.Position, End: p.End, Records: p.Records,
		})
	}
	return t
}

// Applied implements status.Holder. A changelog does not say which input it stems from.
func (*Replica) Applied() commit.Offsets { return nil }

// Readable implements status.Holder.
func (r *Replica) Readable(store string, stale bool) (*state.Partition, error) {
	if !stale && !r.promoted.Load() {
		return nil, fmt.Errorf("task %s is not active there", r.id)
	}
	for _, c := range *r.copies.Load() {
		if c.spec.Name != store {
			continue
		}
		// The checkpoint, unlike the replay's position, is what a snapshot shows.
		p := c.replay.Progress()
		checkpoint, _ := c.part.Checkpoint()
		if !stale || !c.replay.Sound() || p.End-max(checkpoint.Offset, p.Start) > r.env.Cluster.Assign.AcceptableLag {
			return nil, fmt.Errorf("task %s is restoring, at offset %d of %d", r.id, p.Position, p.End)
		}
		return c.part, nil
	}
	return nil, fmt.Errorf("task %s is starting", r.id)
}
