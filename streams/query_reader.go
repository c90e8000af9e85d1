package streams

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// reader is the part of a Query that deals in bytes, and so is compiled once for all types.
type reader struct {
	router   *query.Router
	options  query.Options
	spec     *layout.Spec
	topic    string              // for the serdes
	windowed layout.WindowedKeys // set if the keys end with a window
	windows  bool                // the store orders its keys apart from their windows
	err      error               // returned by every read
}

func newReader(app *App, name string, keySerde, valueSerde any, opts []Option) *reader {
	c := newCall("Query", opts)
	r := &reader{options: query.Options{
		Store: name, Stale: flag(c, "AllowStale"), Local: flag(c, "LocalOnly"), HomeOnly: flag(c, "DefaultPartitioning"),
	}}
	if d, ok := option[time.Duration](c, "QueryTimeout"); ok {
		if r.options.Patience = d; d <= 0 {
			c.fail("QueryTimeout is %s, but must be positive", d)
		}
	}
	r.windowed, _ = keySerde.(layout.WindowedKeys)
	if app == nil || keySerde == nil || valueSerde == nil {
		c.fail("it needs an app, and a Store with both serdes")
	} else if r.spec, _ = app.engine.View().Graph.Store(name); r.spec == nil {
		c.fail("the app's topology has no store %q", name)
	} else {
		r.router, r.topic = app.engine.View().Queries, app.engine.View().SerdeTopic(r.spec)
		if _, r.windows = r.spec.NewFormat().(*layout.Windows); r.windows && r.windowed == nil {
			c.fail("store %q is a %s store: give its handle a WindowedSerde", name, r.spec.Kind)
		}
	}
	r.err = errors.Join(c.finish()...)
	return r
}

func (r *reader) needVersions() error {
	if r.err == nil && !strings.HasPrefix(r.spec.Kind, "versioned") {
		return fmt.Errorf("store %q is a %s store, and keeps no past versions: use Get", r.spec.Name, r.spec.Kind)
	}
	return r.err
}

func (r *reader) get(ctx context.Context, key []byte, asOf int64) (query.Entry, bool, error) {
	hashed := key
	if r.windowed != nil {
		hashed, _, _ = r.windowed.SplitKey(key)
	}
	return r.router.Get(ctx, r.options, key, hashed, asOf)
}

func (r *reader) scan(ctx context.Context, sel selection, opts []Option, yield func(query.Entry, error) bool) {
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
