package operator

import (
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Ref points at a key or value of a user's type; see [task.Ref].
type Ref = task.Ref

// The inputs and outputs of operators that deal in Refs. No Ref in them is nil: a null, or an
// absent half of a change, points at a zero value.
type (
	// RefSink takes a stream's records.
	RefSink = task.Sink[Ref, Ref]
	// RefChange is a table's change.
	RefChange = store.Change[Ref]
	// ChangeSink takes a table's changes.
	ChangeSink = task.Sink[Ref, RefChange]
)

// Link joins operators that deal in Refs to the typed calls between nodes. V is Ref or RefChange.
// Each call copies the key and value, so no operator sees another's variables.
type Link[V any] struct {
	Key *codec.Type
	// Accept returns the typed sink that hands its records to run.
	Accept func(run task.Sink[Ref, V]) any
	// Feed returns what hands records to typed sinks, and counts them.
	Feed func(sinks []graph.Inlet, from *task.Op) task.Sink[Ref, V]
}

// Next returns the sink behind a node's main output.
func (l *Link[V]) Next(out graph.Outputs) task.Sink[Ref, V] {
	return l.Feed(out.Sinks(0), out.Forwarded())
}

// Types is all the typed code that operators which deal in Refs need for a key and a value type.
type Types struct {
	Key, Value *codec.Type
	Entries    store.Entries
	// Records is for a task.Sink[K, V], and Changes for a task.Sink[K, store.Change[V]].
	Records *Link[Ref]
	Changes *Link[RefChange]
}

// TypesOf describes K and V.
//
//go:noinline
func TypesOf[K, V any]() *Types {
	return &Types{codec.TypeOf[K](), codec.TypeOf[V](), store.EntriesOf[V](), RecordLink[K, V](), changeLink[K, V]()}
}

// RecordLink returns the link for a task.Sink[K, V].
//
//go:noinline
func RecordLink[K, V any]() *Link[Ref] {
	return &Link[Ref]{
		Key: codec.TypeOf[K](),
		Accept: func(run RefSink) any {
			key, value := new(K), new(V)
			return task.Sink[K, V](func(k K, v V, m task.Meta) {
				*key, *value = k, v
				run(key, value, m)
			})
		},
		Feed: func(sinks []graph.Inlet, from *task.Op) RefSink {
			next, to := graph.Fan[K, V](sinks)
			return func(k, v Ref, m task.Meta) {
				from.Pass(to)
				next(*k.(*K), *v.(*V), m)
				to.Tick()
			}
		},
	}
}

// PlainLink returns the link between two operators that both deal in Refs, for keys of that type.
func PlainLink(key *codec.Type) *Link[Ref] {
	return &Link[Ref]{
		Key:    key,
		Accept: func(run RefSink) any { return run },
		Feed: func(sinks []graph.Inlet, from *task.Op) RefSink {
			next, to := graph.Fan[Ref, Ref](sinks)
			return func(k, v Ref, m task.Meta) {
				from.Pass(to)
				next(k, v, m)
				to.Tick()
			}
		},
	}
}

//go:noinline
func changeLink[K, V any]() *Link[RefChange] {
	return &Link[RefChange]{
		Key: codec.TypeOf[K](),
		Accept: func(run ChangeSink) any {
			key, held := new(K), new(store.Change[V])
			return task.Sink[K, store.Change[V]](func(k K, c store.Change[V], m task.Meta) {
				*key, *held = k, c
				run(key, RefChange{New: &held.New, Old: &held.Old, HasNew: c.HasNew, HasOld: c.HasOld, Stale: c.Stale}, m)
			})
		},
		Feed: func(sinks []graph.Inlet, from *task.Op) ChangeSink {
			next, to := graph.Fan[K, store.Change[V]](sinks)
			return func(k Ref, c RefChange, m task.Meta) {
				from.Pass(to)
				next(*k.(*K), store.Change[V]{New: *c.New.(*V), Old: *c.Old.(*V), HasNew: c.HasNew, HasOld: c.HasOld, Stale: c.Stale}, m)
				to.Tick()
			}
		},
	}
}

// hidden reports whether the record's value, of type t, is a null that a callback cannot be shown.
func hidden(t *codec.Type, m task.Meta) bool { return m.NullValue && !t.Optional }

// dropsHidden drops a record whose value is hidden, and reports whether it did.
func dropsHidden(op *task.Op, t *codec.Type, m task.Meta) bool {
	return hidden(t, m) && DropsNull(op, task.Meta{NullValue: true})
}
