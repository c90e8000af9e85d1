package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// stallTime is how long a write may go unanswered before the session looks for the reason, and how often it looks.
const stallTime = time.Second

// failoverTime is how long a coordinator may take to move. A broker that restarts also leaves replicas out of sync.
const failoverTime = 3 * time.Second

// outageWatch keeps trouble with one topic or partition from stalling the tasks that do not need it.
//
// All tasks share a commit, from which nothing can be taken back. So if one has met such trouble, the
// session ends. In the next, a task waits before it writes to a partition that cannot take it, and a
// topic that a pattern had matched, and which is gone, is no longer read.
type outageWatch struct {
	cluster  *cluster.Cluster
	producer *produce.Producer
	internal map[string]bool
	// atRest reports whether all tasks run, and have nothing to process or commit.
	atRest func() bool
	// plans has the plan of each task here, from its promotion until it has closed.
	plans atomic.Pointer[map[assign.TaskID]*graph.Plan]
}

// run returns the error with which to end the session, or nil once ctx ends.
func (w *outageWatch) run(ctx context.Context) error {
	for await.Sleep(ctx, stallTime) {
		if err := cmp.Or(w.stalledWrite(ctx), w.deletedInput(ctx)); err != nil {
			return failure.Transient(err)
		}
	}
	return nil
}

// checkSinks comes before a grant's tasks start, so that they know of the outages that have begun.
func (w *outageWatch) checkSinks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	w.checkLeaders(ctx, slices.AppendSeq(w.cluster.OutputTopics(), maps.Keys(w.internal)))
}

func (w *outageWatch) checkLeaders(ctx context.Context, topics []string) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, w.cluster.Timeout)
	defer cancel()
	return w.producer.CheckLeaders(ctx, topics, func(topic string) bool {
		return !w.internal[topic] && !graph.IsRouted(topic) && !manifest.IsTopic(topic)
	}) == nil
}

// stalledWrite also lets the tasks that wait learn that their partitions are back.
func (w *outageWatch) stalledWrite(ctx context.Context) error {
	// Every commit needs the app's record, so another session would gain nothing.
	overdue := slices.DeleteFunc(w.producer.Overdue(stallTime), func(tp record.TopicPartition) bool { return manifest.IsTopic(tp.Topic) })
	if topics, _ := conn.ByTopic(overdue); !w.checkLeaders(ctx, topics) {
		return nil
	}
	for _, tp := range overdue {
		if err := w.producer.Outage(tp); err != nil {
			return fmt.Errorf("a write holds up every task's commit: %w", err)
		}
	}
	return nil
}

// deletedInput finds a topic that a pattern has matched and that is gone. No offset in it can be committed.
func (w *outageWatch) deletedInput(ctx context.Context) error {
	plans := w.plans.Load()
	if plans == nil || w.atRest() {
		return nil
	}
	matched := map[string]bool{}
	for id, plan := range *plans {
		for _, in := range plan.TaskInputs(id.Sub, id.Partition) {
			if in.Node.Source.Pattern != nil {
				matched[in.Topic] = true
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, w.cluster.Timeout)
	defer cancel()
	// A broker can take a moment to hear of a new topic, so one answer is no proof.
	missing := slices.Sorted(maps.Keys(matched))
	for attempt := 1; ; attempt++ {
		found, err := w.cluster.Admin.Topics(ctx, missing...)
		missing = slices.DeleteFunc(missing, func(name string) bool { _, ok := found[name]; return ok })
		if err != nil || len(missing) == 0 {
			return nil //nolint:nilerr // Whatever is wrong will be met by a call that matters.
		} else if attempt == 2 {
			return fmt.Errorf("the input topic %s has been deleted", missing[0])
		}
		await.Sleep(ctx, stallTime/4)
	}
}

// follow takes the tasks that the controller has now.
func (w *outageWatch) follow(tasks map[assign.TaskID]*placedTask) {
	if !w.cluster.Graph.HasPattern() {
		return
	}
	plans := make(map[assign.TaskID]*graph.Plan, len(tasks))
	for id, t := range tasks {
		if t.plan != nil {
			plans[id] = t.plan
		}
	}
	w.plans.Store(&plans)
}

// initTransactions fences any predecessor on the same state directory, and settles its transaction.
//
// A transaction that has written to a partition cannot end while that cannot be written, nor can its id
// be used again. The session then takes a new id. The group's generation still fences the predecessor.
func (s *session) initTransactions(ctx context.Context, o produce.Options) error {
	first, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer time.AfterFunc(stallTime, func() {
		for began, ok := time.Now(), true; ok; ok = await.Sleep(first, stallTime) {
			cause, degraded := s.cluster.Admin.Trouble(first)
			if cause == nil && time.Since(began) >= failoverTime {
				cause = degraded
			}
			if cause != nil {
				s.cluster.Env.Logger.Warn("the last transaction may be waiting for a partition, so this session takes a new transactional id", "cause", cause)
				giveUp()
			}
		}
	}).Stop()
	err := s.producer.Init(first)
	if err == nil || first.Err() == nil || ctx.Err() != nil {
		return failure.IfRetriable(err)
	}
	o.TransactionalID += "-" + rand.Text()
	other, err := produce.New(s.cluster.Config.Producer(), s.cluster.Env, o)
	if err != nil {
		return err
	}
	s.producer.Close()
	s.producer = other
	return failure.IfRetriable(other.Init(ctx))
}
