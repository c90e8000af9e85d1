package streams

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Migrate converts the values that a store already has, when their type changes. It is an option of
// the call that makes the store, whose values must be of the type New; in a join of streams, it
// applies to each side of that type. old reads the values as they were written.
//
// The app remembers the name, and never applies that migration to the store again. Each task converts
// its values before it processes anything, and a crash only makes it go on later. f may be called
// more than once for a value, and on several goroutines. Its error stops the app.
//
// Stop the old instances before a new one starts. The option can be removed once the app has logged
// that the migration has finished. Until then, an app without it refuses to start.
//
// Each store with values of that type needs the option: an aggregate, a table, a processor's store, and the
// buffers of Suppress, SortByTime, Detect, timers and joins. One option can serve them all. To convert only
// one side of a join of streams, give the sides different Go types.
//
// A store has one migration at a time. It must have a changelog of its own, to which every value is written
// again. Java can take the changelog over once the migration has finished, unless the store is versioned.
func Migrate[Old, New any](name string, old serde.Serde[Old], f func(Old) (New, error)) Option {
	m := migration{name: name, old: codec.SerdeOf(old), to: codec.TypeOf[New]()}
	if f != nil {
		m.convert = func(from, to ref) (err error) {
			*to.(*New), err = f(*from.(*Old))
			return err
		}
	}
	return Option{"Migrate", m}
}

type migration struct {
	name    string
	old     codec.Serde
	to      *codec.Type
	convert func(from, to ref) error
}

// migrateStore gives a store the call's migration. A side of a join passes over those for other types.
func migrateStore(c *call, spec *layout.Spec, value codec.Serde, joinSide bool) {
	for i, o := range c.options {
		m, ok := o.value.(migration)
		if !ok || (joinSide && !m.to.Is(value.Type)) {
			continue
		}
		switch c.used[i] = true; {
		case graph.CheckName(m.name) != nil:
			c.fail("the migration's %w", graph.CheckName(m.name))
		case m.old.Serde == nil || m.convert == nil:
			c.fail("Migrate needs the old serde and a function")
		case !m.to.Is(value.Type):
			c.fail("Migrate makes a %s, but the store %s has values of the type %s", m.to, spec.Name, value.Type)
		case spec.NoChangelog:
			c.fail("Migrate needs a changelog, and the store %s has none: give it a new name instead", spec.Name)
		case spec.Migration != nil:
			c.fail("the store %s has two migrations: remove the earlier one, which must have finished", spec.Name)
		default:
			spec.Migration = m.into(value)
		}
	}
}

func (m migration) into(value codec.Serde) *layout.Migration {
	from, to := m.old.Codec(), value.Codec()
	return &layout.Migration{Name: m.name, From: schema.Of(m.old.Serde), Convert: func(ctx context.Context, topic string, data []byte) (_ []byte, err error) {
		defer codec.Recover(&err)
		old, converted := from.New(), to.New()
		if _, err := from.DecodeOrNull(&serde.Context{Context: ctx, Topic: topic}, data, old); err != nil {
			return nil, fmt.Errorf("decoding it with the old serde: %w", err)
		}
		if err := m.convert(old, converted); err != nil {
			return nil, err
		}
		if to.IsNull(converted) {
			return nil, errors.New("the new value is null")
		}
		return to.Append(&serde.Context{Context: ctx, Topic: topic}, nil, converted)
	}}
}
