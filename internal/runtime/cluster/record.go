package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// appRecord is what a session found of the app's record when it began.
type appRecord struct {
	// client is nil if the app runs without a record.
	client   *manifest.Client
	clientID string
	cluster  lineage.ID
	// known has the inputs as of then. It is nil if they could not be listed.
	known *manifest.Manifest
	// histories and forms are what formsAfter made of it.
	histories layout.Histories
	forms     []string
}

// OpenRecord begins a session's use of the app's record, and creates its topic if need be. It
// returns the manifest, or nil if there is none.
func (c *Cluster) OpenRecord(ctx context.Context, clientID string) (*manifest.Manifest, error) {
	if len(c.Graph.Subs) == 0 {
		return nil, nil // Global stores alone have no offsets and own nothing.
	}
	r := &appRecord{clientID: clientID, client: c.recordClient(clientID)}
	// An app with no internal topics needs no rights beyond its inputs and outputs.
	optional := len(internalTopics(c.Graph, c.ApplicationID)) == 0
	m, err := c.reach(ctx, r, optional)
	_, unreadable := errors.AsType[*manifest.UnreadableError](err)
	switch name := manifest.Topic(c.ApplicationID); {
	case !failure.Permanent(err) || unreadable || ctx.Err() != nil:
	case optional:
		c.Env.Logger.Info("running without the app's record, so its offsets last only as long as its group", "topic", name, "reason", err)
		r.client, m, err = nil, nil, nil
	default:
		err = fmt.Errorf("the app cannot keep its record: let it create, read and write the topic %s, or create that with %d partitions and cleanup.policy=compact: %w",
			name, manifest.Partitions, err)
	}
	if err != nil {
		return nil, failure.IfRetriable(err)
	}
	if err := m.CheckWhole(); err != nil {
		return nil, err
	}
	counts, err := c.partitionCounts(ctx)
	if err != nil {
		return nil, err
	}
	if r.known = m; m == nil {
		r.known = c.opened().known
	}
	if plan, err := c.fit(counts, r.known); err == nil { // The leader reports an error.
		r.known = c.describe(r.known, plan)
		// Java and tools drop a commit's entries, which its copy in the record keeps.
		m, err = c.withFinished(m, plan,
			func() (commit.Offsets, error) { return c.Committed(ctx, true, inputPartitions(plan)) },
			func() (commit.Offsets, error) { return r.client.Positions(ctx) })
		if err != nil {
			return nil, err
		}
	}
	r.histories, r.forms = c.formsAfter(m)
	c.record.Store(r)
	return m, nil
}

func (c *Cluster) recordClient(clientID string) *manifest.Client {
	return manifest.NewClient(manifest.Access{
		Admin: c.Admin, Reader: c.Config.RestoreConsumer(), Writer: c.Config.Producer(), Env: c.Env, ClientID: clientID,
	}, c.ApplicationID)
}

// peekManifest reads the manifest before the record is opened, if the topology has state.
// It returns nil if that fails, which OpenRecord will report.
func (c *Cluster) peekManifest(ctx context.Context, counts map[string]int32, clientID string) *manifest.Manifest {
	if !slices.ContainsFunc(c.Graph.Homes(c.ApplicationID, counts, nil), func(h graph.Home) bool { return len(h.Sub.Stores) > 0 }) {
		return nil
	}
	name := manifest.Topic(c.ApplicationID)
	if topics, _ := c.Admin.Topics(ctx, name); topics[name].Partitions < manifest.Partitions {
		return nil
	}
	m, _ := c.recordClient(clientID).Read(ctx)
	return m
}

// reach makes sure of the record's topic, and reads the manifest.
func (c *Cluster) reach(ctx context.Context, r *appRecord, tryWrite bool) (*manifest.Manifest, error) {
	name := manifest.Topic(c.ApplicationID)
	topics, err := c.Admin.Topics(ctx, name)
	if _, exists := topics[name]; err == nil && !exists {
		if err = c.createTopics(ctx, []admin.Spec{c.recordSpec()}); err == nil {
			topics, err = c.Admin.Topics(ctx, name)
		}
	} else if err == nil {
		err = c.mendRecord(ctx)
	}
	if err != nil {
		return nil, err
	}
	if t, exists := topics[name]; !exists {
		return nil, failure.Transient(fmt.Errorf("the topic %s has been created, but is not visible yet", name))
	} else if t.Partitions < manifest.Partitions {
		return nil, fmt.Errorf("it has only %d partition", t.Partitions)
	}
	r.cluster = lineage.ClusterID(topics[name].Cluster)
	if tryWrite {
		if err := r.client.TryWrite(ctx); err != nil {
			return nil, err
		}
	}
	return r.client.Read(ctx)
}

// mendRecord keeps brokers from expiring a record whose topic someone else has created.
func (c *Cluster) mendRecord(ctx context.Context) error {
	name := manifest.Topic(c.ApplicationID)
	found, err := c.Admin.TopicConfigs(ctx, name)
	have, shown := found[name]
	if !shown && (err == nil || failure.Permanent(err)) || shown && !topicSettings(have).expires() {
		return nil
	} else if err != nil {
		return err
	}
	return c.change(ctx, name, have, topicSettings{cleanupPolicy: "compact"})
}

// recordSpec has small segments, since compaction spares the last one and a reader must pass it all.
func (c *Cluster) recordSpec() admin.Spec {
	entries := map[string]string{"segment.bytes": "52428800"}
	maps.Copy(entries, c.Config.Topic())
	entries[cleanupPolicy] = "compact"
	delete(entries, "max.message.bytes") // It is chosen for the app's data.
	return admin.Spec{
		Name: manifest.Topic(c.ApplicationID), Partitions: manifest.Partitions, Configs: entries,
		Replication: int16(c.Config.Streams().Int(config.ReplicationFactor)),
	}
}

func (c *Cluster) opened() appRecord {
	if r := c.record.Load(); r != nil {
		return *r
	}
	return appRecord{}
}

// HasRecord reports whether this session's commits are to be copied into the app's record.
func (c *Cluster) HasRecord() bool { return c.opened().client != nil }

// Holds returns what hears of a savepoint's requests, for this session.
func (c *Cluster) Holds() *manifest.Holds { return c.opened().client.Holds() }

// readManifest returns nil if there is none.
func (c *Cluster) readManifest(ctx context.Context) (*manifest.Manifest, error) {
	if !c.HasRecord() {
		return nil, nil
	}
	m, err := c.opened().client.Read(ctx)
	return m, cmp.Or(failure.IfRetriable(err), m.CheckWhole())
}

// updateManifest is for the leader alone, and only once the group has admitted it.
func (c *Cluster) updateManifest(ctx context.Context, before *manifest.Manifest, plan *graph.Plan) error {
	finished, err := c.finishMigrations(ctx, before, plan)
	if err != nil {
		return err
	}
	if after := c.describe(finished, plan); c.HasRecord() && !after.Equal(before) {
		return failure.IfRetriable(c.opened().client.Write(ctx, after))
	}
	return nil
}

// describe returns what a manifest, which may be nil, becomes when this topology runs with that plan.
func (c *Cluster) describe(before *manifest.Manifest, plan *graph.Plan) *manifest.Manifest {
	m, last := before.Clone(), lastTopology(before)
	m.Topology, m.Outline = c.Graph.Text(), c.Graph.Outline(c.ApplicationID, plan.Inputs)
	m.Routings, m.Guarantee = plan.Routings, c.Config.Streams().String(config.ProcessingGuarantee)
	c.advanceForms(m, before)
	for _, line := range c.Graph.StoreLines() {
		s, _ := upgrade.ParseStore(line)
		if delete(m.Details, s.Name); s.Global == "" {
			m.Stores[s.Name] = line
		}
	}
	maps.Copy(m.Details, manifest.DetailsOf(c.Graph))
	for _, t := range append(internalTopics(c.Graph, c.ApplicationID), routedTopics(plan)...) {
		var owned manifest.Owned
		if t.store != nil {
			owned.Store = t.store.Name
		}
		m.Topics[t.name] = owned
	}
	for _, inputs := range plan.Inputs {
		for _, in := range inputs {
			_, counted := m.Inputs[in.Topic]
			_, subscribed := last.Sources[in.Node.Topics()]
			if s := in.Node.Source; !counted && !in.Internal() && (s.Pattern == nil || !subscribed) {
				m.Inputs[in.Topic] = plan.Partitions[in.Topic]
			}
		}
	}
	return m
}

// lastTopology is empty if the manifest is nil, or describes none.
func lastTopology(m *manifest.Manifest) *upgrade.Description {
	if m != nil {
		if d, err := upgrade.Parse(m.Topology); err == nil {
			return d
		}
	}
	return new(upgrade.Description)
}

// cameLater reports whether a partition has appeared since the app first read its source. All its
// records were then meant for the app, whatever the reset policy.
func (c *Cluster) cameLater(tp record.TopicPartition) bool {
	known := c.opened().known
	return known != nil && tp.Partition >= known.Inputs[tp.Topic]
}
