package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// A query is bound to a record one hop at a time. A task's output is acknowledged before it commits,
// and a commit flushes its caches. So once the group has a commit past the record, all that the
// record led to lies before the ends of the topics that the task writes, and those ends are the next
// hop's goal. The store's own tasks check the last goals against their disks.

// ErrBehind marks a read that was refused because the store has yet to show a position. Such an error
// is an [ErrUnavailable] too.
var ErrBehind = errors.New("the store has not reached the position")

func behind(reason string) error { return Unavailable("%w: %s", ErrBehind, reason) }

// Goal asks that all of a partition's records before an offset have been committed.
type Goal struct {
	record.TopicPartition
	Next int64
}

// Brokers is what a router needs of an [admin.Client].
type Brokers interface {
	Committed(ctx context.Context, group string, stable bool, tps []record.TopicPartition) (map[record.TopicPartition]record.Commit, error)
	Topics(ctx context.Context, names ...string) (map[string]admin.Topic, error)
	ConfirmedOffsets(ctx context.Context, which admin.Which, tps []record.TopicPartition) (map[record.TopicPartition]int64, error)
}

// UseBrokers lets the router follow positions from topic to topic.
func (r *Router) UseBrokers(b Brokers) { r.brokers.Store(&b) }

// missed says which goal some commits have not reached, or gives "". Within a release, a task can
// commit past records that still wait in a store.
func missed(goals []Goal, commits map[record.TopicPartition]record.Commit) string {
	for _, g := range goals {
		if c := commits[g.TopicPartition]; c.Offset < g.Next {
			return fmt.Sprintf("%s is committed up to offset %d, and must reach %d", g.TopicPartition, c.Offset, g.Next)
		} else if task.ReadReport(c).Releasing() {
			return fmt.Sprintf("the task that reads %s is releasing held results", g.TopicPartition)
		}
	}
	return ""
}

// pursuit follows one position to a store. It keeps what it has found, so that its goals stand still
// while it is tried again.
type pursuit struct {
	hops  []graph.Hop
	goals map[string][]Goal // by topic
}

// pursue returns the goals for the store's own tasks, once all the tasks before them have passed the
// options' positions on. It also returns the options with the patience that is left.
func (r *Router) pursue(ctx context.Context, o Options) (last []Goal, rest Options, err error) {
	if len(o.After) == 0 {
		return nil, o, nil
	}
	began, left := time.Now(), o.After
	var p *pursuit
	err = r.persist(ctx, o, func(ctx context.Context) (err error) {
		for ; len(left) > 0; left, p = left[1:], nil {
			if p == nil {
				if p, err = r.newPursuit(o.Store, left[0]); err != nil {
					return err
				}
			}
			for ; len(p.hops) > 0; p.hops = p.hops[1:] {
				if err := r.pass(ctx, p); err != nil {
					return err
				}
				if h := p.hops[0]; h.Last {
					last = append(last, p.goals[h.Topic]...)
				}
			}
		}
		return nil
	})
	// Enough is always left for one attempt, which can then say that the store is behind.
	all := cmp.Or(o.Patience, DefaultPatience)
	o.Patience = max(all-time.Since(began), all/4)
	return last, o, err
}

func (r *Router) newPursuit(store string, at record.Position) (*pursuit, error) {
	hops, count, err := r.instance.Hops(at.Topic, store)
	switch {
	case at.Offset < 0 || at.Partition < 0:
		return nil, fmt.Errorf("offset %d of %s names no record: a producer learns the offset only from a send that succeeds, with acks other than 0", at.Offset, at.TopicPartition)
	case err != nil:
		return nil, err
	case len(hops) == 0:
		return nil, fmt.Errorf("no record of the topic %q reaches the store, so it has no position there", at.Topic)
	case hops[0].Sub >= 0 && at.Partition >= count:
		return nil, behind(fmt.Sprintf("the app reads %d partitions of %s, and not yet %d", count, at.Topic, at.Partition))
	}
	return &pursuit{hops, map[string][]Goal{at.Topic: {{at.TopicPartition, max(at.Offset, at.Offset+1)}}}}, nil
}

// pass sets the goals of the topics that the first hop leads to, once its tasks have reached theirs.
func (r *Router) pass(ctx context.Context, p *pursuit) error {
	h := p.hops[0]
	if len(h.Next) == 0 {
		return nil
	}
	brokers := *r.brokers.Load()
	var from []record.TopicPartition
	for _, g := range p.goals[h.Topic] {
		from = append(from, g.TopicPartition)
	}
	commits, err := brokers.Committed(ctx, r.app, false, from)
	if err != nil {
		return unanswered(ctx, err)
	} else if reason := missed(p.goals[h.Topic], commits); reason != "" {
		return behind(reason)
	}
	topics, err := brokers.Topics(ctx, h.Next...)
	if err != nil {
		return unanswered(ctx, err)
	}
	var to []record.TopicPartition
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		for partition := range topics[name].Partitions {
			to = append(to, record.TopicPartition{Topic: name, Partition: partition})
		}
	}
	ends, err := brokers.ConfirmedOffsets(ctx, admin.End, to)
	if err != nil {
		return unanswered(ctx, err)
	} else if len(topics) < len(h.Next) {
		return Unavailable("the broker does not know all of the topics %q", h.Next)
	}
	for _, tp := range to {
		p.goals[tp.Topic] = append(p.goals[tp.Topic], Goal{tp, ends[tp]})
	}
	return nil
}

func unanswered(ctx context.Context, err error) error {
	if ctx.Err() == nil && failure.Permanent(err) {
		return err
	}
	return Unavailable("the brokers do not say how far the app has come: %s", err.Error()) // An attempt's deadline is not the caller's.
}
