package timers_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestPartialMatchesOutliveADiskAndTimeOutAtTheEnd(t *testing.T) {
	t.Parallel()
	const orders = 600
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 3), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		byOrder := streams.SelectKey(streams.From(b, topic(in)), func(_, v string) string { return v[1:] })
		detecting(begin.FollowedBy("b", is("b")).Within(24 * time.Hour))(byOrder).To(topic(out))
		topology, start := apptest.Build(t, b), time.Now().Add(-time.Hour)

		// Each order is placed at one step, and two in three are paid 100 steps later.
		var records []*kgo.Record
		var want []string
		send := func(value string, step int) {
			records = append(records, &kgo.Record{Topic: in, Key: []byte(value), Value: []byte(value), Timestamp: start.Add(time.Duration(step) * time.Second)})
		}
		for i := range orders {
			if send(fmt.Sprint("a", i), i); i%3 == 0 {
				want = append(want, fmt.Sprintf("%d=a%[1]d?", i))
			} else {
				send(fmt.Sprint("b", i), i+100)
				want = append(want, fmt.Sprintf("%d=a%[1]d+b%[1]d", i))
			}
		}
		slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
		c.Produce(t, records[:orders]...)
		apptest.New(t, c, topology, guarantee).ToEnd()
		require.NotEmpty(t, apptest.Pairs(t, c, out))
		c.Produce(t, records[orders:]...)
		apptest.New(t, c, topology, guarantee, streams.CloseWindowsAtEnd()).ToEnd()
		assert.ElementsMatch(t, want, apptest.Pairs(t, c, out))
	})
}

func TestAWallTimerOutlivesADiskAndWakesAnIdleTask(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		commands(wallTimers, nil)(streams.From(b, topic(in))).To(topic(out))
		topology := apptest.Build(t, b)
		set := func(key string, after time.Duration) {
			c.Produce(t, apptest.Records(in, fmt.Sprintf("%s=%d", key, time.Now().Add(after).UnixMilli()))...)
		}
		set("far", 48*time.Hour)
		set("soon", time.Second)
		apptest.New(t, c, topology).ToEnd()

		app := apptest.New(t, c, topology).Start()
		app.Await("the timer", func() bool { return len(apptest.Pairs(t, c, out)) > 0 })
		app.Stop()
		assert.Equal(t, []string{"soon=fired"}, apptest.Pairs(t, c, out))
		apptest.New(t, c, topology, streams.CloseWindowsAtEnd()).ToEnd()
		assert.Equal(t, []string{"soon=fired", "far=fired"}, apptest.Pairs(t, c, out))
	})
}

func TestCombinedDaysAreWholeAcrossTasksAndCanBeQueried(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, berlin := c.CreateTopic(t, "in", 3), c.CreateTopic(t, "out", 1), zone("Europe/Berlin")
		b := streams.NewBuilder(streams.ErrorPolicy(func(*streams.RecordError) streams.Policy { return streams.Skip }))
		countries := streams.GroupBy(streams.From(b, topic(in)), func(_, v string) string { return v[:2] })
		days := streams.WindowBy(countries, streams.Daily(berlin, 0)).Count("days", streams.Combine(), streams.Retention(240*time.Hour))
		streams.Map(streams.Final(days), func(w windowed, n int64) (string, string, error) {
			return w.Key + w.Start.In(berlin).Format("/02"), fmt.Sprint(n), nil
		}).To(topic(out))

		// One record a minute for each country, from the 25th into the 28th. The empty value panics.
		first := time.Date(2025, 10, 25, 0, 0, 0, 0, berlin)
		records := []*kgo.Record{{Topic: in, Key: []byte("bad"), Value: []byte{}, Timestamp: first}}
		for i := range 2 * 74 * 60 {
			records = append(records, &kgo.Record{Topic: in, Key: fmt.Append(nil, i), Value: []byte("DEFR"[i%2*2:]), Timestamp: first.Add(time.Duration(i/2) * time.Minute)})
		}
		c.Produce(t, records...)
		app := apptest.New(t, c, apptest.Build(t, b)).Start()
		app.Await("three days", func() bool { return len(apptest.Pairs(t, c, out)) >= 6 })
		assert.ElementsMatch(t, []string{"DE/25=1440", "DE/26=1500", "DE/27=1440", "FR/25=1440", "FR/26=1500", "FR/27=1440"}, apptest.Pairs(t, c, out))
		app.Await("the long day", func() bool {
			n, _, _ := days.Store().Query(app.App).Get(t.Context(), windowed{Key: "DE", Start: first.AddDate(0, 0, 1), End: first.AddDate(0, 0, 2)})
			return n == 1500
		})
	})
}
