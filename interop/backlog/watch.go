package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/interop/observe"
)

// glance is the time between looks at a run that is over in seconds.
const glance = 20 * time.Millisecond

// only returns the offsets of some topics.
func only(all observe.Offsets, topics ...string) observe.Offsets {
	some := maps.Clone(all)
	maps.DeleteFunc(some, func(p observe.Partition, _ int64) bool { return !slices.Contains(topics, p.Topic) })
	return some
}

// watch shows look who has which partition, and then how much is left of each, until it is done.
// It leaves out the moments at which the group is not stable.
func (a *app) watch(ctx context.Context, ends observe.Offsets, look func(o owners, left observe.Offsets) (done bool)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("hang: the app is not working off its backlog"))
	defer cancel()
	for {
		if o, err := a.owners(ctx); err == nil {
			if left, err := a.h.observer.Behind(ctx, a.id, ends, a.inputs); err == nil && look(o, left) {
				return nil
			}
		}
		if err := observe.Sleep(ctx, glance); err != nil {
			return err
		}
	}
}

// creditWork requires that each instance commit some of the orders and payments. A member gets
// credit for a partition's progress between two looks if it had the partition at both.
func (a *app) creditWork(ctx context.Context, s scenario, ends observe.Offsets) error {
	work, ends := map[string]int64{}, only(ends, "orders", "order-payments")
	var had owners
	var wasLeft observe.Offsets
	err := a.watch(ctx, ends, func(o owners, left observe.Offsets) bool {
		for p, member := range o {
			if done := wasLeft[p] - left[p]; done > 0 && had[p] == member {
				work[member] += done
			}
		}
		had, wasLeft = o, left
		return len(left) == 0
	})
	if err != nil {
		return err
	}
	a.h.logf("%s: of %d orders and payments, the instances committed %v", s.name, ends.Sum(), slices.Sorted(maps.Values(work)))
	if len(work) != len(s.instances) {
		return fmt.Errorf("%d instances did work, not %d", len(work), len(s.instances))
	}
	return nil
}

// killMidway kills an instance once every member has committed orders. It requires that each still
// had orders to commit afterwards, since it cannot tell which member was the victim.
func (a *app) killMidway(ctx context.Context, s scenario, ends observe.Offsets) error {
	// At full speed, the first commit could cover the whole backlog.
	for _, in := range a.instances {
		defer in.slow(ctx)()
	}
	ends = only(ends, "orders")
	var had owners
	count := func(match func(observe.Partition) bool) int {
		members := map[string]bool{}
		for p := range ends {
			if member := had[p]; member != "" && match(p) {
				members[member] = true
			}
		}
		return len(members)
	}
	err := a.watch(ctx, ends, func(o owners, left observe.Offsets) bool {
		had = o
		return count(func(p observe.Partition) bool { return left[p] < ends[p] }) == len(s.instances)
	})
	if err != nil {
		return err
	}
	a.instances[s.instances[0]].kill()
	left, err := a.h.observer.Behind(ctx, a.id, ends, a.inputs)
	if err != nil {
		return err
	}
	a.h.logf("%s: kill -9 with %d of %d orders committed", s.name, ends.Sum()-left.Sum(), ends.Sum())
	if count(func(p observe.Partition) bool { return left[p] > 0 }) < len(s.instances) {
		return errors.New("the kill came too late to prove anything")
	}
	return nil
}
