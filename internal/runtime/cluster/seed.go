package cluster

import (
	"context"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Draft returns the tasks that the app would have, given its manifest, which may be nil. It changes nothing.
func (c *Cluster) Draft(ctx context.Context, m *manifest.Manifest) (*graph.Plan, error) {
	plan, _, err := c.plan(ctx, func(map[string]int32) *manifest.Manifest { return m })
	return plan, err
}

// Found does for a stopped app what its first start would, up to the processing of records: it creates
// the topics and the record, and commits where each input starts. It may be repeated.
func (c *Cluster) Found(ctx context.Context, consumer Prober, clientID string) error {
	if _, err := c.OpenRecord(ctx, clientID); err != nil {
		return err
	}
	plan, err := c.prepareTopics(ctx, false, true)
	if err != nil {
		return err
	}
	starts := commit.Offsets{}
	for sub, count := range plan.Tasks {
		for partition := range count {
			at, err := c.FindStart(ctx, consumer, plan, assign.TaskID{Sub: sub, Partition: partition})
			if err != nil {
				return err
			}
			for tp, start := range at.Commits {
				if _, committed := at.Last[tp]; !committed {
					starts[tp] = start
				}
			}
		}
	}
	if len(starts) == 0 {
		return nil
	}
	if err := c.Admin.SetCommitted(ctx, c.ApplicationID, starts); err != nil {
		return err
	}
	return c.opened().client.SetPositions(ctx, starts)
}

// AddChangelog creates that of a store which the app has yet to run with. The manifest stays as it is,
// so the next leader accepts the store only if it has been filled by then.
func (c *Cluster) AddChangelog(ctx context.Context, store string, partitions int32) error {
	topics := internalTopics(c.Graph, c.ApplicationID)
	t := topics[slices.IndexFunc(topics, func(t internalTopic) bool { return t.store != nil && t.store.Name == store })]
	return c.createTopics(ctx, []admin.Spec{{
		Name: t.name, Partitions: partitions, Configs: c.topicConfig(t), Replication: int16(c.Config.Streams().Int(config.ReplicationFactor)),
	}})
}
