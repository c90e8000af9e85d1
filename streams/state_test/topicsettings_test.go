package state_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

const noTimestampLimit = "9223372036854775807"

// everyInternalTopic has one of each kind. Its times are all span, and opts are for the store "count".
func (a timedApp) everyInternalTopic(span time.Duration, opts ...streams.Option) *streams.Topology {
	b := streams.NewBuilder()
	in := streams.From(b, apptest.TextTopic(a.left)).Repartition("moved")
	in.GroupByKey().Count("count", opts...).Suppress("held", span)
	in.ToTable("ttl", streams.TimeToLive(span))
	in.ToTable("versioned", streams.Versioned(span))
	streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Minute, span)).Count("window")
	streams.JoinStreams(in, streams.From(b, apptest.TextTopic(a.right)), "pairs", streams.JoinWindow{Grace: span}, func(_, l, _ string) (string, error) { return l, nil })
	return apptest.Build(a.t, b)
}

func (a timedApp) internal(suffix string) string { return a.c.Name("app") + "-" + suffix }

// awaitSettings takes settings as key=value, with spaces between, for the suffixes of internal topics.
func (a timedApp) awaitSettings(want map[string]string) {
	a.t.Helper()
	client := kadm.NewClient(a.c.Client(a.t))
	require.EventuallyWithT(a.t, func(t *assert.CollectT) {
		for suffix, settings := range want {
			found, err := client.DescribeTopicConfigs(a.t.Context(), a.internal(suffix))
			require.NoError(t, err)
			var have []string
			for _, entry := range found[0].Configs {
				have = append(have, entry.Key+"="+entry.MaybeValue())
			}
			assert.Subset(t, have, strings.Fields(settings), suffix)
		}
	}, apptest.Patience, 20*time.Millisecond)
}

func TestExistingTopicsAreMended(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newTimedApp(t, c)
		const limits = " retention.ms=1000 retention.bytes=1000 message.timestamp.type=LogAppendTime message.timestamp.after.max.ms=1000 message.timestamp.before.max.ms=1000"
		const times = " message.timestamp.type=CreateTime message.timestamp.after.max.ms=" + noTimestampLimit + " message.timestamp.before.max.ms=" + noTimestampLimit
		const keepsAll = " retention.ms=-1 retention.bytes=-1" + times
		want := map[string]string{}
		for suffix, change := range map[string][2]string{
			"moved-repartition":               {"compact", "delete" + keepsAll},
			"count-changelog":                 {"delete", "compact" + times},
			"held-changelog":                  {"compact,delete", "compact" + times},
			"ttl-changelog":                   {"compact,delete", "compact" + times},
			"versioned-changelog":             {"delete", "compact min.compaction.lag.ms=90000000" + times},
			"window-changelog":                {"compact", "compact,delete" + keepsAll},
			"pairs-this-join-store-changelog": {"compact,delete", "delete" + keepsAll},
		} {
			c.CreateExactTopic(t, a.internal(suffix), 1, strings.Fields("segment.ms=777777 cleanup.policy="+change[0]+limits)...)
			want[suffix] = "segment.ms=777777 cleanup.policy=" + change[1]
		}
		want["pairs-other-join-store-changelog"] = "cleanup.policy=delete" + keepsAll // It is new.
		apptest.New(t, c, a.everyInternalTopic(time.Hour)).ToEnd()
		a.awaitSettings(want)

		for _, change := range []struct {
			span time.Duration
			lag  string
		}{{2 * time.Hour, "93600000"}, {time.Minute, "86460000"}} {
			app := apptest.New(t, c, a.everyInternalTopic(change.span))
			app.ToEnd()
			want["versioned-changelog"] = "min.compaction.lag.ms=" + change.lag
			a.awaitSettings(want)
			assert.Equal(t, 1, strings.Count(app.Log.String(), "changed the settings"))
		}
	})
}

func TestTheUsersTopicSettingsWin(t *testing.T) {
	t.Parallel()
	for _, topics := range []string{"new", "existing"} {
		a := newTimedApp(t, kafkatest.Embedded(t))
		if topics == "existing" {
			apptest.New(t, a.c, a.everyInternalTopic(time.Hour)).ToEnd()
		}
		own := streams.ChangelogConfig(map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "5000"})
		apptest.New(t, a.c, a.everyInternalTopic(time.Hour, own), config.Map{"topic.retention.ms": 7000, "topic.retention.bytes": 9000}).ToEnd()
		a.awaitSettings(map[string]string{
			"moved-repartition": "retention.ms=7000 retention.bytes=9000",
			"count-changelog":   "cleanup.policy=compact,delete retention.ms=5000 retention.bytes=9000",
			"window-changelog":  "retention.ms=90060000 retention.bytes=9000", // the least that it needs, and a day
			"ttl-changelog":     "cleanup.policy=compact",
		})
	}
}

func TestARefusedMendStopsOnlyWhereStateIsAtRisk(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		suffix, has string
		// mend is what the command of the stop must set. If it is empty, the app must run.
		mend   string
		accept config.Map
	}{
		{suffix: "count-changelog", has: "cleanup.policy=delete", mend: "cleanup.policy=compact"},
		{suffix: "count-changelog", has: "cleanup.policy=compact message.timestamp.type=LogAppendTime", mend: "message.timestamp.type=CreateTime"},
		{suffix: "window-changelog", has: "cleanup.policy=delete retention.ms=90060000", mend: "cleanup.policy=[compact,delete],retention.ms=-1", accept: config.Map{"topic.retention.ms": 90060000}},
		{suffix: "pairs-this-join-store-changelog", has: "cleanup.policy=compact retention.ms=5", mend: "cleanup.policy=delete,retention.ms=-1"},
		{suffix: "moved-repartition", has: "retention.ms=-1 retention.bytes=5", mend: "retention.bytes=-1", accept: config.Map{"topic.retention.bytes": 5}},
		{suffix: "count-changelog", has: "cleanup.policy=delete retention.ms=-1"},
		{suffix: "count-changelog", has: "cleanup.policy=compact message.timestamp.after.max.ms=3600000"},
		{suffix: "window-changelog", has: "cleanup.policy=compact retention.ms=5"},
		{suffix: "versioned-changelog", has: "cleanup.policy=compact min.compaction.lag.ms=0"},
	} {
		t.Run(test.suffix+" "+test.has, func(t *testing.T) {
			t.Parallel()
			a := newTimedApp(t, kafkatest.Embedded(t))
			topic, refusal := a.internal(test.suffix), kerr.TopicAuthorizationFailed
			if test.accept != nil {
				refusal = kerr.PolicyViolation
			}
			a.c.CreateExactTopic(t, topic, 1, strings.Fields(test.has)...)
			a.c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: refusal, Count: -1})
			app := apptest.New(t, a.c, a.everyInternalTopic(time.Hour))
			err := app.StartToEnd().Wait()
			if test.mend == "" {
				require.NoError(t, err)
				require.Contains(t, app.Log.String(), "puts no state at risk")
				return
			}
			require.ErrorIs(t, err, refusal)
			require.ErrorContains(t, err, "`kafka-configs.sh --bootstrap-server "+a.c.Addr()+" --alter --topic "+topic+" --add-config '"+test.mend+"'`")
			if test.accept != nil {
				apptest.New(t, a.c, a.everyInternalTopic(time.Hour), test.accept).ToEnd()
			}
		})
	}
}

func TestAnAppThatMayNotSeeSettingsRuns(t *testing.T) {
	t.Parallel()
	a := newTimedApp(t, kafkatest.Embedded(t))
	a.c.CreateExactTopic(t, a.changelog("window"), 1, "cleanup.policy=compact,delete")
	a.c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	app := apptest.New(t, a.c, a.everyInternalTopic(time.Hour))
	app.ToEnd()
	assert.Regexp(t, "WARN.*cannot check.*"+a.changelog("window"), app.Log.String())
}

func TestAChangelogThatHasLostRowsIsNotMended(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newTimedApp(t, c)
		changelog, client := a.changelog("ttl"), kadm.NewClient(c.Client(t))
		c.CreateExactTopic(t, changelog, 1, "cleanup.policy=delete")
		c.Produce(t, apptest.Records(changelog, "a=1", "b=2")...)
		deleted, err := client.DeleteRecords(t.Context(), kadm.Offsets{changelog: {0: {Topic: changelog, At: 1}}})
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		for range 2 {
			err := apptest.New(t, c, a.everyInternalTopic(time.Hour)).Start().Wait()
			require.ErrorContains(t, err, "the store ttl may have lost rows")
			require.ErrorContains(t, err, "--topic "+changelog+" --add-config 'cleanup.policy=compact'")
		}
		_, err = client.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, changelog)
		require.NoError(t, err)
		a.awaitSettings(map[string]string{"ttl-changelog": "cleanup.policy=compact"})
		apptest.New(t, c, a.everyInternalTopic(time.Hour)).ToEnd()
	})
}

func TestTheTopicsOfARunningJavaAppAreLeftAlone(t *testing.T) {
	t.Parallel()
	a := newTimedApp(t, kafkatest.Embedded(t))
	a.c.CreateExactTopic(t, a.changelog("window"), 1, "cleanup.policy=compact,delete", "retention.ms=90060000")
	a.send(a.left, "k", 1)
	other := a.c.Client(t, kgo.ConsumerGroup(a.c.Name("app")), kgo.ConsumeTopics(a.left))
	require.NoError(t, other.PollFetches(t.Context()).Err())
	require.ErrorContains(t, apptest.New(t, a.c, a.everyInternalTopic(time.Hour)).Start().Wait(), "clients that are not Freshet")
	a.awaitSettings(map[string]string{"window-changelog": "retention.ms=90060000"})
}

func TestARefusedUpgradeChangesNoSettings(t *testing.T) {
	t.Parallel()
	a, b := newTimedApp(t, kafkatest.Embedded(t)), streams.NewBuilder()
	a.send(a.left, "k", 1)
	apptest.New(t, a.c, a.everyExpiringStore(0)).ToEnd()
	streams.From(b, apptest.TextTopic(a.left)).GroupByKey().Count("tumbling")
	require.ErrorContains(t, apptest.New(t, a.c, apptest.Build(t, b)).Start().Wait(), "would misread")
	a.awaitSettings(map[string]string{"tumbling-changelog": "cleanup.policy=compact,delete"})
}
