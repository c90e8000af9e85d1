package main

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

// create makes topics whose names are the app's ID, a hyphen and each of names.
func (a *testApp) create(names ...string) {
	a.t.Helper()
	specs := make([]admin.Spec, len(names))
	for i, name := range names {
		specs[i] = admin.Spec{Name: a.id + "-" + name, Partitions: 1}
	}
	require.NoError(a.t, a.admin.Create(a.t.Context(), specs...))
}

// remaining is the inverse of create.
func (a *testApp) remaining() (names []string) {
	a.t.Helper()
	topics, err := a.admin.AllTopics(a.t.Context())
	require.NoError(a.t, err)
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if name, ok := strings.CutPrefix(topic, a.id+"-"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (a *testApp) commits(topic string) [2]record.Commit {
	a.t.Helper()
	got, err := a.admin.AllCommitted(a.t.Context(), a.id, true)
	require.NoError(a.t, err)
	return [2]record.Commit{got[record.TopicPartition{Topic: topic}], got[record.TopicPartition{Topic: topic, Partition: 1}]}
}

func (a *testApp) reset(args ...string) string {
	a.t.Helper()
	out, err := a.tool("reset", args...)
	require.NoError(a.t, err)
	return out
}

// plainID has no hyphen, so that no app with a shorter id can have made its topics.
func plainID(c *kafkatest.Cluster) string { return strings.ReplaceAll(c.Name("shop"), "-", "_") }

func TestReset(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		app := newTestApp(t, c, plainID(c))
		_, err := app.tool("reset", "--execute")
		require.ErrorContains(t, err, "check its id")

		orders := app.input("orders")
		app.create("counts-changelog", "by-user-repartition", "by-user-changelog", "fk-subscription-response-topic", "output", "feed-changelog")
		app.commit(orders, 7)
		app.commit(app.id+"-by-user-repartition", 5)
		app.commit(app.id+"-feed-changelog", 0) // an input that only looks internal
		topics, commits := app.remaining(), app.commits(orders)
		unchanged := func() {
			t.Helper()
			assert.Equal(t, topics, app.remaining())
			assert.Equal(t, commits, app.commits(orders))
		}

		out := app.reset()
		assert.Contains(t, out, orders+" 0 7 0\n"+orders+" 1 - 0\n")
		assert.Contains(t, out, app.id+"-counts-changelog delete")
		assert.Contains(t, out, "Dry run")
		unchanged()

		leave := app.join(soleMember{})
		_, err = app.tool("reset", "--execute")
		require.ErrorContains(t, err, "is running")
		leave()
		for _, flag := range []string{"--input-topics=missing", "--delete-topics=" + app.id + "-output", "--delete-topics=" + app.id + "-feed-changelog", "--keep-topics=" + app.id + "-count-changelog"} {
			_, err = app.tool("reset", "--execute", flag)
			require.Error(t, err, flag)
		}
		unchanged()

		app.reset("--execute", "--to", "2")
		assert.Equal(t, []string{"feed-changelog", "output"}, app.remaining())
		assert.Equal(t, [2]record.Commit{{Offset: 2}, {Offset: 2}}, app.commits(orders))
		app.create("by-user-repartition")
		assert.Zero(t, app.commits(app.id+"-by-user-repartition"), "the new topic is read from its start")
	})
}

func TestResetDestinations(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		app := newTestApp(t, c, plainID(c))
		orders, refunds := app.input("orders"), app.input("refunds")
		app.commit(refunds, 6)
		require.NoError(t, app.admin.Purge(t.Context(), map[record.TopicPartition]int64{{Topic: orders}: 2}))
		for to, want := range map[string][2]record.Commit{
			"earliest": {{Offset: 2}, {Offset: 0}},
			"latest":   {{Offset: 10}, {Offset: 3}},
			"1":        {{Offset: 2}, {Offset: 1}},
			"8":        {{Offset: 8}, {Offset: 3}},
			firstRecordTime.Add(270 * time.Second).Format(time.RFC3339): {{Offset: 5}, {Offset: 3}},
		} {
			out := app.reset("--execute", "--input-topics", orders, "--to", to)
			assert.Equal(t, want, app.commits(orders), to)
			assert.Contains(t, out, refunds+" 0 6 unchanged")
		}
		assert.Equal(t, [2]record.Commit{{Offset: 6}}, app.commits(refunds), "only its metadata goes")
	})
}

func TestResetByDuration(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		app := newTestApp(t, c, plainID(c))
		orders := c.CreateTopic(t, "orders", 1)
		for _, hours := range []time.Duration{50, 30, 5, 1} {
			c.Produce(t, &kgo.Record{Topic: orders, Timestamp: time.Now().Add(-hours * time.Hour)})
		}
		app.commit(orders, 4)
		for back, want := range map[string]int64{"6h": 2, "P2D": 1, "PT10M": 4} {
			app.reset("--execute", "--keep-state", "--by-duration", back)
			assert.Equal(t, want, app.commits(orders)[0].Offset, back)
		}
		_, err := app.tool("reset", "--by-duration", "2 days")
		require.ErrorContains(t, err, "such as 6h")
	})
}

func TestResetWarnsWhereOffsetsAndStateWouldNotFit(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		app := newTestApp(t, c, plainID(c))
		orders := app.input("orders")
		app.commit(orders, 7)
		assert.NotContains(t, app.reset("--to", "latest"), "Warning", "it has no stores")

		app.create("counts-changelog")
		assert.NotContains(t, app.reset(), "Warning")
		assert.NotContains(t, app.reset("--keep-state"), "Warning")
		warning := func(args ...string) string {
			parts := strings.Split(app.reset(args...), "Warning: ")
			require.Len(t, parts, 2)
			assert.Contains(t, parts[1], "Stores: counts.")
			return parts[1]
		}
		assert.Contains(t, warning("--keep-state", "--to", "2"), "up to 5 records of "+orders+" would be counted twice")
		assert.Contains(t, warning("--keep-state", "--to", "latest"), "up to 3 records of "+orders+" would never be counted")
		assert.Contains(t, warning("--to", "latest"), "start empty and never get up to 13 earlier records of "+orders)
		assert.Contains(t, warning("--input-topics", app.input("refunds")), "start empty and never get up to 7 earlier records of "+orders)
		require.NoError(t, app.admin.Purge(t.Context(), map[record.TopicPartition]int64{{Topic: orders}: 2}))
		assert.Contains(t, warning(), "cannot be rebuilt in full, since "+orders+" no longer has its first 2 offsets")
	})
}

func TestResetSparesAnAppThatSharesThePrefix(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		shop := newTestApp(t, c, plainID(c))
		eu := newTestApp(t, c, shop.id+"-eu")
		orders := shop.input("orders")
		shop.commit(orders, 7)
		shop.create("counts-changelog")
		eu.create("counts-changelog", "users-repartition")
		theirs := []string{"eu-counts-changelog", "eu-users-repartition"}

		// The other app's group has expired.
		assert.Contains(t, shop.reset(), eu.id+"-counts-changelog UNCLEAR may belong to an app "+eu.id)
		_, err := shop.tool("reset", "--execute")
		require.ErrorContains(t, err, eu.id+"-counts-changelog,"+eu.id+"-users-repartition")
		assert.Len(t, shop.remaining(), 3)
		assert.EqualValues(t, 7, shop.commits(orders)[0].Offset)
		shop.reset("--execute", "--keep-topics", eu.id+"-counts-changelog,"+eu.id+"-users-repartition")
		assert.Equal(t, theirs, shop.remaining())

		// Its group exists.
		eu.commit(orders, 3)
		eu.commit(eu.id+"-users-repartition", 0)
		shop.create("counts-changelog", "top-ten-changelog")
		_, err = shop.tool("reset", "--execute", "--delete-topics", eu.id+"-users-repartition")
		require.ErrorContains(t, err, "belongs to app "+eu.id)
		shop.reset("--execute", "--delete-topics", shop.id+"-top-ten-changelog")
		assert.Equal(t, theirs, shop.remaining())
		assert.Equal(t, record.Commit{Offset: 3, Metadata: "AgAAAAAAAAPo"}, eu.commits(orders)[0])
	})
}

func TestInterruptedResetCanBeRepeated(t *testing.T) {
	c := kafkatest.Embedded(t)
	app := newTestApp(t, c, "shop")
	app.create("by-user-repartition", "by-user-changelog")
	app.commit("shop-by-user-repartition", 5)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteTopics}, Err: kerr.TopicAuthorizationFailed, Count: 1})
	_, err := app.tool("reset", "--execute")
	require.ErrorContains(t, err, "run it again")
	app.reset("--execute")
	assert.Empty(t, app.remaining())
}

func TestResetJudgesTopics(t *testing.T) {
	type reads = map[string][]string
	const notInternal = fate("")
	for _, c := range []struct {
		id, topic string
		reads     reads
		want      fate
	}{
		{id: "shop", topic: "shop-counts-changelog", want: fateDelete},
		{id: "shop", topic: "shop-fk-subscription-registration-topic", want: fateDelete},
		{id: "shop", topic: "shop-fk-subscription-store-changelog", want: fateDelete},
		{id: "shop", topic: "shop-j-outer-this-join-store-changelog", want: fateDelete},
		{id: "shop", topic: "shop-users-STATE-STORE-0000000000-changelog", want: fateDelete},
		{id: "shop", topic: "shop-KSTREAM-AGGREGATE-STATE-STORE-0000000003-repartition", want: fateDelete},
		{id: "shop", topic: "shop-KSTREAM-JOINTHIS-0000000004-store-changelog", want: fateDelete},
		{id: "shop", topic: "shop-KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic", want: fateDelete},
		{id: "shop", topic: "shop-orders", want: notInternal},
		{id: "shop", topic: "shop-orders-topic", want: notInternal},
		{id: "shop", topic: "shop-changelog", want: notInternal},
		{id: "shop", topic: "shopping-counts-changelog", want: notInternal},

		{id: "shop", topic: "shop-eu-counts-changelog", want: fateUnclear},
		{id: "shop", topic: "shop-eu-users-STATE-STORE-0000000000-changelog", want: fateUnclear},
		{id: "shop", topic: "shop-eu-KSTREAM-REDUCE-STATE-STORE-0000000001-changelog", want: fateKeep},
		{id: "shop", topic: "shop-eu-KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION-0000000006-topic", want: fateKeep},
		{id: "shop", topic: "shop-eu-counts-changelog", reads: reads{"shop-eu": nil}, want: fateKeep},
		{id: "shop", topic: "shop-eu-changelog", reads: reads{"shop-eu": nil}, want: fateDelete},
		{id: "shop", topic: "shop-eu-x-changelog", reads: reads{"shop": {"shop-eu-x-repartition"}, "shop-eu": nil}, want: fateDelete},
		{id: "shop", topic: "shop-eu-x-repartition", reads: reads{"shop": {"shop-eu-x-repartition"}, "shop-eu": {"shop-eu-x-repartition"}}, want: fateUnclear},

		{id: "shop-eu", topic: "shop-eu-counts-changelog", want: fateUnclear},
		{id: "shop-eu", topic: "shop-eu-counts-changelog", reads: reads{"shop-eu": {"shop-eu-counts-repartition"}}, want: fateDelete},
		{id: "shop-eu", topic: "shop-eu-counts-changelog", reads: reads{"shop": nil}, want: fateUnclear},
		{id: "shop-eu", topic: "shop-eu-counts-changelog", reads: reads{"shop": {"shop-eu-counts-repartition"}}, want: fateKeep},
	} {
		got := notInternal
		if _, ok := internalName(c.id, c.topic); ok {
			got = evidence{id: c.id, reads: c.reads}.judge(c.topic).fate
		}
		assert.Equal(t, c.want, got, "%+v", c)
	}
}
