package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
)

const (
	atLeastOnce = config.ProcessingGuarantee + "=" + config.AtLeastOnce
	exactlyOnce = config.ProcessingGuarantee + "=" + config.ExactlyOnceV2
)

// example is a program that the harness builds.
type example struct {
	name            string
	inputs, outputs []string
}

func (e example) topics() []string { return slices.Concat(e.inputs, e.outputs) }

// app is an example under one application.id. Its user must close it.
type app struct {
	example
	h         *harness
	id        string
	settings  []string
	instances map[string]*instance
	// flags are the example's own. If they make it bounded, an instance may end by itself with success.
	flags   []string
	bounded bool
}

func (h *harness) newApp(e example, id string, settings ...string) *app {
	return &app{example: e, h: h, id: id, settings: settings, instances: map[string]*instance{}}
}

func (a *app) close() {
	for _, in := range a.instances {
		in.kill()
	}
}

// reached returns nil if the app has committed up to ends.
func (a *app) reached(ctx context.Context, ends observe.Offsets) error {
	behind, err := a.h.observer.Behind(ctx, a.id, ends, a.inputs)
	if err == nil && len(behind) > 0 {
		err = fmt.Errorf("the app %s is behind by %v", a.id, behind)
	}
	return err
}

// settle waits until the app has committed all input, and nothing more is written.
func (a *app) settle(ctx context.Context) error {
	return a.h.observer.Settle(ctx, "the app "+a.id+" to finish", patience, a.reached)
}

// owners has the member that each partition is assigned to.
type owners map[observe.Partition]string

// owners returns an error while the group is not stable.
func (a *app) owners(ctx context.Context) (owners, error) {
	groups, err := a.h.observer.Admin.DescribeGroups(ctx, a.id)
	if err = errors.Join(err, groups.Error()); err != nil {
		return nil, err
	}
	if state := groups[a.id].State; state != "Stable" {
		return nil, fmt.Errorf("the state of the group %s is %q", a.id, state)
	}
	o := owners{}
	for _, m := range groups[a.id].Members {
		assigned, ok := m.Assigned.AsConsumer()
		if !ok {
			return nil, fmt.Errorf("the assignment of %s cannot be read", m.MemberID)
		}
		for _, t := range assigned.Topics {
			for _, p := range t.Partitions {
				o[observe.Partition{Topic: t.Topic, Number: p}] = m.MemberID
			}
		}
	}
	return o, nil
}

// awaitMembers waits until every topic is wholly assigned, and shared by n members.
func (a *app) awaitMembers(ctx context.Context, n int) (o owners, err error) {
	err = observe.Await(ctx, fmt.Sprintf("%d members to share the app %s", n, a.id), patience, func(ctx context.Context) (err error) {
		if o, err = a.owners(ctx); err != nil {
			return err
		}
		byTopic := map[string][]string{a.inputs[0]: nil}
		for p, member := range o {
			byTopic[p.Topic] = append(byTopic[p.Topic], member)
		}
		for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
			members := byTopic[topic]
			if slices.Sort(members); len(members) < partitions || len(slices.Compact(slices.Clone(members))) != n {
				return fmt.Errorf("the partitions of %s are with %v", topic, members)
			}
		}
		return nil
	})
	return o, err
}
