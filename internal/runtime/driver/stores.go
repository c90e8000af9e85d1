package driver

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func (d *Driver) openStores(id assign.TaskID, restore bool) (map[string]*state.Partition, error) {
	stores := map[string]*state.Partition{}
	partition, report := id.Partition, d.plan.Report(id.Sub, id.Partition, d.commits)
	for _, spec := range d.plan.Subs[id.Sub].Stores {
		part, err := d.DB.Partition(state.ID{Store: spec.Name, Partition: partition}, spec.InMemory)
		if err != nil {
			return nil, err
		}
		changelog := spec.Changelog(d.ApplicationID)
		if spec.SourceTopic == "" {
			d.grow(changelog, partition+1)
		}
		version := d.histories.Version(spec)
		if restore {
			records := slices.DeleteFunc(slices.Clone(d.Records(changelog)), func(r Stored) bool {
				return r.Partition != partition || (spec.SourceTopic != "" && r.Offset >= d.commits[r.TopicPartition].Offset)
			})
			replay := spec.NewReplay(report)
			replay.SetVersion(version)
			var applier state.Layout = replay
			if spec.NewSourceLayout != nil {
				if applier = spec.NewSourceLayout(d.ctx); d.plan.Flow.Timed(changelog) {
					applier = d.WithoutFuture(applier, changelog, report, func() int64 { return d.Now })
				}
				applier = policed{applier, d.ReplayPolicy(d.ctx, d.Logger, countedBefore)}
			}
			if err := d.rebuild(part, applier, records); err != nil {
				return nil, err
			}
		}
		part.SetLogged(!spec.NoChangelog && spec.SourceTopic == "")
		if version.Label(part); version.Migrating() {
			if err := d.migrate(commit.Store{Spec: spec, Part: part, Mark: new(commit.Mark)}, version); err != nil {
				return nil, err
			}
		}
		stores[spec.Name] = part
	}
	return stores, nil
}

func (d *Driver) migrate(s commit.Store, version layout.Version) error {
	if _, err := version.Converting(d.ctx, s.Part, d.ApplicationID, d.MaxRecordBytes).Step(math.MaxInt64); err != nil {
		return err
	}
	return d.committer.Commit(d.ctx, &commit.Batch{Writes: commit.SealLogged([]commit.Store{s}, d.ApplicationID)})
}

// WithMigrationsMade adds to the running topology's description those of next's migrations that its
// stores have had, since an app remembers them after their option is gone.
func (d *Driver) WithMigrationsMade(description string, next *graph.Graph) string {
	for _, line := range d.graph.StoreLines() {
		old, _ := upgrade.ParseStore(line)
		if spec, _ := next.Store(old.Name); spec != nil && spec.Migration != nil && slices.Contains(d.histories[old.Name].Names, spec.Migration.Name) {
			description = strings.Replace(description, line, line+"\n    migration "+spec.Migration.Name, 1)
		}
	}
	return description
}

func (d *Driver) rebuild(part *state.Partition, layout state.Layout, records []Stored) error {
	if err := part.Wipe(); err != nil {
		return err
	}
	return d.replay(part, layout, records...)
}

func (d *Driver) replay(part *state.Partition, layout state.Layout, records ...Stored) error {
	for _, r := range records {
		err := layout.Apply(part, &r.Record)
		if l, ok := layout.(policed); ok && err != nil {
			if err := l.policy(record.Position{TopicPartition: r.TopicPartition, Offset: r.Offset}, err); err != nil {
				return err
			}
		} else if err != nil {
			return fmt.Errorf("topic %s, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
	}
	return d.DB.Commit(part.Seal())
}

// countedBefore ignores a drop in a restore, since the driver's counts outlast a restart.
func countedBefore(string) {}

// policed is the layout of a store that is filled from an input topic, with the error policy for its failures.
type policed struct {
	state.Layout
	policy func(record.Position, error) error
}

type globals map[string]globalStore

type globalStore struct {
	part   *state.Partition
	layout state.Layout
}

func (g globals) Get(name string, key, dst []byte) ([]byte, int64, bool, error) {
	value, time, ok := state.GetValue(g[name].part, key)
	return append(dst, value...), time, ok, g[name].part.Err()
}

func (d *Driver) openGlobals(restore bool) error {
	d.globals = globals{}
	for _, g := range d.graph.Globals {
		part, err := d.DB.Partition(state.ID{Store: g.Spec.Name}, g.Spec.InMemory)
		if err != nil {
			return err
		}
		applier := g.NewLayout(d.ctx)
		d.globals[g.Spec.Name] = globalStore{part, policed{applier, d.ReplayPolicy(d.ctx, d.Logger, func(reason string) { d.dropped[reason]++ })}}
		if restore {
			if err := d.rebuild(part, policed{applier, d.ReplayPolicy(d.ctx, d.Logger, countedBefore)}, d.Records(g.Topic)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Driver) applyGlobal(r Stored) error {
	for _, g := range d.graph.Globals {
		if s := d.globals[g.Spec.Name]; g.Topic == r.Topic {
			if err := d.replay(s.part, s.layout, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Entries commits, and returns a store's entries from all its partitions, in the store's order.
// It also returns the topic that the store's serdes are told.
func (d *Driver) Entries(name string) (entries []layout.Entry, topic string, err error) {
	spec, sub := d.graph.Store(name)
	if spec == nil {
		return nil, "", fmt.Errorf("the topology has no store %q", name)
	}
	if err := d.Commit(); err != nil {
		return nil, "", err
	}
	partitions := int32(1)
	if sub != nil {
		partitions = d.plan.Tasks[sub.ID]
	}
	for p := range partitions {
		part, err := d.DB.Partition(state.ID{Store: name, Partition: p}, spec.InMemory)
		if err != nil {
			return nil, "", err
		}
		for e := range spec.NewFormat().Scan(part, layout.All()) {
			entries = append(entries, layout.Entry{Key: bytes.Clone(e.Key), Value: bytes.Clone(e.Value), Time: e.Time, Cursor: bytes.Clone(e.Cursor)})
		}
		if err := part.Err(); err != nil {
			return nil, "", err
		}
	}
	slices.SortStableFunc(entries, func(a, b layout.Entry) int { return bytes.Compare(a.Cursor, b.Cursor) })
	return entries, spec.Changelog(d.ApplicationID), nil
}
