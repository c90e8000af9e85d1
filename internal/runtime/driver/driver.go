// Package driver runs a topology's tasks on one goroutine, with topics in memory and a clock that
// moves only when told. Package testutil gives it types.
package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// maxHops bounds the records that one input may send back into the topology.
	maxHops = 1_000_000
	// maxRounds bounds how often one commit's flushes may lead to another.
	maxRounds = 10_000

	loopHint = "does the topology write to a topic that it reads?"
)

// Options shape a driver.
type Options struct {
	task.Settings
	Logger *slog.Logger
	// Partitions is the count for each topic that TopicPartitions leaves out.
	Partitions      int32
	TopicPartitions map[string]int32
	// Now is where the wall clock starts.
	Now int64
	// ManualCommit leaves commits to the caller. Otherwise one follows every record.
	ManualCommit bool
	// Shuffle, if set, leaves what is sent until the next commit, which works it off under a
	// schedule that it draws.
	Shuffle *rand.Rand
	// DB holds the stores. The driver closes it.
	DB *state.DB
}

// Driver is a topology with its topics and stores. After a task fails, every call returns that error.
type Driver struct {
	Options
	// Metrics holds those that processors define.
	Metrics meter.Custom

	graph     *graph.Graph
	plan      *graph.Plan
	routings  graph.Routings
	ctx       context.Context
	cancel    context.CancelFunc
	topics    map[string]*topic
	tasks     []*running
	globals   globals
	commits   map[record.TopicPartition]record.Commit
	queue     []Stored
	committer *commit.Committer
	tracker   *progress.Tracker
	probes    []record.TopicPartition // nil if no task goes by another's progress
	// While transactional is set, a task's output waits for its commit. looped counts such output
	// that has gone round a loop.
	transactional bool
	looped        int
	// dropped holds the totals of tasks that were closed.
	dropped   map[string]int64
	histories layout.Histories
	err       error
}

// New starts a topology's tasks.
func New(g *graph.Graph, o Options) (*Driver, error) {
	d := &Driver{Options: o, topics: map[string]*topic{}, commits: map[record.TopicPartition]record.Commit{}, dropped: map[string]int64{}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.MaxIdle, d.committer = max(d.MaxIdle, 0), d.newCommitter()
	if err := d.run(g, false); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// run starts a topology's tasks, and migrates their stores first.
func (d *Driver) run(g *graph.Graph, restore bool) error {
	d.graph, d.histories = g, d.histories.With(g.TaskStores())
	d.Decide = d.graph.Decide
	for _, n := range g.Nodes {
		if n.Source != nil {
			for _, name := range n.Source.Topics {
				d.topic(name)
			}
		}
	}
	err := errors.Join(g.CheckCalls(d.Settings), d.start(restore))
	for name, h := range d.histories {
		d.histories[name] = layout.History{Names: h.Names}
	}
	return err
}

// Upgrade is Restart with another topology.
func (d *Driver) Upgrade(g *graph.Graph) error {
	if err := d.Commit(); err != nil {
		return err
	}
	d.closeTasks()
	held, err := d.DB.List()
	for id := range held {
		err = errors.Join(err, d.DB.Drop(id))
	}
	if err == nil {
		err = d.run(g, true)
	}
	return d.keep(err)
}

// start makes the tasks, from the last commit. With restore it first rebuilds every store.
func (d *Driver) start(restore bool) error {
	if err := d.open(restore); err != nil {
		return err
	}
	return d.stepAll()
}

// open is start without a first step.
func (d *Driver) open(restore bool) error {
	existing := map[string]int32{}
	for name, t := range d.topics {
		existing[name] = int32(len(t.logs))
	}
	if d.graph.HasPattern() && !slices.Contains(d.graph.InputTopics(d.ApplicationID), d.DeadLetterTopic) {
		delete(existing, d.DeadLetterTopic) // A pattern must not feed the app its own dead letters.
	}
	var err error
	if d.plan, err = d.graph.PlanRouted(d.ApplicationID, existing, d.routings); err != nil {
		return err
	}
	for name, n := range d.plan.Partitions {
		d.grow(name, n)
	}
	if err := d.openGlobals(restore); err != nil {
		return err
	}
	d.tracker, d.probes = progress.New(d.plan, progress.Options{Transit: math.MaxInt32}), nil
	for _, sub := range d.plan.Subs {
		if d.plan.Flow.Subs[sub.ID].Advised {
			d.probes = d.tracker.Partitions()
		}
		for p := range d.plan.Tasks[sub.ID] {
			t, err := d.startTask(assign.TaskID{Sub: sub.ID, Partition: p}, restore)
			if err != nil {
				return err
			}
			d.tasks = append(d.tasks, t)
		}
	}
	return nil
}

// Send adds records to input topics, and unless they are left for a shuffled schedule,
// processes them and all that follows from them.
func (d *Driver) Send(records ...record.Outgoing) error {
	for _, r := range records {
		if err := d.add(r); err != nil {
			return err
		}
	}
	if d.Shuffle != nil {
		return nil
	}
	return d.keep(d.drain())
}

func (d *Driver) add(r record.Outgoing) error {
	if d.err != nil {
		return d.err
	}
	if d.closedForGood() {
		return task.ErrClosedForGood
	}
	if _, known := d.topics[r.Topic]; !known && d.graph.HasPattern() {
		d.topic(r.Topic)
		if err := d.reopen(false); err != nil {
			return err
		}
	}
	if !d.reads(r.Topic) {
		return fmt.Errorf("the topology does not read topic %s; it reads %v", r.Topic, slices.Sorted(maps.Keys(d.plan.Partitions)))
	}
	return d.append(owned(r))
}

func (d *Driver) reads(name string) bool {
	return d.plan.Partitions[name] > 0 || slices.ContainsFunc(d.graph.Globals, func(g *graph.Global) bool { return g.Topic == name })
}

// drain processes the queued records, and all that follows from them.
func (d *Driver) drain() error {
	if err := d.deliver(); err != nil {
		return err
	}
	return d.followUpstream()
}

// deliver hands the queued records to their readers, one at a time in the order written.
func (d *Driver) deliver() error {
	for hops := 0; len(d.queue) > 0; hops++ {
		if hops == maxHops {
			return fmt.Errorf("one input led to over %d more: %s", maxHops, loopHint)
		}
		r := d.queue[0]
		d.queue = d.queue[1:]
		if d.Shuffle == nil {
			if err := d.applyGlobal(r); err != nil {
				return err
			}
		}
		if t, in := d.reader(r.TopicPartition); t != nil {
			in.Offer(newChunk(d.log(r.TopicPartition)[r.Offset:r.Offset+1]), r.Offset+1, r.Offset+1)
			if err := d.step(t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Driver) step(t *running) error {
	for {
		n, err := t.Step(d.Now, 1)
		if err == nil && (!d.ManualCommit || t.WantsCommit()) {
			err = d.commit(t)
		}
		if (n == 0 && !t.Releasing()) || err != nil {
			return err
		}
	}
}

func (d *Driver) stepAll() error {
	for _, t := range d.tasks {
		if err := d.step(t); err != nil {
			return err
		}
	}
	return d.drain()
}

// Advance moves the wall clock, and fires the timers that are due.
func (d *Driver) Advance(millis int64) error {
	if d.err != nil {
		return d.err
	}
	if d.Shuffle != nil && d.Commit() != nil {
		return d.err
	}
	if err := d.keep(d.followUpstream()); err != nil {
		return err
	}
	d.Now += millis
	return d.keep(d.stepAll())
}

// Commit flushes every cache and commits, until nothing more follows from that.
func (d *Driver) Commit() error {
	if d.Shuffle != nil && d.err == nil {
		d.err = d.runBacklog()
	}
	for again, rounds := true, 0; again && d.err == nil; rounds++ {
		if rounds == maxRounds {
			return d.keep(fmt.Errorf("a commit led to over %d more: %s", maxRounds, loopHint))
		}
		if d.err = d.commitEach(); d.err == nil {
			before := d.activity()
			d.err = d.drain()
			again = d.activity() != before
		}
	}
	return d.err
}

// Restart commits, discards the tasks and their stores, and restores them from the changelogs.
func (d *Driver) Restart() error { return d.reopen(true) }

func (d *Driver) reopen(restore bool) error {
	if err := d.Commit(); err != nil {
		return err
	}
	d.closeTasks()
	return d.keep(d.start(restore))
}

// Dropped counts the records dropped so far, by reason.
func (d *Driver) Dropped() map[string]int64 {
	total := maps.Clone(d.dropped)
	for _, t := range d.tasks {
		t.Status().AddDropped(total)
	}
	return total
}

// Close ends the tasks without committing, and closes the stores.
func (d *Driver) Close() error {
	if d.ctx.Err() != nil {
		return nil
	}
	d.cancel()
	d.closeTasks()
	d.err = errors.New("the driver is closed")
	return d.DB.Close()
}

func (d *Driver) closeTasks() {
	for _, t := range d.tasks {
		d.close(t)
	}
	d.tasks = nil
}

func (d *Driver) keep(err error) error {
	if d.err == nil {
		d.err = err
	}
	return err
}
