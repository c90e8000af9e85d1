package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// internalTopic is a changelog, or a topic that one of the app's sources reads.
type internalTopic struct {
	name   string
	sub    int
	store  *layout.Spec
	source *graph.Internal
	// rows is set for a routed topic that a store is restored from.
	rows bool
}

func internalTopics(g *graph.Graph, applicationID string) []internalTopic {
	var topics []internalTopic
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			if n.Source != nil && n.Source.Internal != nil {
				topics = append(topics, internalTopic{name: n.Source.Internal.Name(applicationID), sub: sub.ID, source: n.Source.Internal})
			}
		}
		for _, spec := range sub.Stores {
			if spec.Logged() {
				topics = append(topics, internalTopic{name: spec.Changelog(applicationID), sub: sub.ID, store: spec})
			}
		}
	}
	return topics
}

// routedTopics lists the internal topics that a plan adds.
func routedTopics(plan *graph.Plan) (topics []internalTopic) {
	for sub, inputs := range plan.Inputs {
		for _, in := range inputs {
			if in.From != "" {
				topics = append(topics, internalTopic{name: in.Topic, sub: sub, source: new(graph.Internal), rows: plan.Restores(in)})
			}
		}
	}
	return topics
}

// InternalTopics lists the names of an app's changelogs and repartition topics.
func InternalTopics(g *graph.Graph, applicationID string) (names []string) {
	for _, t := range internalTopics(g, applicationID) {
		names = append(names, t.name)
	}
	return names
}

// partitionCounts looks up the topics that a plan depends on.
func (c *Cluster) partitionCounts(ctx context.Context) (counts map[string]int32, err error) {
	topics := map[string]admin.Topic{}
	if c.Graph.HasPattern() {
		if topics, err = c.Admin.AllTopics(ctx); err != nil {
			return nil, failure.IfRetriable(err)
		}
		// A pattern must not feed the app its own dead letters, or any app's record.
		maps.DeleteFunc(topics, func(name string, _ admin.Topic) bool { return name == c.DeadLetterTopic || manifest.IsTopic(name) })
	}
	// Only a question by name proves that a topic is missing.
	names := slices.Concat(c.Graph.InputTopics(c.ApplicationID), InternalTopics(c.Graph, c.ApplicationID))
	slices.Sort(names)
	named, err := c.Admin.Topics(ctx, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return topics[name].Partitions > 0 })...)
	maps.Copy(topics, named)
	counts = map[string]int32{}
	for name, t := range topics {
		counts[name] = t.Partitions
	}
	return counts, failure.IfRetriable(err)
}

// plan fits the topology to the cluster and the manifest, and returns the counts that it found.
func (c *Cluster) plan(ctx context.Context, manifestFor func(counts map[string]int32) *manifest.Manifest) (*graph.Plan, map[string]int32, error) {
	for attempt := 1; ; attempt++ {
		counts, err := c.partitionCounts(ctx)
		if err != nil {
			return nil, nil, err
		}
		// A broker can take a moment to hear of a new topic, so one answer is no proof of a mistake.
		plan, err := c.fit(counts, manifestFor(counts))
		if err == nil || attempt == 4 || !await.Sleep(ctx, 250*time.Millisecond) {
			return plan, counts, err
		}
	}
}

// prepareTopics plans the tasks, checks the internal topics, creates the missing ones, and brings the
// manifest up to date. running says that some member has tasks, and able that all can follow routings.
func (c *Cluster) prepareTopics(ctx context.Context, running, able bool) (*graph.Plan, error) {
	m, err := c.readManifest(ctx)
	if err != nil {
		return nil, err
	}
	plan, counts, err := c.plan(ctx, func(map[string]int32) *manifest.Manifest { return m })
	if err == nil {
		plan, err = c.decideRoutings(ctx, plan, counts, m, able)
	}
	if err != nil {
		return nil, err
	}
	routed := routedTopics(plan)
	for _, t := range routed {
		found, err := c.Admin.Topics(ctx, t.name)
		if err != nil {
			return nil, failure.IfRetriable(err)
		}
		counts[t.name] = found[t.name].Partitions
	}
	var missing []admin.Spec
	var errs []error
	for _, t := range append(internalTopics(c.Graph, c.ApplicationID), routed...) {
		want := plan.Partitions[t.name]
		if t.store != nil {
			want = plan.Tasks[t.sub]
		}
		switch have := counts[t.name]; have {
		case want:
		case 0:
			missing = append(missing, admin.Spec{
				Name: t.name, Partitions: want, Configs: c.topicConfig(t), Replication: int16(c.Config.Streams().Int(config.ReplicationFactor)),
			})
		default:
			errs = append(errs, fmt.Errorf("the internal topic %s has %d partitions, but must have %d like the rest of its state, or keys would not meet: "+
				"use a new application.id, or run `freshet reset`", t.name, have, want))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if err := c.checkForms(m); err != nil {
		return nil, err
	}
	if err := c.checkContinuity(ctx, plan, counts, m, running); err != nil {
		return nil, err
	}
	if err := c.createTopics(ctx, missing); err != nil {
		return nil, err
	}
	return plan, c.updateManifest(ctx, m, plan)
}

// GrownInput is the error for a witness of a sub-topology's number of tasks that disagrees with the plan.
func GrownInput(witness string, count int64, plan *graph.Plan, sub int) error {
	var names []string
	for _, in := range plan.Inputs[sub] {
		names = append(names, in.Topic)
	}
	return fmt.Errorf("%s %d partitions, but its input (%s) now has %d, so keys would no longer meet their state: use a new application.id, or run `freshet reset`",
		witness, count, strings.Join(names, ", "), plan.Tasks[sub])
}

// Written reports whether anything has ever been written to a topic, and gives its ID.
func (c *Cluster) Written(ctx context.Context, name string) (id [16]byte, written bool, err error) {
	topics, err := c.Admin.Topics(ctx, name)
	if err != nil {
		return id, false, err
	}
	ends, err := c.Ends(ctx, partitionsOf(name, topics[name].Partitions))
	for _, end := range ends {
		written = written || end > 0
	}
	return topics[name].ID, written, err
}

func inputPartitions(plan *graph.Plan) (tps []record.TopicPartition) {
	for topic, n := range plan.Partitions {
		tps = append(tps, partitionsOf(topic, n)...)
	}
	return tps
}

func partitionsOf(topic string, n int32) []record.TopicPartition {
	tps := make([]record.TopicPartition, n)
	for p := range n {
		tps[p] = record.TopicPartition{Topic: topic, Partition: p}
	}
	return tps
}
