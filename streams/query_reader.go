package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// reader is a Query with its types hidden.
type reader struct {
	keySerde     any
	keys, values codec.RefCodec
	router       *query.Router
	options      query.Options
	spec         *layout.Spec
	topic        string              // for the serdes
	windowed     layout.WindowedKeys // set if the keys end with a window
	windows      bool                // the store orders its keys apart from their windows
	err          error               // returned by every read
}

func newReader(app *App, h *handle, opts []Option) *reader {
	c, types, name := newCall("Query", opts), h.orEmpty().types, h.orEmpty().name
	r := &reader{keySerde: types.Key.Serde, options: query.Options{
		Store: name, Stale: flag(c, "AllowStale"), Local: flag(c, "LocalOnly"), HomeOnly: flag(c, "DefaultPartitioning"),
	}}
	if d, ok := option[time.Duration](c, "QueryTimeout"); ok {
		if r.options.Patience = d; d <= 0 {
			c.fail("QueryTimeout is %s, but must be positive", d)
		}
	}
	r.windowed, _ = r.keySerde.(layout.WindowedKeys)
	if app == nil || types.Key.Serde == nil || types.Value.Serde == nil {
		c.fail("it needs an app, and a Store with both serdes")
	} else if r.spec, _ = bridge.View(app).Graph.Store(name); r.spec == nil {
		c.fail("the app's topology has no store %q", name)
	} else {
		r.keys, r.values = types.Key.Codec(), types.Value.Codec()
		r.router, r.topic = bridge.View(app).Queries, bridge.View(app).SerdeTopic(r.spec)
		if _, r.windows = r.spec.NewFormat().(*layout.Windows); r.windows && r.windowed == nil {
			c.fail("store %q is a %s store: give its handle a WindowedSerde", name, r.spec.Kind)
		}
	}
	r.err = errors.Join(c.finish()...)
	return r
}

func (r *reader) after(topic string, partition int32, offset int64) *reader {
	bound, at := *r, record.Position{TopicPartition: record.TopicPartition{Topic: topic, Partition: partition}, Offset: offset}
	bound.options.After = append(slices.Clip(r.options.After), at)
	return &bound
}

func (r *reader) requireVersions() error {
	if r.err == nil && r.spec.Kind != layout.VersionedKind {
		return fmt.Errorf("store %q is a %s store, and keeps no past versions: use Get", r.spec.Name, r.spec.Kind)
	}
	return r.err
}

func (r *reader) getVersion(ctx context.Context, k ref, at time.Time, into ref) (time.Time, bool, error) {
	if err := r.requireVersions(); err != nil {
		return time.Time{}, false, err
	}
	return r.get(ctx, k, at.UnixMilli(), into)
}

// versions decodes each value into v, and then yields.
func (r *reader) versions(ctx context.Context, k ref, first, last time.Time, opts []Option, v ref, yield func(from, until time.Time, err error) bool) {
	key, err := r.encode(ctx, k)
	span, misused := selection{}.resolve(nil, "Versions", opts)
	if err = cmp.Or(r.requireVersions(), err, misused); err != nil {
		yield(time.Time{}, time.Time{}, err)
		return
	}
	if span.Since = first.UnixMilli(); !last.IsZero() {
		span.Until = last.UnixMilli()
	}
	for stored, err := range r.router.Versions(ctx, r.options, key, span) {
		var from, until time.Time
		var null bool
		if err == nil {
			null, err = r.values.DecodeOrNull(r.context(ctx, false), stored.Value, v)
			from, err = time.UnixMilli(stored.Time), r.serdeError("decoding a value", err)
		}
		if stored.Until != 0 {
			until = time.UnixMilli(stored.Until)
		}
		if !null && !yield(from, until, err) {
			return
		}
	}
}

func (r *reader) get(ctx context.Context, k ref, asOf int64, into ref) (time.Time, bool, error) {
	key, err := r.encode(ctx, k)
	if err != nil {
		return time.Time{}, false, err
	}
	hashed := key
	if r.windowed != nil {
		hashed, _, _ = r.windowed.SplitKey(key)
	}
	stored, found, err := r.router.Get(ctx, r.options, key, hashed, asOf)
	if !found {
		return time.Time{}, false, err
	}
	null, err := r.values.DecodeOrNull(r.context(ctx, false), stored.Value, into)
	if null {
		return time.Time{}, false, nil
	}
	return time.UnixMilli(stored.Time), err == nil, r.serdeError("decoding a value", err)
}

func (r *reader) encode(ctx context.Context, k ref) ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	key, err := r.keys.Encode(r.context(ctx, true), k)
	if err == nil && key == nil {
		err = errNullKey
	}
	return key, r.serdeError("encoding a key", err)
}

//go:noinline
func (r *reader) scan(ctx context.Context, opts []Option, bounds ...ref) scanner {
	return func(k, v ref, at *time.Time, yield func(error) bool) {
		sel := selectKeys(r.keySerde, func(k ref) ([]byte, error) { return r.encode(ctx, k) }, bounds)
		r.scanBytes(ctx, sel, opts, func(stored query.Entry, err error) bool {
			if err != nil {
				return yield(err)
			}
			*at = time.UnixMilli(stored.Time)
			if err := r.keys.Decode(r.context(ctx, true), stored.Key, k); err != nil {
				return yield(r.serdeError("decoding a key", err))
			}
			null, err := r.values.DecodeOrNull(r.context(ctx, false), stored.Value, v)
			return null || yield(r.serdeError("decoding a value", err))
		})
	}
}

func (r *reader) scanBytes(ctx context.Context, sel selection, opts []Option, yield func(query.Entry, error) bool) {
	if r.err != nil {
		yield(query.Entry{}, r.err)
		return
	}
	span, err := sel.resolve(r.spec.NewFormat(), "store "+r.spec.Name, opts)
	if err != nil {
		yield(query.Entry{}, err)
		return
	}
	var hashed []byte // what picks the partition, if the range is of one key
	if r.windows && len(sel.bounds) == 2 && string(span.To) == string(layout.Successor(span.From)) {
		hashed = span.From
	}
	r.router.Scan(ctx, r.options, span, hashed)(yield)
}

func (r *reader) context(ctx context.Context, isKey bool) *serde.Context {
	return &serde.Context{Context: ctx, Topic: r.topic, IsKey: isKey}
}

func (r *reader) serdeError(doing string, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, serde.ErrOutage) {
		err = query.Unavailable("%w", err)
	}
	return fmt.Errorf("querying store %q: %s: %w", r.spec.Name, doing, err)
}
