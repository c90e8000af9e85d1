package streams

import (
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
)

// Risk is what a change of topology would do to an app's state.
type Risk string

// The risks.
const (
	// Misreads is for bytes that would be read as something else. An app with such state refuses to start.
	Misreads Risk = "misreads"
	// Orphans is for state or records that would be left behind.
	Orphans Risk = "orphans"
	// NeedsCare is for a change that keeps state, but bears on how it must be deployed.
	NeedsCare Risk = "needs care"
)

// Hazard is a change of topology that bears on state.
type Hazard struct {
	Risk Risk
	// Text says what changed, and what to do about it.
	Text string
}

func (h Hazard) String() string { return string(h.Risk) + ": " + h.Text }

// CheckUpgrade compares the topology with what [Topology.Describe] gave for an earlier one, and returns the
// hazards of replacing that, the worst first. Changes to stateless steps are none. It sees the names of Go
// types, the built-in serdes, and the fields that JSON stores. It takes [RenamedType].
//
// It looks through nested and embedded structs, slices, maps, pointers and Optionals, but not into a type with
// its own marshaler. The id of [DeduplicateBy] counts as a key. A release that lacks a field removes it, so an
// old instance that restarts late in a rolling deploy can be refused: replace it with a new one.
func (t *Topology) CheckUpgrade(saved string, opts ...Option) ([]Hazard, error) {
	c := newCall("CheckUpgrade", opts)
	renames := all[upgrade.Rename](c, "RenamedType")
	if err := errors.Join(c.finish()...); err != nil {
		return nil, err
	}
	before, err := upgrade.Parse(saved)
	if err != nil {
		return nil, fmt.Errorf("reading the saved description: %w", err)
	}
	after, err := upgrade.Parse(t.Describe())
	if err != nil {
		return nil, fmt.Errorf("reading the topology's own description: %w", err)
	}
	var hazards []Hazard
	for _, change := range upgrade.Compare(before, after, renames) {
		hazards = append(hazards, Hazard{Risk(change.Risk), change.Text})
	}
	return hazards, nil
}

// RenamedType tells [New] and [Topology.CheckUpgrade] that a Go type has a new name and reads the same bytes.
// The names are as [Topology.Describe] writes them, such as "shop.Order". It works in either direction, so it
// also serves a rollback. A change between T and serde.Optional[T] needs none.
func RenamedType(from, to string) Option {
	return Option{"RenamedType", upgrade.Rename{From: from, To: to}}
}
