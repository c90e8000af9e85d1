package streams

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/codec"
	"github.com/freshet-go/freshet/internal/engine"
	"github.com/freshet-go/freshet/internal/query"
	"github.com/freshet-go/freshet/internal/store"
	"github.com/freshet-go/freshet/serde"
)

func init() { bridge.Engine = func(app any) *engine.Engine { return app.(*App).engine } }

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
	router  *query.Router
	options query.Options
	spec    *store.Spec
	topic   string // for the serdes
	key     serde.Serde[K]
	keys    codec.Codec[K]
	values  codec.Codec[V]
	windows bool  // the store orders its keys apart from their windows
	err     error // returned by every read
}

// Query returns a reader of the app's store of this name. It may be made before the app runs.
// It takes [AllowStale], [LocalOnly], [DefaultPartitioning] and [QueryTimeout].
func (s Store[K, V]) Query(app *App, opts ...Option) *Query[K, V] {
	c := newCall("Query", opts)
	q := &Query[K, V]{key: s.key, keys: codec.New(s.key), values: codec.New(s.value), options: query.Options{
		Store: s.name, Stale: flag(c, "AllowStale"), Local: flag(c, "LocalOnly"), HomeOnly: flag(c, "DefaultPartitioning"),
	}}
	if d, ok := option[time.Duration](c, "QueryTimeout"); ok {
		if q.options.Patience = d; d <= 0 {
			c.fail("QueryTimeout is %s, but must be positive", d)
		}
	}
	if app == nil || s.key == nil || s.value == nil {
		c.fail("it needs an app, and a Store with both serdes")
	} else {
		q.bind(c, app.engine)
	}
	q.err = errors.Join(c.finish()...)
	return q
}

func (q *Query[K, V]) bind(c *call, e *engine.Engine) {
	if q.spec, _ = e.Graph.Store(q.options.Store); q.spec == nil {
		c.fail("the app's topology has no store %q", q.options.Store)
		return
	}
	q.router, q.topic = e.Queries(), e.SerdeTopic(q.spec)
	_, q.windows = q.spec.NewFormat().(*store.Windows)
	if _, windowed := q.key.(store.WindowedKeys); q.windows && !windowed {
		c.fail("store %q is a %s store: give its handle a WindowedSerde", q.spec.Name, q.spec.Kind)
	}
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
	e, found, err := q.get(ctx, key, store.Latest)
	return e.Value, found, err
}

// GetAsOf returns the version of a key that was current at a time, in a versioned store.
func (q *Query[K, V]) GetAsOf(ctx context.Context, key K, at time.Time) (version Entry[K, V], found bool, err error) {
	if q.err == nil && !strings.HasPrefix(q.spec.Kind, "versioned") {
		return version, false, fmt.Errorf("store %q is a %s store, and keeps no past versions: use Get", q.spec.Name, q.spec.Kind)
	}
	return q.get(ctx, key, at.UnixMilli())
}

func (q *Query[K, V]) get(ctx context.Context, k K, asOf int64) (e Entry[K, V], found bool, err error) {
	if q.err != nil {
		return e, false, q.err
	}
	key, err := q.encode(ctx, k)
	if err != nil {
		return e, false, err
	}
	hashed := key
	if windowed, ok := q.key.(store.WindowedKeys); ok {
		hashed, _, _ = windowed.SplitKey(key)
	}
	stored, found, err := q.router.Get(ctx, q.options, key, hashed, asOf)
	if !found {
		return e, false, err
	}
	e = Entry[K, V]{Key: k, Time: time.UnixMilli(stored.Time)}
	e.Value, err = q.decodeValue(ctx, stored)
	return e, err == nil, err
}

// All yields the entries of every partition, ordered by the bytes of their keys. Like the other
// scans it takes [Reverse].
//
// A scan reads a page at a time, and holds about 4 MiB. It is no snapshot: an entry that is there
// throughout comes exactly once, with a value that it had meanwhile. An entry that cannot be decoded
// comes as an error, and the loop may go on past it. Any other error is the last item.
func (q *Query[K, V]) All(ctx context.Context, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, selection[K]{}, opts)
}

// Range yields the entries with keys from first to last, both included. In a window or session
// store the two keys' own keys bound the key, and their start times bound the windows.
func (q *Query[K, V]) Range(ctx context.Context, first, last K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, selection[K]{first: &first, last: &last}, opts)
}

// Prefix yields the entries whose key's bytes start with those of prefix.
func (q *Query[K, V]) Prefix(ctx context.Context, prefix K, opts ...Option) iter.Seq2[Entry[K, V], error] {
	return q.scan(ctx, selection[K]{first: &prefix}, opts)
}

func (q *Query[K, V]) scan(ctx context.Context, sel selection[K], opts []Option) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		span, hashed, err := q.span(ctx, sel, opts)
		if err != nil {
			yield(Entry[K, V]{}, err)
			return
		}
		for stored, err := range q.router.Scan(ctx, q.options, span, hashed) {
			var e Entry[K, V]
			if err == nil {
				e, err = q.decode(ctx, stored)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// span returns a scan's range and, if that is of one key, the bytes that pick its partition.
func (q *Query[K, V]) span(ctx context.Context, sel selection[K], opts []Option) (span store.Range, hashed []byte, err error) {
	if q.err != nil {
		return span, nil, q.err
	}
	if span, err = sel.resolve(q.spec.NewFormat(), q.key, func(k K) ([]byte, error) { return q.encode(ctx, k) }); err != nil {
		return span, nil, err
	}
	if q.windows && sel.last != nil && string(span.To) == string(store.Successor(span.From)) {
		hashed = span.From
	}
	c := &call{kind: "a scan", site: "store " + q.spec.Name, options: opts, used: make([]bool, len(opts))}
	span.Reverse = flag(c, "Reverse")
	return span, hashed, errors.Join(c.finish()...)
}

func (q *Query[K, V]) encode(ctx context.Context, k K) ([]byte, error) {
	key, err := q.keys.Encode(&serde.Context{Context: ctx, Topic: q.topic, IsKey: true}, k)
	if err == nil && key == nil {
		err = errors.New("a store's key cannot be null")
	}
	return key, q.serdeError("encoding a key", err)
}

func (q *Query[K, V]) decode(ctx context.Context, stored query.Entry) (e Entry[K, V], err error) {
	e.Time = time.UnixMilli(stored.Time)
	if e.Key, err = q.keys.Decode(&serde.Context{Context: ctx, Topic: q.topic, IsKey: true}, stored.Key); err != nil {
		return e, q.serdeError("decoding a key", err)
	}
	e.Value, err = q.decodeValue(ctx, stored)
	return e, err
}

func (q *Query[K, V]) decodeValue(ctx context.Context, stored query.Entry) (V, error) {
	v, err := q.values.Decode(&serde.Context{Context: ctx, Topic: q.topic}, stored.Value)
	return v, q.serdeError("decoding a value", err)
}

func (q *Query[K, V]) serdeError(doing string, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, serde.ErrOutage) {
		err = query.Unavailable("%w", err)
	}
	return fmt.Errorf("querying store %q: %s: %w", q.spec.Name, doing, err)
}
