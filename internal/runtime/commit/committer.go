// Package commit makes the batches of sealed tasks durable: in Kafka, and then on the local disk,
// which thus never holds what Kafka has not committed.
//
// A [Committer] is handed its producer, group, disk and clock, so the engine and the test driver
// run the same one.
//
// Under at-least-once, a commit sends output, then changelogs from the last store written to the first, then
// offsets. An update that landed before its effects could make a replay look like a duplicate. The manifest
// topic's copy of the offsets comes last. Nothing orders such commits at the broker, so a task starts from the
// copy if that is the later, and after a request with no answer the offsets are repeated every five seconds
// until the next rebalance.
package commit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Producer is what a committer needs of a [produce.Producer].
type Producer interface {
	Send(ctx context.Context, records []record.Outgoing, done func(produce.Result)) error
	SendBatch(ctx context.Context, b *produce.Batch, done func(produce.Result)) error
	Flush(ctx context.Context) error
}

// Transactor is what exactly-once needs of it besides.
type Transactor interface {
	Begin() error
	SendOffsets(ctx context.Context, g produce.Group, offsets Offsets) error
	Commit(ctx context.Context) error
}

// Group is what a committer needs of a [group.Member].
type Group interface {
	Identity() group.Identity
	AwaitNewer(ctx context.Context, generation int32) (group.Identity, error)
	Commit(ctx context.Context, id group.Identity, offsets Offsets) error
}

// Disk is what it needs of a [state.DB].
type Disk interface {
	Commit(sealed ...*state.Sealed) error
}

// Options are what a committer works with.
type Options struct {
	Settings task.Settings
	Producer Producer
	// Transactor is nil under at-least-once.
	Transactor Transactor
	Group      Group
	Disk       Disk
	// Check, if set, can refuse each commit. It must return once its context has ended.
	Check func(context.Context, ...*Batch) error
	// Positions has each commit copied into the app's record.
	Positions bool
	// Search, if set, finds the records that brokers refuse.
	Search *Search
	// Senders is how many batches may be handed to the producer at once.
	Senders int
	// Fail hears at once of a record that has failed after it was sent. It must not block.
	Fail func(error)
}

// Committer owns a producer, and makes one commit at a time. After any error it must be discarded,
// with the tasks whose batches it took.
type Committer struct {
	options Options
	turn    *semaphore.Weighted
	settled func(produce.Result)
	failed  atomic.Bool
	rewound atomic.Pointer[rewoundError]
}

// New returns a committer with no transaction open.
func New(o Options) *Committer {
	if o.Check == nil {
		o.Check = func(context.Context, ...*Batch) error { return nil }
	}
	c := &Committer{options: o, turn: semaphore.NewWeighted(1)}
	c.settled = func(r produce.Result) {
		if r.Err != nil {
			o.Fail(c.explain(r.Err))
		}
	}
	return c
}

// Failed reports whether a write or a commit to Kafka has failed.
func (c *Committer) Failed() bool { return c.failed.Load() }

// Commit makes the batches durable.
func (c *Committer) Commit(ctx context.Context, batches ...*Batch) error {
	if c.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.turn.Release(1)
	var writes []*state.Sealed
	for _, b := range batches {
		for _, w := range b.Writes {
			writes = append(writes, w.Sealed)
		}
	}
	inKafka := c.commitInOrder
	if c.options.Transactor != nil {
		inKafka = c.commitTransaction
	}
	if err := inKafka(ctx, batches); err != nil {
		return fmt.Errorf("committing: %w", c.explain(err))
	}
	for _, b := range batches {
		c.options.Search.committed(b.Offsets)
	}
	return c.options.Disk.Commit(writes...)
}

// commitTransaction commits outputs, changelogs and offsets as one. The transaction is open only
// for this call, so no callback can outlast it.
//
// Offsets go into a transaction even when nothing else does. A plain offset commit carries no epoch,
// so one that the network delays could undo later transactions' offsets.
func (c *Committer) commitTransaction(ctx context.Context, batches []*Batch) error {
	tx := c.options.Transactor
	if err := tx.Begin(); err != nil {
		return err
	}
	checked := make(chan error, 1) // The check runs while the records are sent, and so delays no commit.
	go func() { checked <- c.options.Check(ctx, batches...) }()
	err := each(ctx, batches, c.options.Senders, func(b *Batch, ctx context.Context) error {
		err := c.sendOutput(ctx, b.Output)
		for i := 0; err == nil && i < len(b.Writes); i++ {
			err = c.sendChangelog(ctx, b.Writes[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := c.flushChangelogs(ctx); err != nil {
		return err
	}
	offsets := stamp(batches)
	if err := c.sendPositions(ctx, offsets); err != nil {
		return err
	}
	err = c.asMember(ctx, func(id group.Identity) error {
		return tx.SendOffsets(ctx, produce.Group{ID: c.options.Settings.ApplicationID, MemberID: id.MemberID, InstanceID: id.InstanceID, Generation: id.Generation}, offsets)
	})
	if err != nil {
		return err
	}
	if err := <-checked; err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// commitInOrder is at-least-once: outputs, then changelogs from the last effect to the first cause,
// then offsets. If a store's update landed before its effects, a replay could take the record for a
// duplicate, and the effects would be lost.
func (c *Committer) commitInOrder(ctx context.Context, batches []*Batch) error {
	if err := c.options.Check(ctx, batches...); err != nil {
		return err
	}
	var rounds [][]Writes
	previous := Offsets{}
	for _, b := range batches {
		if err := c.sendOutput(ctx, b.Output); err != nil {
			return err
		}
		round := 0
		for _, w := range slices.Backward(b.Writes) {
			if w.Log.Len() == 0 {
				continue
			}
			if round == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round] = append(rounds[round], w)
			round++
			maps.Copy(previous, b.Previous)
		}
	}
	if err := c.options.Producer.Flush(ctx); err != nil {
		return err
	}
	// Nothing fences a changelog write here. Committing the old offsets again at least stops an
	// instance that was evicted during a pause from writing stale values over its successor's.
	if len(previous) > 0 {
		if err := c.commitOffsets(ctx, previous); err != nil {
			return err
		}
	}
	for _, round := range rounds {
		for _, w := range round {
			if err := c.sendChangelog(ctx, w); err != nil {
				return err
			}
		}
		if err := c.flushChangelogs(ctx); err != nil {
			return err
		}
	}
	// The copy comes last, so that it only ever has offsets that the group has accepted. It can then
	// stand in for them where a request that the network delayed has moved them back.
	offsets := stamp(batches)
	if err := c.commitOffsets(ctx, offsets); err != nil {
		return err
	}
	return c.sendPositions(ctx, offsets)
}

func (c *Committer) commitOffsets(ctx context.Context, offsets Offsets) error {
	return c.asMember(ctx, func(id group.Identity) error { return c.options.Group.Commit(ctx, id, offsets) })
}

// asMember commits under the current generation. One that a rebalance has just ended is no reason
// to abort: the tasks stay ours until we give them up, so the commit is made under the next.
func (c *Committer) asMember(ctx context.Context, commit func(group.Identity) error) error {
	for id := c.options.Group.Identity(); ; {
		err := commit(id)
		if !codes.CallsFor(err, codes.Rejoin) {
			return err
		}
		if id, err = c.options.Group.AwaitNewer(ctx, id.Generation); err != nil {
			return err
		}
	}
}

// each calls f for the items, on at most limit goroutines, and returns the first error.
func each[T any](ctx context.Context, items []T, limit int, f func(T, context.Context) error) error {
	if min(limit, len(items)) < 2 {
		for _, item := range items {
			if err := f(item, ctx); err != nil {
				return err
			}
		}
		return nil
	}
	var calls errgroup.Group
	calls.SetLimit(limit)
	for _, item := range items {
		calls.Go(func() error { return f(item, ctx) })
	}
	return calls.Wait()
}
