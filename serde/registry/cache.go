package registry

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
)

// The bounds of caches.
const (
	maxTopics = 10_000
	maxIDs    = 1000 // of one topic
)

// cache keeps what was loaded without an error. A hit takes no lock, and callers that miss the
// same key at once share one load.
type cache[K comparable, V any] struct {
	limit   int
	entries atomic.Pointer[map[K]V] // replaced, never changed

	mu      sync.Mutex
	loading map[K]*load[V]
}

type load[V any] struct {
	done      chan struct{}
	value     V
	err       error
	abandoned bool // by a caller whose context ended, which says nothing to the others
}

func (c *cache[K, V]) peek(key K) (v V, ok bool) {
	if entries := c.entries.Load(); entries != nil {
		v, ok = (*entries)[key]
	}
	return v, ok
}

func (c *cache[K, V]) get(ctx context.Context, key K, fetch func() (V, error)) (V, error) {
	for {
		c.mu.Lock()
		v, ok := c.peek(key)
		l := c.loading[key]
		if !ok && l == nil {
			return c.loadAndUnlock(ctx, key, fetch)
		}
		c.mu.Unlock()
		if ok {
			return v, nil
		}
		select {
		case <-ctx.Done():
			return v, ctx.Err()
		case <-l.done:
			if !l.abandoned {
				return l.value, l.err
			}
		}
	}
}

func (c *cache[K, V]) loadAndUnlock(ctx context.Context, key K, fetch func() (V, error)) (V, error) {
	l := &load[V]{done: make(chan struct{}), err: errors.New("loading the schema panicked")}
	if c.loading == nil {
		c.loading = map[K]*load[V]{}
	}
	c.loading[key] = l
	c.mu.Unlock()

	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.err == nil {
			c.store(key, l.value)
		}
		l.abandoned = ctx.Err() != nil
		delete(c.loading, key)
		close(l.done)
	}()
	l.value, l.err = fetch()
	return l.value, l.err
}

func (c *cache[K, V]) store(key K, v V) {
	entries := map[K]V{}
	if old := c.entries.Load(); old != nil {
		entries = maps.Clone(*old)
	}
	for victim := range entries {
		if len(entries) < c.limit {
			break
		}
		delete(entries, victim)
	}
	entries[key] = v
	c.entries.Store(&entries)
}
