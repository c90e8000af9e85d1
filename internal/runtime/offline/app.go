// Package offline reads and writes an app's committed state without running the app.
//
// A store is replayed from a [Source] into a temporary database, by the layout that the app itself
// uses, so memory is bounded and the rows are those that a restore would give. An [Edit] changes that
// copy, and then sends the changelog records that this made, in one transaction with the tasks' commits.
package offline

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Source has the records that an app's stores are restored from.
type Source interface {
	// Partitions counts those of a topic. It is 0 if there is no such topic.
	Partitions(ctx context.Context, topic string) (int32, error)
	// Missing returns the error for a store whose records it lacks.
	Missing(s *Store) error
	// Read passes on a partition's committed records, in order. The commits are those of its task.
	Read(ctx context.Context, s *Store, partition int32, commits commit.Offsets, apply func(*record.Record) error) error
}

// App is what has been recorded of an app.
type App struct {
	ID string
	// Manifest is nil if the app has none.
	Manifest *manifest.Manifest
	Commits  commit.Offsets
	Source   Source
}

// Stores lists those of the topology that ran last, and then those that it no longer had.
func (a *App) Stores() ([]*Store, error) {
	if a.Manifest == nil {
		return nil, fmt.Errorf("app %q has no record of its stores here: check its id, or run it once with this release", a.ID)
	}
	d, err := upgrade.Parse(a.Manifest.Topology)
	if err != nil {
		d = new(upgrade.Description) // as after a reset
	}
	described := slices.Clone(d.Stores)
	for _, name := range slices.Sorted(maps.Keys(a.Manifest.Stores)) {
		if s, ok := upgrade.ParseStore(a.Manifest.Stores[name]); ok && !slices.ContainsFunc(d.Stores, func(s upgrade.Store) bool { return s.Name == name }) {
			described = append(described, s)
		}
	}
	stores := make([]*Store, len(described))
	for i, s := range described {
		stores[i] = a.newStore(s, a.Manifest.Details[s.Name], a.Manifest.Migrations)
	}
	return stores, nil
}

// Store finds one by name.
func (a *App) Store(name string) (*Store, error) {
	stores, err := a.Stores()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, s := range stores {
		if names = append(names, s.Name); s.Name == name {
			return s, nil
		}
	}
	return nil, fmt.Errorf("app %q has no store %q; it has %q", a.ID, name, names)
}
