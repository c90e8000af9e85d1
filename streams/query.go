package streams

import (
	"context"
	"iter"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// ErrUnavailable is matched by a query's error if trying again later can succeed: the app is
// starting, a task is moving or restoring, or an instance cannot be reached.
var ErrUnavailable = query.ErrUnavailable

// ErrBehind is matched by the error of a query that is bound by [Query.After], if the store did not
// get that far within [QueryTimeout]. Such an error matches [ErrUnavailable] too.
var ErrBehind = query.ErrBehind

// Query reads a store's committed state while an app runs. It is safe for concurrent use, never
// holds up processing, and what it returns belongs to the caller.
//
// A partition on another instance is read from there, which takes application.server and a
// monitor with a token on each instance; see package monitor. A read is retried through a
// rebalance for [QueryTimeout], and then fails with [ErrUnavailable].
//
// An instance that is cut off from Kafka answers from its last commit for up to session.timeout.ms. One answer
// between instances may be 128 MiB at most.
type Query[K, V any] struct {
	_ of[K, V]
	r *reader
}

// Query returns a reader of the app's store of this name. It may be made before the app runs.
// It takes [AllowStale], [LocalOnly], [DefaultPartitioning] and [QueryTimeout].
func (s Store[K, V]) Query(app *App, opts ...Option) *Query[K, V] {
	return &Query[K, V]{r: newReader(app, s.plain, opts)}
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

// After returns a query whose reads show all that a record, and those before it in its partition, did
// to the store. They wait for that, or fail with [ErrBehind]. Pass a producer's receipt to read your own
// write, and call it again for each further record.
//
// The record is followed through repartitions, caches and the topics that the app both writes and
// reads, once round any loop. A result that waits for event time, as in [Final] or a join's grace
// period, is not waited for.
func (q *Query[K, V]) After(topic string, partition int32, offset int64) *Query[K, V] {
	return &Query[K, V]{r: q.r.after(topic, partition, offset)}
}

// Get returns a key's value, and whether it has one.
//
// It looks in the partition that Java's producer picks for the key, and then in all the others, so
// it finds a key however the input was partitioned. If several have it, that first one wins, and
// then the lowest.
func (q *Query[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	_, found, err = q.r.get(ctx, &key, layout.Latest, &value)
	return value, found, err
}

// GetAsOf returns the version of a key that was current at a time, in a versioned store.
func (q *Query[K, V]) GetAsOf(ctx context.Context, key K, at time.Time) (version Entry[K, V], found bool, err error) {
	if version.Time, found, err = q.r.getVersion(ctx, &key, at, &version.Value); found {
		version.Key = key
	}
	return version, found, err
}

// Version is a value that a key had from one time until just before another.
type Version[V any] struct {
	Value V
	// Until is zero for the key's present value.
	From, Until time.Time
}

// Versions yields the values that a key of a versioned store had at any time from first to last,
// oldest first. A zero time is no bound. A delete shows as a gap between two versions, and those that
// were replaced before the store's history are left out. It is a scan, as [Query.All] is.
//
//go:noinline
func (q *Query[K, V]) Versions(ctx context.Context, key K, first, last time.Time, opts ...Option) iter.Seq2[Version[V], error] {
	return func(yield func(Version[V], error) bool) {
		v := new(Version[V])
		q.r.versions(ctx, &key, first, last, opts, &v.Value, func(from, until time.Time, err error) bool {
			v.From, v.Until = from, until
			more := yield(*v, err)
			*v = Version[V]{}
			return more
		})
	}
}

// All yields the entries of every partition, ordered by the bytes of their keys. Like the other
// scans it takes [Reverse].
//
// A scan reads a page at a time, and holds about 4 MiB. It is no snapshot: an entry that is there
// throughout comes exactly once, with a value that it had meanwhile. An entry that cannot be decoded
// comes as an error, and the loop may go on past it. Any other error is the last item.
func (q *Query[K, V]) All(ctx context.Context, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](q.r.scan(ctx, opts))
}

// Range yields the entries with keys from first to last, both included. In a window or session
// store their Keys bound the key, and their Starts the windows; a zero Start is no bound.
func (q *Query[K, V]) Range(ctx context.Context, first, last K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](q.r.scan(ctx, opts, &first, &last))
}

// Prefix yields the entries whose key's bytes start with those of prefix.
func (q *Query[K, V]) Prefix(ctx context.Context, prefix K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return entries[K, V](q.r.scan(ctx, opts, &prefix))
}
