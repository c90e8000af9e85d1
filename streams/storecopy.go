package streams

import (
	"context"
	"iter"
	"time"
)

// StoreCopy is a copy of a store's committed state, made without running the app. It lies in a temporary
// directory until Close, so it may be larger than memory. One goroutine uses it at a time.
type StoreCopy[K, V any] struct {
	_     of[K, V]
	plain *storeCopy
}

// LoadStore copies one of an app's stores from Kafka, to read it or to change it. The app only lends its
// topology and settings, and need never have run: its stores are then empty, and Commit seeds them.
//
// It takes [FromSavepoint], and [PartitionBy] for keys that the input's producers place by a rule of
// their own. The common clients' partitioners, and those in the topology, need no option.
func LoadStore[K, V any](ctx context.Context, app *App, store Store[K, V], opts ...Option) (*StoreCopy[K, V], error) {
	plain, err := loadStore(ctx, app, store.plain.orEmpty(), opts)
	if err != nil {
		return nil, err
	}
	return &StoreCopy[K, V]{plain: plain}, nil
}

// FromSavepoint has [LoadStore] read the savepoint in a directory, and not Kafka. That copy cannot be changed.
func FromSavepoint(dir string) Option { return Option{"FromSavepoint", dir} }

// Get returns a key's value, and whether it has one.
func (c *StoreCopy[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	found, err = c.plain.get(ctx, &key, &value)
	return value, found, err
}

// All yields the entries of one partition after another. An entry that cannot be decoded comes as an
// error, and the loop may go on past it. The copy must not be changed meanwhile.
func (c *StoreCopy[K, V]) All(ctx context.Context) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](c.plain.scan(ctx))
}

// Put sets a key's value in the copy. The row keeps its time, and a new one takes the store's latest.
func (c *StoreCopy[K, V]) Put(ctx context.Context, key K, value V) error {
	return c.plain.put(ctx, &key, &value, time.Time{})
}

// PutAt is Put with the row's time. In a versioned store it adds a version.
func (c *StoreCopy[K, V]) PutAt(ctx context.Context, key K, value V, at time.Time) error {
	return c.plain.put(ctx, &key, &value, at)
}

// Delete removes a key from the copy.
func (c *StoreCopy[K, V]) Delete(ctx context.Context, key K) error {
	return c.plain.put(ctx, &key, nil, time.Time{})
}

// Commit writes the changes to the store's changelog, all or none, and every instance has them at its
// next start. Nothing is sent downstream. It fails if the app is running, or has written the store
// since the copy was made.
//
// For an app that has never run, it also creates the topics, and commits where auto.offset.reset starts
// each input.
func (c *StoreCopy[K, V]) Commit(ctx context.Context) error { return c.plain.commit(ctx) }

// Close deletes the copy, with any changes that were not committed.
func (c *StoreCopy[K, V]) Close() error { return c.plain.close() }
