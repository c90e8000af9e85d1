package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// records is what an app, and those whose IDs could give the same topic names, have recorded in Kafka.
type records struct {
	// client is nil if the app has no record, and manifest also if no leader has written to it.
	client    *manifest.Client
	manifest  *manifest.Manifest
	positions commit.Offsets
	// claimed has the other app whose record lists a topic.
	claimed map[string]string
}

func readRecords(ctx context.Context, access manifest.Access, id string, topics map[string]admin.Topic) (r records, err error) {
	r.claimed = map[string]string{}
	for name, t := range topics {
		switch app, ok := manifest.Owner(name); {
		case !ok || t.Partitions < manifest.Partitions:
		case app == id:
			r.client = manifest.NewClient(access, id)
			if r.manifest, err = r.client.Read(ctx); err == nil {
				r.positions, err = r.client.Positions(ctx)
			}
			if err != nil {
				return r, fmt.Errorf("reading the app's record: %w", err)
			}
		case related(app, id):
			m, err := manifest.NewClient(access, app).Read(ctx)
			if err != nil && !conn.Denied(err) {
				return r, fmt.Errorf("reading the record of app %s: %w", app, err)
			}
			for topic := range m.Clone().Topics {
				r.claimed[topic] = app
			}
		}
	}
	return r, nil
}

// related reports whether one ID extends the other, so that their topics could have the same name.
func related(a, b string) bool { return strings.HasPrefix(a, b+"-") || strings.HasPrefix(b, a+"-") }

// fillIn completes the group's commits from the positions, but for those of topics that have been made again.
func (r records) fillIn(commits commit.Offsets, id string, topics map[string]admin.Topic) {
	positions := maps.Clone(r.positions)
	maps.DeleteFunc(positions, func(tp record.TopicPartition, p record.Commit) bool {
		t, exists := topics[tp.Topic]
		return !exists || commit.StampOf(p).Remade(tp.Topic, t.ID)
	})
	commit.FillIn(commits, positions, r.manifest, lineage.ClusterID(topics[manifest.Topic(id)].Cluster))
}

func (r records) owns(topic string) bool {
	if r.manifest == nil {
		return false
	}
	_, ok := r.manifest.Topics[topic]
	return ok
}

func (r records) listsInput(topic string) bool {
	return r.manifest != nil && r.manifest.Inputs[topic] > 0
}

// judge decides on a topic that a record lists, or that is named like one of the app's own.
func (r records) judge(topic string) verdict {
	switch other := r.claimed[topic]; {
	case other != "" && r.owns(topic):
		return verdict{topic: topic, fate: fateUnclear, reason: "is also in the record of app " + other}
	case other != "":
		return verdict{topic, fateKeep, fmt.Sprintf("belongs to app %s: its record lists it", other), true}
	case r.owns(topic):
		return verdict{topic: topic, fate: fateDelete, reason: "the app's record lists it"}
	}
	return verdict{topic: topic, fate: fateKeep, reason: "the app's record does not list it"}
}

// clearPositions deletes them all. If one stayed, the app would go back to it once the group's offsets had expired.
func (r records) clearPositions(ctx context.Context) error {
	if len(r.positions) == 0 {
		return nil
	}
	return r.client.ClearPositions(ctx, slices.Collect(maps.Keys(r.positions)))
}

// keepPositions copies the commits that a reset leaves into the app's record, so that they outlive the
// group. Their stamps have the changelogs' ends, which show whether Java or an earlier release runs next.
func (r *reset) keepPositions(ctx context.Context) error {
	commits := maps.Clone(r.before)
	// What the app itself has committed and copied stays as it is.
	maps.DeleteFunc(commits, func(tp record.TopicPartition, c record.Commit) bool {
		_, copied := r.records.positions[tp]
		return copied && r.stamped(tp, c)
	})
	maps.Copy(commits, r.after)
	if r.records.client == nil || len(commits) == 0 {
		return nil
	}
	var changelogs []string
	for name, t := range r.records.manifest.Clone().Topics {
		if t.Store != "" {
			changelogs = append(changelogs, name)
		}
	}
	logs := partitionsOf(r.topics, changelogs)
	starts, ends, err := r.confirmedBounds(ctx, logs)
	if err != nil {
		return err
	}
	marks := map[int32]map[string]lineage.Mark{}
	for _, log := range logs {
		if marks[log.Partition] == nil {
			marks[log.Partition] = map[string]lineage.Mark{}
		}
		marks[log.Partition][log.Topic] = lineage.Mark{Topic: lineage.TopicID(r.topics[log.Topic].ID), Offset: ends[log], Floor: starts[log]}
	}
	for tp, c := range commits {
		if t := r.topics[tp.Topic]; !r.stamped(tp, c) && !task.NewerMetadata(c.Metadata) {
			c.Epoch = 0
			commits[tp] = commit.WithStamp(c, lineage.NewStamp(lineage.ClusterID(t.Cluster), tp.Topic, t.ID, marks[tp.Partition]))
		}
	}
	return r.records.client.SetPositions(ctx, commits)
}

// stamped reports whether the app made a commit on this cluster, and nothing has moved it since.
func (r *reset) stamped(tp record.TopicPartition, c record.Commit) bool {
	return commit.StampOf(c).Cluster == lineage.ClusterID(r.topics[tp.Topic].Cluster)
}
