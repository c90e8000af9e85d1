package rescale

import (
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Emit takes a record for a partition of a new topic. The record's bytes are never reused.
type Emit func(partition int32, r *record.Record) error

// Copy is a part of a topic's records. Parts have no key in common, so they may run at once.
type Copy func(Emit) error

// Copies returns all that fills a new topic. scratch gives room for a store's queued records, and is
// called only if there are any.
func (p *Plan) Copies(t *Topic, scratch func() (*state.DB, error)) (copies []Copy) {
	home, before := p.homes[t.From], p.cut.Partitions[t.From]
	switch {
	case t.From == "":
		return nil
	case home != nil && t.Input != nil:
		return []Copy{func(emit Emit) error { return p.moveWaiting(t, home, emit) }}
	case home != nil && layout.QueueOf(t.Store.Kind) != nil:
		return []Copy{func(emit Emit) error { return p.moveQueued(t, home, scratch, emit) }}
	}
	for partition := range before {
		copies = append(copies, func(emit Emit) error {
			if home != nil {
				return p.cut.Read(at(t.From, partition), p.mover(t, home, partition, emit))
			}
			readdress := p.readdresser(t)
			return p.cut.Read(at(t.From, partition), func(r *record.Record) error { return emit(partition, readdress(r)) })
		})
	}
	return copies
}

// mover returns what passes each record of one changelog partition to its key's new task.
func (p *Plan) mover(t *Topic, home *placement, from int32, emit Emit) func(*record.Record) error {
	store, readdress := t.Store, p.readdresser(t)
	keyOf, place := layout.RowKeyOf(store.Kind, store.Windows), func(key []byte) int32 { return home.of(key, store.Suffix) }
	return func(r *record.Record) (err error) {
		if r.Key == nil {
			return nil
		}
		if isHistory(t, r) { // Its tombstone has no versions, and the new task will write its own.
			if !layout.SplitHistory(r, place, func(to int32, r *record.Record) { err = errors.Join(err, emit(to, r)) }) {
				return fmt.Errorf("%s has a damaged history record", at(t.From, from))
			}
			return err
		}
		key := keyOf(r)
		switch {
		case store.Kind == layout.VersionedKind: // It may now follow later versions from other tasks.
			layout.Mark(r, layout.StoredHeader)
		case r.Value != nil && t.finals[from].out(key):
			layout.Mark(r, layout.FinalHeader)
		}
		return emit(place(key), readdress(r))
	}
}

// readdresser returns what has each foreign-key subscription name the new task of the row that sent it.
// It leaves other topics' records alone.
func (p *Plan) readdresser(t *Topic) func(*record.Record) *record.Record {
	var responses graph.InputOutline
	switch {
	case t.Input != nil:
		responses = p.input(t.Input.Responses)
	case t.Store.Kind == layout.SubscriptionsKind:
		responses = p.input(p.input(t.Store.Input).Responses)
	}
	home := p.homes[responses.Topic]
	return func(r *record.Record) *record.Record {
		if home == nil || r.Value == nil {
			return r
		}
		if s, err := layout.ReadSubscription(r.Value); err == nil { // Its reader reports an error.
			s.Partition = home.of(s.PrimaryKey, responses.Suffix)
			r.Value = s.Append(nil)
		}
		return r
	}
}

func (p *Plan) input(topic string) graph.InputOutline {
	for _, s := range p.cut.Outline.Subs {
		if i := slices.IndexFunc(s.Inputs, func(in graph.InputOutline) bool { return in.Topic == topic }); i >= 0 {
			return s.Inputs[i]
		}
	}
	return graph.InputOutline{}
}
