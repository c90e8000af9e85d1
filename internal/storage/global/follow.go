package global

import (
	"context"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/storage/replay"
)

// followCommitInterval is the least time between commits while following. An update that comes
// after a pause is committed at once.
const followCommitInterval = 10 * time.Millisecond

// Follow applies updates until ctx ends or the manager is closed, and then returns nil. It rides
// out outages of any length. After an error the stores stay as they were last committed, and
// Follow only returns that error again.
func (m *Manager) Follow(ctx context.Context) error {
	return m.exclusively(ctx, func(ctx context.Context) error {
		if !m.ready.Load() {
			return ErrNotReady
		}
		if m.failure == nil {
			m.failure = m.eachStore(ctx, m.follow)
		}
		return m.failure
	})
}

// follow replays a store's topic, and starts a new replay whenever the topic has grown.
func (m *Manager) follow(ctx context.Context, s *store) error {
	for ctx.Err() == nil {
		known := int32(len(s.committed))
		r := s.start(ctx, followCommitInterval)
		running, cancel := context.WithCancel(ctx)
		go func() {
			<-r.Done()
			cancel()
		}()
		starts := m.awaitNewPartitions(running, s, known)
		if err := s.stop(r); err != nil || starts == nil {
			return err
		}
		m.log.Info("a global topic has new partitions", "topic", s.Topic, "partitions", len(starts))
		partitions := slices.Clone(s.committed)
		for _, start := range starts[known:] {
			partitions = append(partitions, replay.NewCursor(start, start))
		}
		s.setPartitions(partitions)
	}
	return nil
}

// awaitNewPartitions looks every metadata.max.age.ms. It returns the start offsets of all the
// partitions, or nil when ctx ends.
func (m *Manager) awaitNewPartitions(ctx context.Context, s *store, known int32) []int64 {
	for await.Sleep(ctx, m.metadataAge) {
		info, err := m.lookup.partitions(ctx, s.Topic)
		if err == nil && info.partitions > known && info.id == s.topicID {
			var starts []int64
			if starts, err = m.lookup.offsets(ctx, s.Topic, info.partitions, logStart); err == nil {
				return starts
			}
		}
		if err != nil && ctx.Err() == nil {
			m.log.Warn("could not check a global topic for new partitions", "topic", s.Topic, "error", err)
		}
	}
	return nil
}
