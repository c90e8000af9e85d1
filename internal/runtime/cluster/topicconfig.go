package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// The topic settings that decide what a topic keeps.
const (
	cleanupPolicy  = "cleanup.policy"
	retentionMs    = "retention.ms"
	retentionBytes = "retention.bytes"
	compactionLag  = "min.compaction.lag.ms"
	timestampType  = "message.timestamp.type"
	// Brokers have the first two limits since 3.6, and the third until 4.0.
	timestampAfter      = "message.timestamp.after.max.ms"
	timestampBefore     = "message.timestamp.before.max.ms"
	timestampDifference = "message.timestamp.difference.max.ms"

	unlimited, largest = "-1", "9223372036854775807"
)

// topicSettings are a topic's settings, by Kafka's names.
type topicSettings map[string]string

func (s topicSettings) hasPolicy(policy string) bool {
	return slices.ContainsFunc(strings.Split(s[cleanupPolicy], ","), func(p string) bool { return strings.TrimSpace(p) == policy })
}

func (s topicSettings) deletes() bool  { return s.hasPolicy("delete") }
func (s topicSettings) compacts() bool { return s.hasPolicy("compact") }

// limit reads a retention. One that is not set is the broker's, which could be anything.
func (s topicSettings) limit(key string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(s[key]), 10, 64)
	if n < 0 {
		return math.MaxInt64
	}
	return n
}

// expires reports whether the broker deletes records by itself.
func (s topicSettings) expires() bool {
	return s.deletes() && min(s.limit(retentionMs), s.limit(retentionBytes)) < math.MaxInt64
}

// topicConfig gives the settings of a new topic. The user's override the defaults, in Java's order of
// precedence. By default no broker deletes anything, since it would compare event time with its clock.
func (c *Cluster) topicConfig(t internalTopic) topicSettings {
	s := topicSettings{timestampType: "CreateTime"}
	if t.source != nil {
		maps.Copy(s, topicSettings{cleanupPolicy: "delete", retentionMs: unlimited, "segment.bytes": "52428800"})
		maps.Copy(s, t.source.Config)
		if maps.Copy(s, c.Config.Topic()); t.rows {
			s[cleanupPolicy] = "compact"
		}
		return s
	}
	if s[cleanupPolicy] = "compact"; t.store.Retention > 0 {
		s[cleanupPolicy], s[retentionMs] = "compact,delete", unlimited
	}
	maps.Copy(s, t.store.TopicDefaults)
	maps.Copy(s, c.Config.Topic())
	// One topic.retention.ms serves all topics, so it is raised for each store that needs more.
	keep := window.Add(t.store.Retention, c.Config.Streams().Int(config.WindowstoreChangelogAdditionalRetentionMs))
	if t.store.Retention > 0 && s.limit(retentionMs) < keep {
		s[retentionMs] = strconv.FormatInt(keep, 10)
	}
	maps.Copy(s, t.store.TopicConfig)
	return s
}

// withoutLimits adds the settings that undo a broker's own limits, unless they are set. Kafka 4 refuses
// a timestamp over an hour ahead, and event time is copied to internal topics.
func (s topicSettings) withoutLimits() topicSettings {
	all := topicSettings{timestampAfter: largest, timestampBefore: largest}
	if _, ours := s[retentionMs]; ours && s.deletes() {
		all[retentionBytes] = unlimited
	}
	maps.Copy(all, s)
	return all
}

// UserLimitsChangelog reports whether the user's settings let brokers delete what a store still needs.
func (c *Cluster) UserLimitsChangelog(spec *layout.Spec) bool {
	return c.topicConfig(internalTopic{store: spec}).withoutLimits().expires()
}

// createTopics creates them without limits, or if the brokers refuse that, just as given.
func (c *Cluster) createTopics(ctx context.Context, specs []admin.Spec) error {
	lenient := slices.Clone(specs)
	for i := range lenient {
		lenient[i].Configs = topicSettings(specs[i].Configs).withoutLimits()
	}
	err := c.Admin.Create(ctx, lenient...)
	if errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) {
		err = c.Admin.Create(ctx, specs...)
	}
	if errors.Is(err, kerr.PolicyViolation) {
		return fmt.Errorf("%w: give what the brokers' policy asks for as topic.* settings, such as topic.retention.ms", err)
	}
	return failure.IfRetriable(err)
}
