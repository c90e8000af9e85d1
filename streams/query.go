package streams

import (
	"context"
	"iter"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// ErrUnavailable is matched by a query's error if trying again later can succeed: the app is
// starting, a task is moving or restoring, or an instance cannot be reached.
var ErrUnavailable = query.ErrUnavailable

// Query reads a store's committed state while an app runs. It is safe for concurrent use, never
// holds up processing, and what it returns belongs to the caller.
//
// A partition on another instance is read from there, which takes application.server and a
// monitor with a token on each instance; see package monitor. A read is retried through a
// rebalance for [QueryTimeout], and then fails with [ErrUnavailable].
type Query[K, V any] struct {
	r      *reader
	key    serde.Serde[K]
	keys   codec.Codec[K]
	values codec.Codec[V]
}

// Query returns a reader of the app's store of this name. It may be made before the app runs.
// It takes [AllowStale], [LocalOnly], [DefaultPartitioning] and [QueryTimeout].
func (s Store[K, V]) Query(app *App, opts ...Option) *Query[K, V] {
	return &Query[K, V]{newReader(app, s.name, s.key, s.value, opts), s.key, codec.New(s.key), codec.New(s.value)}
}

// AllowStale lets a query read a standby, or a copy that is being restored, when a partition's
// owner cannot answer. Such a copy may lack up to acceptable.recovery.lag of the changes it knows of.
func AllowStale() Option { return Option{"AllowStale", true} }

// LocalOnly limits a query to the partitions that are assigned to this instance. The keys of the
// others read as absent.
func LocalOnly() Option { return Option{"LocalOnly", true} }

// DefaultPartitioning promises a query that each key is in the partition that Java's producer
// would pick. A missing key, or a range of one key's windows, then costs a read of that partition
// alone, and does not depend on any other instance.
func DefaultPartitioning() Option { return Option{"DefaultPartitioning", true} }

// QueryTimeout bounds each Get, and each page of a scan, with its retries. The default is 10 seconds.
func QueryTimeout(d time.Duration) Option { return Option{"QueryTimeout", d} }

// Get returns a key's value, and whether it has one.
//
// It looks in the partition that Java's producer picks for the key, and then in all the others, so
// it finds a key however the input was partitioned. If several have it, that first one wins, and
// then the lowest.
func (q *Query[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	e, found, err := q.get(ctx, key, layout.Latest)
	return e.Value, found, err
}

// GetAsOf returns the version of a key that was current at a time, in a versioned store.
func (q *Query[K, V]) GetAsOf(ctx context.Context, key K, at time.Time) (version Entry[K, V], found bool, err error) {
	if err := q.r.needVersions(); err != nil {
		return version, false, err
	}
	return q.get(ctx, key, at.UnixMilli())
}

func (q *Query[K, V]) get(ctx context.Context, k K, asOf int64) (e Entry[K, V], found bool, err error) {
	key, err := q.encode(ctx, k)
	if err != nil {
		return e, false, err
	}
	stored, found, err := q.r.get(ctx, key, asOf)
	if !found {
		return e, false, err
	}
	e = Entry[K, V]{Key: k, Time: time.UnixMilli(stored.Time)}
	e.Value, err = q.values.Decode(q.r.context(ctx, false), stored.Value)
	return e, err == nil, q.r.serdeError("decoding a value", err)
}

// All yields the entries of every partition, ordered by the bytes of their keys. Like the other
// scans it takes [Reverse].
//
// A scan reads a page at a time, and holds about 4 MiB. It is no snapshot: an entry that is there
// throughout comes exactly once, with a value that it had meanwhile. An entry that cannot be decoded
// comes as an error, and the loop may go on past it. Any other error is the last item.
func (q *Query[K, V]) All(ctx context.Context, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, opts)
}

// Range yields the entries with keys from first to last, both included. In a window or session
// store their Keys bound the key, and their Starts the windows; a zero Start is no bound.
func (q *Query[K, V]) Range(ctx context.Context, first, last K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, opts, first, last)
}

// Prefix yields the entries whose key's bytes start with those of prefix.
func (q *Query[K, V]) Prefix(ctx context.Context, prefix K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, opts, prefix)
}

func (q *Query[K, V]) scan(ctx context.Context, opts []Option, bounds ...K) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		sel := selectKeys(q.key, func(k K) ([]byte, error) { return q.encode(ctx, k) }, bounds)
		q.r.scan(ctx, sel, opts, func(stored query.Entry, err error) bool {
			if err != nil {
				return yield(Entry[K, V]{}, err)
			}
			return yield(q.decode(ctx, stored))
		})
	}
}

func (q *Query[K, V]) encode(ctx context.Context, k K) ([]byte, error) {
	if q.r.err != nil {
		return nil, q.r.err
	}
	key, err := q.keys.Encode(q.r.context(ctx, true), k)
	if err == nil && key == nil {
		err = errNullKey
	}
	return key, q.r.serdeError("encoding a key", err)
}

func (q *Query[K, V]) decode(ctx context.Context, stored query.Entry) (e Entry[K, V], err error) {
	e.Time = time.UnixMilli(stored.Time)
	if e.Key, err = q.keys.Decode(q.r.context(ctx, true), stored.Key); err != nil {
		return e, q.r.serdeError("decoding a key", err)
	}
	e.Value, err = q.values.Decode(q.r.context(ctx, false), stored.Value)
	return e, q.r.serdeError("decoding a value", err)
}
