package outage_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestAPatternGoesOnWithoutADeletedTopic(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, r *rig) {
		kept, gone, out, b := r.CreateTopic(t, "in-kept", 1), r.CreateTopic(t, "in-gone", 1), r.CreateTopic(t, "out", 1), streams.NewBuilder()
		streams.From(b, apptest.TextTopic(r.Name("in-.*")), streams.MatchTopics()).GroupByKey().Count("counts").ToStream().To(apptest.CountTopic(out))
		r.put(kept, 0, "before")
		r.put(gone, 0, "before")
		app := r.start(b)
		r.awaitCount(app, out, 0, 2)
		r.awaitCommit(app, gone, 0, 1)
		r.awaitCommit(app, kept, 0, 1)

		_, err := kadm.NewClient(r.Client(t)).DeleteTopic(t.Context(), gone)
		require.NoError(t, err)
		for offset := int64(2); offset <= 3; offset++ { // The first may land although its commit fails.
			r.put(kept, 0, "afterwards")
			r.awaitCommit(app, kept, 0, offset)
		}
		app.Stop()
		apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": 4})
	})
}

func TestARecordRoutedToAMissingTopicIsADeadLetter(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, r *rig) {
		in, there, dead, b := r.CreateTopic(t, "in", 1), r.CreateTopic(t, "there", 1), r.CreateTopic(t, "dead", 1), streams.NewBuilder()
		streams.From(b, apptest.TextTopic(in)).To(apptest.TextTopic(there), streams.RouteBy(func(_, value string) string { return r.Name(value) }))
		r.Produce(t, apptest.Records(in, "1=there", "2=missing", "3=missing", "4=absent", "5=there")...)
		app := r.start(b, config.Map{config.ErrorsDeadLetterQueueTopicName: dead})
		r.awaitCommit(app, in, 0, 5)

		late := r.CreateTopic(t, "missing", 1)
		time.Sleep(100 * time.Millisecond) // for so long, a topic that was missing is not asked for again
		r.Produce(t, apptest.Records(in, "6=missing")...)
		r.awaitCommit(app, in, 0, 6)
		assert.Equal(t, []string{"1=there", "5=there"}, apptest.Pairs(t, r.Cluster, there))
		assert.Equal(t, []string{"2=missing", "3=missing", "4=absent"}, apptest.Pairs(t, r.Cluster, dead))
		assert.Equal(t, []string{"6=missing"}, apptest.Pairs(t, r.Cluster, late))
		assert.Contains(t, app.Log.String(), "RouteBy chose the topic "+late+", which does not exist")
		assert.NotContains(t, app.Log.String(), "going back to the last commit")
	})
}

func TestSmallRecordsFitATopicWhoseLimitCannotBeRead(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, r *rig) {
		in, b := r.CreateTopic(t, "in", 1), streams.NewBuilder()
		streams.From(b, apptest.TextTopic(in)).ToTable("rows", streams.ChangelogConfig(map[string]string{"max.message.bytes": "2000"}))
		r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		var rows []string
		for i := range 200 {
			rows = append(rows, fmt.Sprintf("%03d=%097d", i, i))
		}
		r.Produce(t, apptest.Records(in, rows...)...)
		r.awaitCommit(r.start(b, config.Map{config.CompressionType: "none"}), in, 0, 200)
		assert.ElementsMatch(t, rows, apptest.Pairs(t, r.Cluster, r.Name("app")+"-rows-changelog"))
	})
}
