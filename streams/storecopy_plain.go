package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/runtime/offline"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// storeCopy is a StoreCopy with its types hidden.
type storeCopy struct {
	name         string
	keys, values codec.RefCodec
	topic        string // for the serdes
	// rule, if the topology or the caller has one, places keys as in ruleTopic.
	rule      operator.Rule
	ruleTopic string

	program *offline.Program
	kafka   *offline.Kafka // nil for a savepoint
	rows    *offline.Rows  // nil once it is closed
	edit    *offline.Edit  // nil until the first change
}

var errCopyClosed = errors.New("the copy is closed")

func loadStore(ctx context.Context, app *App, h *handle, opts []Option) (*storeCopy, error) {
	if app == nil || h.types.Key.Serde == nil || h.types.Value.Serde == nil {
		return nil, errors.New("LoadStore needs an app, and a Store with both serdes")
	}
	c, view := newCall("LoadStore", opts), bridge.View(app)
	spec, _ := view.Graph.Store(h.name)
	if spec == nil {
		return nil, fmt.Errorf("LoadStore: the app's topology has no store %q", h.name)
	}
	s := &storeCopy{name: h.name, keys: h.types.Key.Codec(), values: h.types.Value.Codec(), topic: view.SerdeTopic(spec)}
	s.program = &offline.Program{Graph: view.Graph, Config: view.Config, Env: app.env, Renames: app.renames}
	checkHandle(c, h, spec)
	if choose := partitioner(c, h.types.Key.Type); choose != nil {
		s.rule, s.ruleTopic = operator.NewRule(h.types.Key, choose), s.topic
	} else if in := app.placement.placer(view.Graph, spec); in != nil {
		s.rule, s.ruleTopic = in.ruleFor(h.types.Key.Type), s.topic
		if in.internal() {
			s.ruleTopic = in.node.Source.Internal.Name(view.Config.Streams().String(config.ApplicationID))
		}
	}
	dir, saved := option[string](c, "FromSavepoint")
	err := errors.Join(c.finish()...)
	if err != nil {
		return nil, err
	} else if err = s.load(ctx, dir, saved); err != nil {
		return nil, errors.Join(s.explain("loading", err), s.close())
	}
	return s, nil
}

// checkHandle refuses a handle that could write what the topology's own would not read.
func checkHandle(c *call, h *handle, spec *layout.Spec) {
	own := schemasOf(h.types.Key, h.types.Value)
	if key, value := h.types.Key.Type.String(), h.types.Value.Type.String(); key != spec.KeyType || value != spec.ValueType {
		c.fail("store %q has keys of type %s and values of type %s, not %s and %s", h.name, spec.KeyType, spec.ValueType, key, value)
	} else if clauses := slices.Concat(schema.Compare(spec.Schemas.Key, own.Key, schema.Key).Clauses(),
		schema.Compare(own.Value, spec.Schemas.Value, schema.Value).Clauses()); len(clauses) > 0 {
		c.fail("the handle's serdes are not those of store %q: %s", h.name, clauses[0])
	}
}

func (s *storeCopy) load(ctx context.Context, dir string, saved bool) (err error) {
	var app *offline.App
	if saved {
		app, err = offline.OpenSavepoint(ctx, savepoint.Dir(dir))
	} else if s.kafka, err = s.program.Connect(); err == nil {
		app, err = s.kafka.Open(ctx)
	}
	if err != nil {
		return err
	}
	store, err := s.program.Store(app, s.name)
	switch {
	case err != nil:
	case store.Raw:
		err = fmt.Errorf("a %s store is an operator's own: use `freshet state`", store.Kind)
	case saved:
		s.rows, err = app.Load(ctx, store, nil)
	default:
		s.rows, err = s.program.Load(ctx, s.kafka, app, store)
	}
	return err
}

func (s *storeCopy) close() (err error) {
	if s.kafka != nil {
		s.kafka.Admin.Close()
	}
	if s.rows != nil {
		err = s.rows.Close()
	}
	s.kafka, s.rows, s.edit = nil, nil, nil
	return err
}

func (s *storeCopy) context(ctx context.Context, isKey bool) *serde.Context {
	return &serde.Context{Context: ctx, Topic: s.topic, IsKey: isKey}
}

func (s *storeCopy) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %q: %s: %w", s.name, doing, err)
}

func (s *storeCopy) encodeKey(ctx context.Context, k ref) ([]byte, error) {
	if s.rows == nil {
		return nil, errCopyClosed
	}
	key, err := s.keys.Encode(s.context(ctx, true), k)
	if err == nil && (key == nil || s.rows.Windows != nil && len(key) < s.rows.Windows.KeyBytes()) {
		err = errNullKey
	}
	return key, s.explain("encoding a key", err)
}

func (s *storeCopy) get(ctx context.Context, k, into ref) (bool, error) {
	key, err := s.encodeKey(ctx, k)
	if err != nil {
		return false, err
	}
	row, found, err := s.rows.Get(key)
	if !found {
		return false, err
	}
	null, err := s.values.DecodeOrNull(s.context(ctx, false), row.Value, into)
	return !null && err == nil, s.explain("decoding a value", err)
}

//go:noinline
func (s *storeCopy) scan(ctx context.Context) scanner {
	return func(k, v ref, at *time.Time, yield func(error) bool) {
		if s.rows == nil {
			yield(errCopyClosed)
			return
		}
		for row, err := range s.rows.Latest() {
			if err = cmp.Or(err, ctx.Err()); err != nil {
				yield(err)
				return
			}
			null := false
			if err = s.explain("decoding a key", s.keys.Decode(s.context(ctx, true), slices.Clone(row.Key), k)); err == nil {
				null, err = s.values.DecodeOrNull(s.context(ctx, false), slices.Clone(row.Value), v)
				err = s.explain("decoding a value", err)
			}
			if *at = time.UnixMilli(row.Time); !null && !yield(err) {
				return
			}
		}
	}
}

// put deletes the key if v is nil.
func (s *storeCopy) put(ctx context.Context, k, v ref, at time.Time) (err error) {
	row := offline.Row{Time: offline.NoTime}
	if !at.IsZero() {
		if row.Time = at.UnixMilli(); row.Time < 0 {
			return s.explain("writing a row", errors.New("its time is before 1970"))
		}
	}
	if row.Key, err = s.encodeKey(ctx, k); err != nil {
		return err
	}
	if v != nil {
		if row.Value, err = s.values.Encode(s.context(ctx, false), v); err == nil {
			err = s.values.Decode(s.context(ctx, false), slices.Clone(row.Value), s.values.New())
		}
	}
	if err != nil {
		return s.explain("encoding a value that the app can decode", err)
	}
	return s.explain("writing a row", s.write(ctx, k, row))
}

func (s *storeCopy) write(ctx context.Context, k ref, row offline.Row) error {
	if s.kafka == nil {
		return errors.New("a savepoint cannot be changed: load the store from Kafka too, and put the rows there")
	} else if s.edit == nil {
		edit, err := s.program.Edit(ctx, s.kafka, s.rows)
		if err != nil {
			return err
		}
		s.edit = edit
	}
	var place offline.Place
	if s.rule != nil {
		partition, _, err := s.rule(ctx, s.ruleTopic)(k, s.rows.Spread())
		if err != nil {
			return err
		}
		place = offline.Place{Partition: partition, Of: s.rows.Partitions()}
	}
	switch change, err := s.edit.Put(row, place); {
	case errors.Is(err, offline.ErrUnplaced):
		return fmt.Errorf("%w with PartitionBy", err)
	case err == nil && change.Outcome == offline.Expired:
		return errors.New("it is older than what the store keeps")
	default:
		return err
	}
}

func (s *storeCopy) commit(ctx context.Context) error {
	if s.rows == nil {
		return errCopyClosed
	} else if s.edit == nil {
		return nil
	}
	return s.explain("committing", s.edit.Commit(ctx))
}
