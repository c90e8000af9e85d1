package offline

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
)

// OpenSavepoint reads what a savepoint has recorded of its app.
func OpenSavepoint(ctx context.Context, place savepoint.Place) (*App, error) {
	s, err := savepoint.Open(ctx, place)
	if err != nil {
		return nil, err
	}
	return &App{ID: s.ApplicationID, Manifest: s.Manifest, Commits: s.Commits(), Source: saved{s}}, nil
}

// saved is a savepoint as a [Source].
type saved struct{ *savepoint.Savepoint }

func (s saved) Partitions(_ context.Context, topic string) (int32, error) {
	if t := s.Topic(topic); t != nil {
		return int32(len(t.Partitions)), nil
	}
	return 0, nil
}

func (s saved) Read(ctx context.Context, store *Store, partition int32, _ commit.Offsets, apply func(*record.Record) error) error {
	t := s.Topic(store.Topic)
	if store.logged() {
		return s.Savepoint.Read(ctx, t, partition, apply)
	} else if !graph.IsRouted(t.Name) {
		return s.Missing(store)
	}
	return s.Savepoint.Read(ctx, t, partition, func(r *record.Record) error {
		if r.Offset >= t.Partitions[partition].Processed {
			return nil
		}
		return apply(r)
	})
}

func (saved) Missing(store *Store) error {
	return fmt.Errorf("the savepoint does not have the store %s, whose rows are in the topic %s: read it from Kafka", store.Name, store.Topic)
}
