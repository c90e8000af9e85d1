package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// ChangedInputError ends a session whose input has gained partitions, or was made again.
type ChangedInputError struct{ topic, change string }

func (e *ChangedInputError) Error() string { return "the input " + e.topic + " " + e.change }

// CheckInputs fails if work since the last commit may rest on an input as it no longer is. Producers move
// keys as soon as they learn of more partitions, so a task may have had another's keys, or lacked its own.
// And a task that takes a new topic for the old one may believe that it has read all of it.
func (m *Member) CheckInputs(ctx context.Context, batches ...*commit.Batch) error {
	if plan := m.claims.plan.Load(); plan != nil {
		return m.claims.cluster.checkInputs(ctx, plan, batches...)
	}
	return nil
}

func (c *Cluster) checkInputs(ctx context.Context, plan *graph.Plan, batches ...*commit.Batch) error {
	var outside []string
	for _, in := range slices.Concat(plan.Inputs...) {
		if !in.Internal() {
			outside = append(outside, in.Topic)
		}
	}
	topics, err := c.Admin.Topics(ctx, outside...)
	for name, t := range topics {
		if planned := plan.Partitions[name]; t.Partitions > planned {
			change := fmt.Sprintf("has grown from %d to %d partitions, and keys may have moved since the last commit", planned, t.Partitions)
			return failure.Transient(&ChangedInputError{name, change})
		}
	}
	for _, b := range batches {
		if b.Origin == nil {
			continue
		}
		for name, id := range b.Origin.TopicIDs {
			if lineage.TopicID(id).Differs(topics[name].ID) {
				return failure.Transient(&ChangedInputError{name, "was deleted and created again"})
			}
		}
	}
	return failure.IfRetriable(err)
}
