package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Local state keeps the last topology's description, and each store's own line, which outlasts the
// store so that a later one of that name is checked too.
const topologyMeta, storeMeta = "topology", "store "

// upgradeCheck compares a topology with the one that wrote the state. The app's manifest says which
// that was. The disk speaks only of its own copy, unless the manifest does not know the store.
type upgradeCheck struct {
	cluster *cluster.Cluster
	db      *state.DB
	renames []upgrade.Rename
	log     *slog.Logger

	// What check has left for adopt: the stores to drop, and the topology that ran last.
	stale   []string
	last    string
	pending bool
}

// adoptGlobals drops the global stores that must be laid out anew, before they are loaded. They are
// only copies of topics that others write, so no change to one is refused.
func (u *upgradeCheck) adoptGlobals() error {
	for _, line := range u.cluster.Graph.StoreLines() {
		now, _ := upgrade.ParseStore(line)
		if now.Global == "" {
			continue
		}
		local, known, err := u.local(now.Name)
		if known && upgrade.Relaid(local, now) {
			err = u.drop(now.Name)
		}
		if err != nil {
			return err
		}
		if err := u.save(storeMeta+now.Name, line); err != nil {
			return err
		}
	}
	return nil
}

// check refuses a topology that would misread the state. It changes nothing. The manifest may be nil.
func (u *upgradeCheck) check(ctx context.Context, m *manifest.Manifest) error {
	m, u.stale = m.Clone(), nil
	var refusals []error
	for _, line := range u.cluster.Graph.StoreLines() {
		now, _ := upgrade.ParseStore(line)
		if now.Global != "" {
			continue
		}
		local, onDisk, err := u.local(now.Name)
		if err != nil {
			return err
		}
		old, recorded := upgrade.ParseStore(m.Stores[now.Name])
		if !recorded {
			old = local
		}
		history := m.Migrations[now.Name]
		if history.Unfinished && now.Migration != history.Last() {
			refusals = append(refusals, fmt.Errorf("the store %s has not finished the migration %q, so it may have values of both types: "+
				"run the topology that has that streams.Migrate until it logs that the migration has finished", now.Name, history.Last()))
			continue
		}
		if slices.Contains(history.Names, now.Migration) {
			old.Migration = now.Migration
		}
		var faults []error
		if recorded || onDisk {
			faults = u.misreadings(old, now)
		}
		if len(faults) > 0 {
			spec, _ := u.cluster.Graph.Store(now.Name)
			if has, err := u.hasState(ctx, spec, recorded); err != nil {
				return failure.IfRetriable(err)
			} else if has {
				refusals = append(refusals, faults...)
			}
		}
		if onDisk && (len(faults) > 0 || local.Kind != now.Kind || upgrade.Relaid(local, now)) {
			u.stale = append(u.stale, now.Name)
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("the topology would misread the app's state: %w", errors.Join(refusals...))
	}
	u.last, u.pending = m.Topology, true
	return nil
}

// adopt makes the disk this topology's, once the group has admitted the instance, and before any
// task's store is opened. It warns of the changes that check has let pass.
func (u *upgradeCheck) adopt() error {
	if !u.pending {
		return nil
	}
	u.pending = false
	for _, name := range u.stale {
		if err := u.drop(name); err != nil {
			return err
		}
	}
	for _, line := range u.cluster.Graph.StoreLines() {
		s, _ := upgrade.ParseStore(line)
		if err := u.save(storeMeta+s.Name, line); err != nil {
			return err
		}
	}
	saved, err := u.db.Meta(topologyMeta)
	text := u.cluster.Graph.Text()
	if err != nil || string(saved) == text {
		return err
	}
	before, noBefore := upgrade.Parse(cmp.Or(u.last, string(saved)))
	if after, err := upgrade.Parse(text); noBefore == nil && err == nil {
		for _, c := range upgrade.Compare(before, after, u.renames) {
			if c.Risk != upgrade.Misreads && !u.allowed(c, after) {
				u.log.Warn("the topology has changed since the last run", "change", c.Text)
			}
		}
	}
	return u.db.SetMeta(topologyMeta, []byte(text))
}

// allowed reports whether the change is a new store that the app already lets start empty.
func (u *upgradeCheck) allowed(c upgrade.Change, after *upgrade.Description) bool {
	empty := u.cluster.EmptyState
	return slices.ContainsFunc(after.Stores, func(s upgrade.Store) bool {
		return c == upgrade.NewStore(s.Name) && (empty.AnyNew || slices.Contains(empty.Stores, s.Name))
	})
}

// local returns what the disk says of its copy of a store.
func (u *upgradeCheck) local(name string) (s upgrade.Store, known bool, err error) {
	saved, err := u.db.Meta(storeMeta + name)
	if s, known = upgrade.ParseStore(string(saved)); !known && len(saved) > 0 {
		u.log.Warn("a store's saved description cannot be read, so changes to its form go unchecked this once", "store", name, "saved", string(saved))
	}
	return s, known, err
}

func (u *upgradeCheck) save(name, text string) error {
	if saved, err := u.db.Meta(name); err != nil || string(saved) == text {
		return err
	}
	return u.db.SetMeta(name, []byte(text))
}

func (u *upgradeCheck) drop(store string) error {
	u.log.Info("a store has changed its form, so its local copy is discarded", "store", store)
	held, err := u.db.List()
	for id := range held {
		if id.Store == store {
			err = errors.Join(err, u.db.Drop(id))
		}
	}
	return err
}

func (u *upgradeCheck) misreadings(old, now upgrade.Store) (faults []error) {
	if old.Global != "" {
		return nil
	}
	for _, c := range upgrade.CompareStore(old, now, u.renames) {
		if c.Risk == upgrade.Misreads {
			faults = append(faults, errors.New(c.Text))
		}
	}
	return faults
}

// hasState reports whether a store may have entries from the earlier topology. It has none if it was
// never written, or if its changelog has since been deleted, as by a reset. Unless the store is
// recorded in the manifest, only the disk knew that topology, so only what the disk has copied counts.
func (u *upgradeCheck) hasState(ctx context.Context, spec *layout.Spec, recorded bool) (bool, error) {
	held, err := u.db.List()
	copied := map[[16]byte]bool{}
	for id, checkpoint := range held {
		if !recorded && id.Store == spec.Name && checkpoint.Offset > 0 {
			copied[checkpoint.TopicID] = true
		}
	}
	switch {
	case err != nil, spec.InMemory && !spec.Logged(), !recorded && !spec.InMemory && len(copied) == 0:
		return false, err
	case !spec.Logged():
		return u.cluster.HasProcessed(ctx)
	}
	id, written, err := u.cluster.Written(ctx, spec.Changelog(u.cluster.ApplicationID))
	return written && (len(copied) == 0 || copied[id]), err
}
