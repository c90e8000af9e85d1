package cluster

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// topicConfig gives Java's settings, in Java's order of precedence.
func (c *Cluster) topicConfig(t internalTopic) map[string]string {
	entries := map[string]string{"message.timestamp.type": "CreateTime"}
	if t.source != nil {
		maps.Copy(entries, map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "segment.bytes": "52428800"})
		maps.Copy(entries, t.source.Config)
		maps.Copy(entries, c.Config.Topic())
		return entries
	}
	if entries["cleanup.policy"] = "compact"; t.store.Retention > 0 {
		entries["cleanup.policy"] = "compact,delete"
	}
	maps.Copy(entries, t.store.TopicDefaults)
	maps.Copy(entries, c.Config.Topic())
	if keep := t.store.Retention; keep > 0 {
		extra := c.Config.Streams().Int(config.WindowstoreChangelogAdditionalRetentionMs)
		entries["retention.ms"] = strconv.FormatInt(keep+min(extra, math.MaxInt64-keep), 10)
	}
	maps.Copy(entries, t.store.TopicConfig)
	return entries
}

// createTopics creates them, with leave for event times far ahead of the broker's clock.
func (c *Cluster) createTopics(ctx context.Context, specs []admin.Spec) error {
	// Kafka 4 refuses a timestamp over an hour ahead, and event time is copied to these topics.
	// Brokers before 3.6 have neither that limit nor the setting.
	const key = "message.timestamp.after.max.ms"
	lenient := slices.Clone(specs)
	for i := range lenient {
		lenient[i].Configs = map[string]string{key: strconv.FormatInt(math.MaxInt64, 10)}
		maps.Copy(lenient[i].Configs, specs[i].Configs)
	}
	err := c.Admin.Create(ctx, lenient...)
	if errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) {
		err = c.Admin.Create(ctx, specs...)
	}
	return failure.IfRetriable(err)
}
