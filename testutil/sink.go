package testutil

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-go/freshet/streams"
)

// Sink is a [streams.Sink] in memory, to stand in for a database. Its zero value is empty. It is safe
// for concurrent use.
type Sink[K, V any] struct {
	mu          sync.Mutex
	records     []streams.Record[K, V]
	checkpoints map[string]string
}

// Records returns what has been written, in that order.
func (s *Sink[K, V]) Records() []streams.Record[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

// Checkpoint implements [streams.Sink].
func (s *Sink[K, V]) Checkpoint(_ context.Context, id string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checkpoints[id], nil
}

// Write implements [streams.Sink].
func (s *Sink[K, V]) Write(_ context.Context, b streams.Batch[K, V]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkpoints[b.ID] != b.From {
		return fmt.Errorf("the checkpoint %s has changed", b.ID)
	}
	if s.checkpoints == nil {
		s.checkpoints = map[string]string{}
	}
	s.checkpoints[b.ID], s.records = b.To, append(s.records, b.Records...)
	return nil
}
