package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// fit plans from the counts and the manifest, which may be nil. Where a count has changed since that
// was written, the plan has yet to be completed by decideRoutings.
func (c *Cluster) fit(counts map[string]int32, m *manifest.Manifest) (*graph.Plan, error) {
	m, routings := m.Clone(), graph.Routings{}
	grown := func(in graph.Input) bool { return m.Inputs[in.Topic] > 0 && m.Inputs[in.Topic] < counts[in.Topic] }
	for _, h := range c.Graph.Homes(c.ApplicationID, counts, m.Routings) {
		// State that starts afresh, as after a reset, may read records from before its input grew.
		afresh := h.Tasks == 0 && slices.ContainsFunc(h.Inputs, grown)
		if afresh {
			for _, in := range h.Inputs {
				h.Tasks = cmp.Or(h.Fixed, max(h.Tasks, counts[in.Topic]))
			}
		}
		for _, in := range h.Inputs {
			r, count := m.Routings[in.Topic], counts[in.Topic]
			switch tasks := cmp.Or(h.Tasks, count); {
			case len(h.Sub.Stores) == 0 && r.Routers > 0:
				r.Routers = graph.GCD(r.Routers, count)
			case len(h.Sub.Stores) == 0:
				r.Tasks = 0
			case count < tasks && m.Topology == "" && !afresh:
				continue // No count goes down, so this state was never placed by that input's keys.
			case r.Routers > 0 || count != tasks || afresh && grown(in):
				r = graph.Routing{Tasks: tasks, Partitions: r.Partitions, Routers: graph.GCD(r.Routers, tasks, count), Partitioner: r.Partitioner}
			case h.Witnessed:
				continue
			default:
				r = graph.Routing{Tasks: tasks}
			}
			if r.Tasks > 0 || r.Partitions > 0 {
				routings[in.Topic] = r
			}
		}
	}
	return c.Graph.PlanRouted(c.ApplicationID, counts, routings)
}

// decideRoutings completes a plan that fit has made, for the leader. able says that every member can follow it.
func (c *Cluster) decideRoutings(ctx context.Context, draft *graph.Plan, counts map[string]int32, m *manifest.Manifest, able bool) (*graph.Plan, error) {
	m, routings := m.Clone(), maps.Clone(draft.Routings)
	for _, h := range c.Graph.Homes(c.ApplicationID, counts, m.Routings) {
		var w *witnesses
		for _, in := range h.Inputs {
			r, count := routings[in.Topic], counts[in.Topic]
			last := cmp.Or(r.Partitions, m.Inputs[in.Topic], count)
			changed := r.Routers > 0 && (r.Partitions != count || r.Partitioner == "") || len(h.Sub.Stores) == 0 && last < count && c.HasRecord()
			if r.Routers > 0 && !able {
				return nil, fmt.Errorf("the input %s has %d partitions and its state %d, but the group has an instance of the first release, which cannot route one to the other: "+
					"upgrade or stop every such instance, and start the app again", in.Topic, count, r.Tasks)
			}
			var err error
			if changed && w == nil {
				if w, err = c.sampleHome(ctx, h, counts, m); err != nil {
					return nil, failure.IfRetriable(err)
				}
			}
			switch {
			case r.Routers > 0 && changed:
				r, err = c.decideRouting(ctx, w, in, r, routings)
			case changed:
				r = w.decideMerge(ctx, in, r, last)
			}
			if err == nil && r.Routers > 0 && h.Tasks == 0 && draft.Restores(in) {
				err = c.requireUnread(ctx, in, count)
			}
			if err == nil && r.Mergers > 0 {
				var done bool
				if done, err = c.merged(ctx, in.Topic, r); done || !able {
					r.Mergers, r.Until = 0, nil
				}
			}
			if err != nil {
				return nil, err
			}
			if routings[in.Topic] = r; r.Tasks == 0 && r.Partitions == 0 {
				delete(routings, in.Topic)
			}
		}
	}
	return c.Graph.PlanRouted(c.ApplicationID, counts, routings)
}

// decideRouting finds the partitioner of a routed input, and how many routers keep its keys in order.
func (c *Cluster) decideRouting(ctx context.Context, w *witnesses, in graph.Input, r graph.Routing, routings graph.Routings) (graph.Routing, error) {
	if in.Node.Source.NewPlacer != nil && r.Partitioner == "" {
		r.Partitioner = graph.Custom
	}
	for _, other := range w.home.Inputs {
		if name := routings[other.Topic].Partitioner; name != graph.Custom {
			r.Partitioner = cmp.Or(r.Partitioner, name)
		}
	}
	if r.Partitioner == "" {
		name, known := w.partitioner(ctx, r.Tasks)
		if r.Partitioner = name; !w.home.Keyed && name == "" {
			r.Partitioner = graph.Unkeyed
		} else if !known {
			return r, fmt.Errorf("the input %s has %d partitions and its state %d, but its keys fit no known partitioner, so they cannot be routed to that state: "+
				"give its producers' partitioner to streams.PartitionBy in %s", in.Topic, w.counts[in.Topic], r.Tasks, in.Node.Label())
		}
	}
	first := r.Partitions == 0
	r.Partitions = w.counts[in.Topic]
	if first && w.home.Tasks == 0 && r.Tasks == r.Partitions && w.placedBy(ctx, in, r.Partitioner, r.Tasks) {
		return graph.Routing{Tasks: r.Tasks}, nil // Nothing is left from before it grew.
	}
	// It may have had other counts that nothing has recorded.
	for divisor := r.Routers; !w.placedBy(ctx, in, r.Partitioner, r.Routers); {
		for r.Routers--; divisor%r.Routers != 0; {
			r.Routers--
		}
	}
	if r.Partitioner != "" {
		c.Env.Logger.Info("an input is routed to its state", "topic", in.Topic, "partitions", r.Partitions, "tasks", r.Tasks, "routers", r.Routers, "partitioner", r.Partitioner)
	}
	return r, nil
}

// decideMerge keeps the order of the keys that have moved in an input with no state, which had last partitions.
func (w *witnesses) decideMerge(ctx context.Context, in graph.Input, r graph.Routing, last int32) graph.Routing {
	r.Partitions = w.counts[in.Topic]
	var unread, resumed bool
	for _, k := range w.inputs[in.Topic] {
		c := w.commits[k.TopicPartition]
		unread, resumed = unread || k.Partition < last && k.Offset >= c.Offset, resumed || c.Metadata != ""
	}
	// After a reset, the growth may be older than all that is left.
	if name, _ := w.partitioner(ctx, last); r.Mergers == 0 && (!unread || !resumed && name != "" && w.placedBy(ctx, in, name, r.Partitions)) {
		return r
	}
	r.Mergers, r.Until = graph.GCD(r.Mergers, last, r.Partitions), nil
	for _, tp := range partitionsOf(in.Topic, r.Partitions) {
		r.Until = append(r.Until, w.ends[tp])
	}
	return r
}

// requireUnread checks the input of a table that is its own changelog, and whose state starts afresh
// behind routers. Each task would restore the rows before the commits from one partition, not by key.
func (c *Cluster) requireUnread(ctx context.Context, in graph.Input, partitions int32) error {
	tps := partitionsOf(in.Topic, partitions)
	commits, err := c.LastCommits(ctx, tps)
	if err != nil {
		return failure.IfRetriable(err)
	}
	starts, _, err := c.Extent(ctx, tps)
	if err != nil || !slices.ContainsFunc(tps, func(tp record.TopicPartition) bool { return commits[tp].Offset > starts[tp] }) {
		return err
	}
	return fmt.Errorf("%s has SourceAsChangelog, and partitions were added before its state started afresh, so its rows reach their tasks only if all are read again: "+
		"run `freshet reset --input-topics %s --to earliest`", in.Node.Label(), in.Topic)
}

// merged reports whether the group has committed all that an input had when it grew.
func (c *Cluster) merged(ctx context.Context, topic string, r graph.Routing) (bool, error) {
	tps := partitionsOf(topic, int32(len(r.Until)))
	commits, err := c.Committed(ctx, false, tps)
	if err != nil {
		return false, failure.IfRetriable(err)
	}
	starts, ends, err := c.availableExtent(ctx, tps)
	return !slices.ContainsFunc(tps, func(tp record.TopicPartition) bool {
		end, listed := ends[tp]
		return !listed || max(commits[tp].Offset, starts[tp]) < min(r.Until[tp.Partition], end)
	}), failure.IfRetriable(err)
}

// WatchMerges asks for a rebalance when a merge that this instance has planned is over, until ctx ends.
func (m *Member) WatchMerges(ctx context.Context) {
	c := m.claims.cluster
	for await.Sleep(ctx, time.Second) {
		plan := c.planned.Load()
		if plan == nil {
			continue
		}
		for topic, r := range plan.Routings {
			if r.Mergers == 0 {
				continue
			}
			bounded, cancel := context.WithTimeout(ctx, c.Timeout)
			done, err := c.merged(bounded, topic, r)
			if cancel(); done && err == nil && c.planned.CompareAndSwap(plan, nil) {
				m.Rejoin()
			}
		}
	}
}

// forMembers leaves out what only the leader needs.
func forMembers(all graph.Routings) graph.Routings {
	routings := graph.Routings{}
	for topic, r := range all {
		if r.Until = nil; r.Partitions > 0 {
			routings[topic] = r
		}
	}
	return routings
}

// layoutOf is equal for routings under which each partition has the same task. It is empty if no count has changed.
func layoutOf(routings graph.Routings) string {
	if routings = forMembers(routings); len(routings) == 0 {
		return ""
	}
	text, _ := json.Marshal(routings) // No field can fail.
	return fmt.Sprintf("%016x", xxhash.Sum64(text))
}
