package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// fetchBytes bounds what a read holds undecoded.
const fetchBytes = 8 << 20

// Kafka is an app's cluster as a [Source].
type Kafka struct {
	manifest.Access
	ID string
	// Producer has the settings that writes are sent with.
	Producer config.View
	// Timeout bounds each wait for the brokers, and not the whole of a read or write.
	Timeout time.Duration
}

// standing is how far an app has come, by its group and by its record.
type standing struct {
	manifest           *manifest.Manifest
	commits, positions commit.Offsets
	cluster            lineage.ID
}

// Open reads what has been recorded of the app, which may be running.
func (k *Kafka) Open(ctx context.Context) (*App, error) {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	g, err := k.Admin.DescribeGroup(ctx, k.ID)
	if err != nil {
		return nil, err
	}
	// A running app may never be without an open transaction.
	s, err := k.standing(ctx, len(g.Members) == 0)
	if err != nil {
		return nil, err
	}
	commit.FillIn(s.commits, s.positions, s.manifest, s.cluster)
	return &App{ID: k.ID, Manifest: s.manifest, Commits: s.commits, Source: k}, nil
}

func (k *Kafka) standing(ctx context.Context, stable bool) (s standing, err error) {
	topics, err := k.Admin.Topics(ctx, manifest.Topic(k.ID))
	if t := topics[manifest.Topic(k.ID)]; err == nil && t.Partitions >= manifest.Partitions {
		client := manifest.NewClient(k.Access, k.ID)
		if s.manifest, err = client.Read(ctx); err == nil {
			s.positions, err = client.Positions(ctx)
		}
		s.cluster = lineage.ClusterID(t.Cluster)
	}
	if err := cmp.Or(err, s.manifest.CheckWhole()); err != nil {
		return s, err
	}
	commits, err := k.Admin.AllCommitted(ctx, k.ID, stable)
	s.commits = commit.Offsets{}
	maps.Copy(s.commits, commits)
	return s, err
}

// RequireStopped fails if the app is running.
func (k *Kafka) RequireStopped(ctx context.Context) error {
	return k.within(ctx, func(ctx context.Context) error { return cluster.RequireStopped(ctx, k.Admin, k.ID) })
}

// Partitions implements Source.
func (k *Kafka) Partitions(ctx context.Context, topic string) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	topics, err := k.Admin.Topics(ctx, topic)
	return topics[topic].Partitions, err
}

// Missing implements Source.
func (*Kafka) Missing(s *Store) error {
	return fmt.Errorf("the topic %s of the store %s does not exist, or may not be described", s.Topic, s.Name)
}

// Read implements Source. An input that serves as a changelog is read up to its commit, and any other
// topic to its end. Under at-least-once that can be past the commit, and the app's restore goes there too.
func (k *Kafka) Read(ctx context.Context, s *Store, partition int32, commits commit.Offsets, apply func(*record.Record) error) error {
	tp := record.TopicPartition{Topic: s.Topic, Partition: partition}
	log, err := k.describe(ctx, tp)
	if err != nil {
		return err
	}
	if s.Global == "" {
		if err := k.judge(ctx, log, commit.TaskStamp(commits)); err != nil {
			return err
		}
	}
	// Nothing but the floor says which of a join's records have expired.
	if stamp := commit.TaskStamp(commits); s.Kind == layout.JoinWindowKind && stamp.Cluster == log.cluster {
		mark, _ := stamp.Changelog(s.Topic)
		log.Start = max(log.Start, mark.Floor)
	}
	if s.Global != "" || s.logged() {
		return k.scan(ctx, log, true, apply)
	}
	log.End = min(log.End, commits[tp].Offset)
	return k.scan(ctx, log, false, apply)
}

// partitionLog is a stretch of a partition.
type partitionLog struct {
	record.TopicPartition
	lineage.Log
	cluster lineage.ID
}

func (k *Kafka) describe(ctx context.Context, tp record.TopicPartition) (log partitionLog, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	var starts, ends map[record.TopicPartition]int64
	topics, err := k.Admin.Topics(ctx, tp.Topic)
	if err == nil {
		starts, err = k.Admin.Offsets(ctx, admin.Start, []record.TopicPartition{tp})
	}
	if err == nil {
		ends, err = k.Admin.ConfirmedOffsets(ctx, admin.End, []record.TopicPartition{tp})
	}
	t := topics[tp.Topic]
	return partitionLog{tp, lineage.Log{TopicID: t.ID, Start: starts[tp], End: ends[tp]}, lineage.ClusterID(t.Cluster)}, err
}

// judge refuses a changelog that lacks its last commit. A start that has moved may be the user's
// choice, or a purge since the commit was read, so that only gets a warning.
func (k *Kafka) judge(ctx context.Context, log partitionLog, stamp lineage.Stamp) error {
	mark, marked := stamp.Changelog(log.Topic)
	if !marked {
		return nil
	}
	facts := lineage.Facts{Log: log.Log, Commit: &lineage.Commit{Mark: mark, Foreign: stamp.Cluster != log.cluster}}
	loss := lineage.Judge(facts).Loss
	if facts.Log.StartMayMove = true; loss == "" {
		return nil
	} else if lineage.Judge(facts).Loss != "" {
		return fmt.Errorf("the changelog %s %s, so the store would lack rows", log.TopicPartition, loss)
	}
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	configs, err := k.Admin.TopicConfigs(ctx, log.Topic)
	if err == nil && !lineage.Configs(configs[log.Topic]).CompactOnly() {
		k.Env.Logger.Warn("rows may be missing, since the changelog "+loss, "changelog", log.TopicPartition)
	}
	return err
}

// scan passes on a log's committed records. If open, it also follows the end for as long as it is
// before the first one: compaction may meanwhile drop a record in favour of one beyond that.
func (k *Kafka) scan(ctx context.Context, log partitionLog, open bool, apply func(*record.Record) error) error {
	if log.Start >= log.End {
		return nil
	}
	consumer, err := fetch.New(k.Reader, k.Env, k.ClientID, fetchBytes)
	if err != nil {
		return err
	}
	defer consumer.Close()
	live, stall := context.WithCancelCause(ctx)
	defer stall(nil)
	watchdog := time.AfterFunc(k.Timeout, func() { stall(fmt.Errorf("nothing came for %s", k.Timeout)) })
	defer watchdog.Stop()
	var failed error
	at, end, r := log.Start, log.End, new(record.Record)
	err = consumer.Read(live, fetch.Subscription{TopicPartition: log.TopicPartition, TopicID: log.TopicID, Offset: at}, func(d fetch.Delivery) bool {
		if d.Next > at {
			watchdog.Stop()
			defer watchdog.Reset(k.Timeout)
		}
		if open && at < log.End {
			end = max(end, d.HighWatermark)
		}
		for more := d.Chunk != nil; more && failed == nil; {
			if more, failed = d.Chunk.Next(r); more && failed == nil && (open || r.Offset < end) {
				failed = apply(r)
			}
		}
		at = d.Next
		return failed == nil && at < end
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		// A running app purges what has expired.
		if now, err := k.describe(ctx, log.TopicPartition); err == nil && now.Start > at {
			log.Start, log.End = now.Start, end
			return k.scan(ctx, log, open, apply)
		}
	}
	return cmp.Or(failed, err)
}
