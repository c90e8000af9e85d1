package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// The manifest counts each change to the form of a store's or an internal topic's records that
// earlier code could not follow. Each is a line of the members' shape from then on, with or without
// the option that began it. So code from before a change never shares a group with code from after.

// advanceForms notes in m, which is a copy of before, the changes that this topology makes.
func (c *Cluster) advanceForms(m, before *manifest.Manifest) {
	m.Migrations = m.Migrations.With(c.Graph.TaskStores())
	for topic := range c.reshapedTopics(before) {
		m.Revisions[topic]++
	}
}

// reshapedTopics says, for each internal topic whose records this topology would misread, what differs.
func (c *Cluster) reshapedTopics(m *manifest.Manifest) map[string]string {
	reshaped, last := map[string]string{}, lastTopology(m)
	if now, err := upgrade.Parse(c.Graph.Text()); err == nil {
		for topic := range now.Topics {
			if differs := upgrade.CompareTopic(topic, last, now); differs != "" {
				reshaped[c.ApplicationID+"-"+strings.TrimPrefix(topic, upgrade.InternalPrefix)] = differs
			}
		}
	}
	return reshaped
}

// formsAfter returns the migrations that the stores have once this topology follows a manifest, which
// may be nil, and the lines that it adds to the shape.
func (c *Cluster) formsAfter(before *manifest.Manifest) (_ layout.Histories, lines []string) {
	m := before.Clone()
	c.advanceForms(m, before)
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		if t.store != nil && m.Migrations[t.store.Name].Last() != "" {
			lines = append(lines, fmt.Sprintf("store %s has the migration %s", t.store.Name, m.Migrations[t.store.Name].Last()))
		} else if n := m.Revisions[t.name]; n > 0 {
			lines = append(lines, fmt.Sprintf("topic %s has the types of revision %d", upgrade.InternalPrefix+t.source.Suffix, n))
		}
	}
	return m.Migrations, lines
}

// checkForms keeps a leader from going by a manifest that others have changed since its session began.
func (c *Cluster) checkForms(m *manifest.Manifest) error {
	if _, lines := c.formsAfter(m); !slices.Equal(lines, c.opened().forms) {
		return failure.Transient(errors.New("another instance has changed the types that the app stores"))
	}
	return nil
}

// checkReshaped fails if records wait in an internal topic whose types have changed.
func (c *Cluster) checkReshaped(ctx context.Context, counts map[string]int32, m *manifest.Manifest, s standing) error {
	reshaped, from := c.reshapedTopics(m), map[record.TopicPartition]int64{}
	for topic := range reshaped {
		for _, tp := range partitionsOf(topic, counts[topic]) {
			from[tp] = s.commits[tp].Offset
		}
	}
	at, found, err := c.anyRecord(ctx, from)
	if !found {
		return err
	}
	return fmt.Errorf("records wait in the topic %s (partition %d, from offset %d), which this topology would misread (%s): %s; or to discard them, delete that topic",
		at.Topic, at.Partition, at.Offset, reshaped[at.Topic], upgrade.DrainFirst)
}

// Histories returns the stores' migrations as of this session's start, with those that it begins.
// The caller must not change them.
func (c *Cluster) Histories() layout.Histories { return c.opened().histories }

// Migrating reports whether any of them was unfinished.
func (c *Cluster) Migrating() bool { return len(c.unfinished(c.Histories())) > 0 }

func (c *Cluster) unfinished(hs layout.Histories) []*layout.Spec {
	return slices.DeleteFunc(c.Graph.TaskStores(), func(s *layout.Spec) bool { return !hs[s.Name].Unfinished })
}

// allMigrated reports whether the commits show every task to have been through a store's last migration.
func (c *Cluster) allMigrated(plan *graph.Plan, store string, h layout.History, commits commit.Offsets) bool {
	_, sub := c.Graph.Store(store)
	for p := range plan.Tasks[sub.ID] {
		own := commit.Offsets{}
		for _, tp := range plan.TaskPartitions(sub.ID, p) {
			own[tp] = commits[tp]
		}
		if !commit.Migrated(own, store, h) {
			return false
		}
	}
	return true
}

// withFinished returns the manifest, which may be nil, with each migration marked as finished that
// some source of commits shows to be. The sources are asked in turn, and only if need be.
func (c *Cluster) withFinished(m *manifest.Manifest, plan *graph.Plan, sources ...func() (commit.Offsets, error)) (*manifest.Manifest, error) {
	for _, source := range sources {
		if m == nil || len(c.unfinished(m.Migrations)) == 0 {
			break
		}
		commits, err := source()
		if err != nil {
			return nil, failure.IfRetriable(err)
		}
		m = m.Clone()
		for _, s := range c.unfinished(m.Migrations) {
			if h := m.Migrations[s.Name]; c.allMigrated(plan, s.Name, h, commits) {
				m.Migrations[s.Name] = layout.History{Names: h.Names}
				c.tellFinished(s.Name, h)
			}
		}
	}
	return m, nil
}

// finishMigrations is withFinished for the leader. It cannot wait for transactions, which may be waiting for it.
func (c *Cluster) finishMigrations(ctx context.Context, m *manifest.Manifest, plan *graph.Plan) (*manifest.Manifest, error) {
	m, err := c.withFinished(m, plan, func() (commit.Offsets, error) { return c.Committed(ctx, false, inputPartitions(plan)) })
	if m == nil {
		return nil, err
	}
	m = m.Clone()
	for name, h := range maps.Clone(m.Migrations) {
		if known := c.Histories()[name]; !known.Unfinished && slices.Equal(known.Names, h.Names) {
			m.Migrations[name] = known
		}
	}
	return m, nil
}

// ReportMigrations logs each of the stores' migrations that every task has been through, and reports
// whether that is news here. The last task to finish is sure to see it, or else that task's next owner.
func (c *Cluster) ReportMigrations(ctx context.Context, plan *graph.Plan, stores []*layout.Spec) (finished bool, err error) {
	stores = slices.DeleteFunc(slices.Clone(stores), func(s *layout.Spec) bool {
		_, told := c.toldFinished.Load(s.Name)
		return told || !c.Histories()[s.Name].Unfinished
	})
	if len(stores) == 0 {
		return false, nil
	}
	commits, err := c.Committed(ctx, true, inputPartitions(plan))
	for _, s := range stores {
		if h := c.Histories()[s.Name]; err == nil && c.allMigrated(plan, s.Name, h, commits) {
			finished = true
			c.tellFinished(s.Name, h)
		}
	}
	return finished, err
}

func (c *Cluster) tellFinished(store string, h layout.History) {
	if _, told := c.toldFinished.LoadOrStore(store, true); !told {
		c.Env.Logger.Info("the migration has finished, and its option can be removed", "store", store, "migration", h.Last())
	}
}
