package global

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
)

// followPause is the least time between commits while following. An update that comes after a
// pause is committed at once.
const followPause = 10 * time.Millisecond

// Follow applies updates until ctx ends or the manager is closed, and then returns nil. It rides
// out outages of any length. After an error the stores stay as they were last committed, and
// Follow only returns that error again.
func (m *Manager) Follow(ctx context.Context) error {
	return m.exclusively(ctx, func(ctx context.Context) error {
		if !m.ready.Load() {
			return ErrNotReady
		}
		if m.failure != nil {
			return m.failure
		}
		if !m.subscribed {
			m.subscribeAll()
		}
		defer m.unsubscribe()
		m.failure = errors.Join(m.follow(ctx), m.commit())
		return m.failure
	})
}

// growth is a topic that has gained partitions, with the start offsets of all.
type growth struct {
	store  *store
	starts []int64
}

func (m *Manager) follow(ctx context.Context) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	grown := make(chan growth)
	for _, s := range m.stores {
		known := int32(len(s.feeds))
		watchers.Go(func() { m.watch(ctx, s, known, grown) })
	}

	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case g := <-grown:
			m.log.Info("a global topic has new partitions", "topic", g.store.Topic, "partitions", len(g.starts))
			for _, start := range g.starts[len(g.store.feeds):] {
				m.subscribe(g.store.addFeed(start, start))
			}
			m.publish()
		case <-m.inbox.filled:
			began := time.Now()
			if err := m.drain(ctx); err != nil {
				return err
			}
			if err := m.commit(); err != nil {
				return err
			}
			time.Sleep(followPause - time.Since(began))
		}
	}
	return nil
}

// watch looks for new partitions every metadata.max.age.ms.
func (m *Manager) watch(ctx context.Context, s *store, known int32, grown chan<- growth) {
	for await.Sleep(ctx, m.metadataAge) {
		var starts []int64
		info, err := m.lookup.partitions(ctx, s.Topic)
		if err == nil && info.partitions > known && info.id == s.topicID {
			starts, err = m.lookup.offsets(ctx, s.Topic, info.partitions, logStart)
		}
		if err != nil && ctx.Err() == nil {
			m.log.Warn("could not check a global topic for new partitions", "topic", s.Topic, "error", err)
		}
		if err == nil && starts != nil {
			known = info.partitions
			select {
			case <-ctx.Done():
			case grown <- growth{s, starts}:
			}
		}
	}
}
