package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// MendTopics gives the internal topics that exist the settings that new ones get, as far as those
// decide what a topic keeps. Every instance does so, as the group's leader may be of an earlier release.
// The topology must have passed the upgrade check, or a topic could be taken for another kind.
func (c *Cluster) MendTopics(ctx context.Context) error {
	existing, err := c.Admin.Topics(ctx, InternalTopics(c.Graph, c.ApplicationID)...)
	if err != nil {
		return failure.IfRetriable(err)
	}
	found, err := c.Admin.TopicConfigs(ctx, slices.Collect(maps.Keys(existing))...)
	if conn.Retriable(err) || ctx.Err() != nil {
		return failure.IfRetriable(err)
	}
	var hidden []string
	var errs []error
	level := slog.LevelInfo
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		topic, exists := existing[t.name]
		if have, shown := found[t.name]; shown {
			errs = append(errs, c.mendTopic(ctx, t, topic.Partitions, have))
		} else if exists {
			if hidden = append(hidden, t.name); t.store != nil && t.store.Retention > 0 {
				level = slog.LevelWarn // Java and the first release gave it a retention.
			}
		}
	}
	if len(hidden) > 0 {
		c.Env.Logger.Log(ctx, level, "cannot check that internal topics keep what the app needs: allow it DescribeConfigs and AlterConfigs on them, "+
			"or give them the settings in docs/operations.md", "topics", strings.Join(hidden, ", "), "error", err)
	}
	return errors.Join(errs...)
}

func (c *Cluster) mendTopic(ctx context.Context, t internalTopic, partitions int32, have topicSettings) error {
	want := c.topicConfig(t).withoutLimits()
	vital, rest := changes(have, want)
	if len(vital)+len(rest) == 0 {
		return nil
	}
	if err := c.checkGroupIsOurs(ctx); err != nil {
		return err
	}
	if t.store != nil && have.deletes() && !want.deletes() {
		if err := c.checkNothingDeleted(ctx, t, partitions, have, want); err != nil {
			return err
		}
	}
	if err := c.change(ctx, t.name, have, vital); conn.Retriable(err) || ctx.Err() != nil {
		return failure.IfRetriable(err)
	} else if err != nil {
		maps.Copy(rest, vital)
		return fmt.Errorf("the topic %s has %s, with which it does not keep what the app needs, and changing that failed (%w): run `%s`; "+
			"or to accept the risk, give the present values as topic.* settings, or with streams.ChangelogConfig for one store",
			t.name, have.show(vital), err, c.alterCommand(t.name, rest))
	}
	if err := c.change(ctx, t.name, have, rest); err != nil && ctx.Err() == nil {
		c.Env.Logger.Warn("could not change the settings of an internal topic, which puts no state at risk", "topic", t.name,
			"command", c.alterCommand(t.name, rest), "error", err)
	}
	return nil
}

// changes returns the settings in which a topic differs from what is wanted. Without the vital ones,
// records or their times can be lost. Each of the two sets is safe to apply as one.
func changes(have, want topicSettings) (vital, rest topicSettings) {
	vital, rest = topicSettings{}, topicSettings{}
	losesKeys := have.compacts() && !want.compacts()
	if have.deletes() != want.deletes() || have.compacts() != want.compacts() {
		if losesKeys || (have.expires() && !want.deletes()) {
			vital[cleanupPolicy] = want[cleanupPolicy]
		} else {
			rest[cleanupPolicy] = want[cleanupPolicy]
		}
	}
	for _, key := range []string{retentionMs, retentionBytes} {
		switch value, wanted := want[key]; {
		case !wanted || !want.deletes() || have[key] == "" || have.limit(key) == want.limit(key):
		case have.limit(key) < want.limit(key) && (have.deletes() || losesKeys):
			vital[key] = value
		default:
			rest[key] = value
		}
	}
	if value := want[timestampType]; have[timestampType] != value && value == "CreateTime" && have[timestampType] != "" {
		vital[timestampType] = value
	} else if have[timestampType] != value {
		rest[timestampType] = value
	}
	if value, wanted := want[compactionLag]; wanted && have[compactionLag] != value {
		rest[compactionLag] = value
	}
	// A record that a limit refuses is reported, and so not lost silently.
	for _, key := range []string{timestampAfter, timestampBefore, timestampDifference} {
		if present, known := have[key]; known && present != cmp.Or(want[key], largest) {
			rest[key] = cmp.Or(want[key], largest)
		}
	}
	return vital, rest
}

func (c *Cluster) change(ctx context.Context, topic string, have, to topicSettings) error {
	if len(to) == 0 {
		return nil
	}
	err := c.Admin.SetTopicConfigs(ctx, topic, to)
	if err == nil {
		c.Env.Logger.Info("changed the settings of an internal topic", "topic", topic, "from", have.show(to), "to", to.show(to))
	}
	return err
}

// checkGroupIsOurs keeps an instance that the group will refuse from changing a Java app's topics.
func (c *Cluster) checkGroupIsOurs(ctx context.Context) error {
	g, err := c.Admin.DescribeGroup(ctx, c.ApplicationID)
	if err != nil {
		return failure.IfRetriable(err)
	}
	if g.State == admin.StateStable && !group.IsOurs(g.Protocol) {
		return fmt.Errorf("group %s: %w", c.ApplicationID, group.ErrForeign)
	}
	return nil
}

// checkNothingDeleted refuses a changelog that should only be compacted, if its front has been deleted.
// Mending it would hide that from the next start.
func (c *Cluster) checkNothingDeleted(ctx context.Context, t internalTopic, partitions int32, have, want topicSettings) error {
	tps := partitionsOf(t.name, partitions)
	starts, err := c.Admin.Offsets(ctx, admin.Start, tps)
	for _, tp := range tps {
		if starts[tp] > 0 {
			return fmt.Errorf("the changelog %s has cleanup.policy=%s, and the records before offset %d of partition %d have been deleted, so the store %s may have lost rows: "+
				"to rebuild it from the input, run `freshet reset`; to go on without them, run `%s`; if rows are meant to expire so, give that policy with streams.ChangelogConfig",
				t.name, have[cleanupPolicy], starts[tp], tp.Partition, t.store.Name, c.alterCommand(t.name, topicSettings{cleanupPolicy: want[cleanupPolicy]}))
		}
	}
	return failure.IfRetriable(err)
}

// show gives its values for the other's keys, as kafka-configs takes them.
func (s topicSettings) show(keys topicSettings) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if strings.Contains(s[key], ",") {
			pairs = append(pairs, key+"=["+s[key]+"]")
		} else {
			pairs = append(pairs, key+"="+s[key])
		}
	}
	return strings.Join(pairs, ",")
}

func (c *Cluster) alterCommand(topic string, to topicSettings) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config '%s'",
		strings.Join(c.Config.Admin().List(config.BootstrapServers), ","), topic, to.show(to))
}
