package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Local state keeps the last topology's description, and each store's own line, which outlasts the
// store so that a later one of that name is checked too.
const topologyMeta, storeMeta = "topology", "store "

// upgradeCheck compares a topology with the one that wrote the local state.
type upgradeCheck struct {
	cluster *cluster.Cluster
	db      *state.DB
	renames []upgrade.Rename
	log     *slog.Logger
}

// run refuses a topology that would misread the local state, drops the state that must
// be laid out anew, and warns of other changes. It runs before any store is opened.
func (u upgradeCheck) run(ctx context.Context, dir string) error {
	held, err := u.db.List()
	if err != nil {
		return err
	}
	var refusals []error
	var stale []string
	lines := u.cluster.Graph.StoreLines()
	for _, line := range lines {
		now, _ := upgrade.ParseStore(line)
		saved, err := u.db.Meta(storeMeta + now.Name)
		if err != nil {
			return err
		}
		old, known := upgrade.ParseStore(string(saved))
		if !known {
			if len(saved) > 0 {
				u.log.Warn("a store's saved description cannot be read, so changes to its form go unchecked this once", "store", now.Name, "saved", string(saved))
			}
			continue
		}
		faults := u.misreadings(old, now)
		if spec, _ := u.cluster.Graph.Store(now.Name); len(faults) > 0 && u.hasState(ctx, spec, held) {
			refusals = append(refusals, faults...)
		} else if len(faults) > 0 || upgrade.Relaid(old, now) {
			stale = append(stale, now.Name)
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("the topology would misread the state in %s: %w", dir, errors.Join(refusals...))
	}
	for _, name := range stale {
		u.log.Info("a store has changed its form, so its local copy is discarded", "store", name)
		for id := range held {
			if id.Store == name {
				err = errors.Join(err, u.db.Drop(id))
			}
		}
	}
	if err != nil {
		return err
	}
	return u.noteTopology(lines)
}

// misreadings leaves out global stores, which are only copies of topics that others write.
func (u upgradeCheck) misreadings(old, now upgrade.Store) (faults []error) {
	if old.Global != "" || now.Global != "" {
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
// never written, or if its changelog has since been deleted, as by a reset.
func (u upgradeCheck) hasState(ctx context.Context, spec *layout.Spec, held map[state.ID]state.Checkpoint) bool {
	copied := map[[16]byte]bool{}
	for id, checkpoint := range held {
		if id.Store == spec.Name && checkpoint.Offset > 0 {
			copied[checkpoint.TopicID] = true
		}
	}
	if len(copied) == 0 && (!spec.InMemory || !spec.Logged()) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, u.cluster.Timeout)
	defer cancel()
	if !spec.Logged() {
		// With no changelog to delete, a reset shows by having cleared the commits' metadata.
		commits, err := u.cluster.Admin.AllCommitted(ctx, u.cluster.ApplicationID, false)
		for _, c := range commits {
			if c.Metadata != "" {
				return true
			}
		}
		return err != nil
	}
	name := spec.Changelog(u.cluster.ApplicationID)
	topics, err := u.cluster.Admin.Topics(ctx, name)
	topic, exists := topics[name]
	return err != nil || exists && (len(copied) == 0 || copied[topic.ID])
}

// noteTopology warns of what has changed since the last run, and saves the description for the next.
func (u upgradeCheck) noteTopology(storeLines []string) error {
	saved, err := u.db.Meta(topologyMeta)
	text := u.cluster.Graph.Text()
	if err != nil || string(saved) == text {
		return err
	}
	before, noBefore := upgrade.Parse(string(saved))
	if after, err := upgrade.Parse(text); noBefore == nil && err == nil {
		for _, c := range upgrade.Compare(before, after, u.renames) {
			if c.Risk != upgrade.Misreads {
				u.log.Warn("the topology has changed since the last run", "change", c.Text)
			}
		}
	}
	for _, line := range storeLines {
		s, _ := upgrade.ParseStore(line)
		if err := u.db.SetMeta(storeMeta+s.Name, []byte(line)); err != nil {
			return err
		}
	}
	return u.db.SetMeta(topologyMeta, []byte(text))
}
