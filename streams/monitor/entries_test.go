package monitor_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

func TestEachInstanceReadsAWriteAndItsVersions(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		ctx, topic, producer := t.Context(), c.CreateTopic(t, "in", 2), c.Client(t)
		b := streams.NewBuilder()
		prices := streams.FromTable(b, texts(topic), streams.StoreName("prices"), streams.Versioned(time.Hour))
		updates := streams.GroupBy(prices.ToStream(), func(_, _ string) string { return "all" }).Count("updates").Store()
		versions, topology := prices.Store(), build(t, b)
		nodes := []*node{newNode(t, c, topology, config.Map{}, monitor.Token(token)).start(), newNode(t, c, topology, config.Map{}, monitor.Token(token)).start()}
		awaitShares(t, 2, nodes...)

		base := time.Now().Truncate(time.Second)
		var last *kgo.Record
		for i := range 4 {
			last = pair(topic, "tea", fmt.Sprint(i))
			last.Timestamp = base.Add(time.Duration(i) * time.Second)
			require.NoError(t, producer.ProduceSync(ctx, last).FirstErr())
			app := nodes[i%2].App
			n, _, err := updates.Query(app, streams.QueryTimeout(patience)).After(topic, last.Partition, last.Offset).Get(ctx, "all")
			require.NoError(t, err)
			require.EqualValues(t, i+1, n)
		}
		for _, n := range nodes {
			var got []string
			for v, err := range versions.Query(n.App, streams.QueryTimeout(patience)).After(topic, last.Partition, last.Offset).Versions(ctx, "tea", base.Add(time.Second), time.Time{}) {
				require.NoError(t, err)
				got = append(got, fmt.Sprint(v.Value, " ", v.From.Sub(base), " ", v.Until.IsZero()))
			}
			assert.Equal(t, []string{"1 1s false", "2 2s false", "3 3s true"}, got)

			get := func(params string) (int, string) {
				w := n.call(http.MethodGet, "/api/entries?"+params, token, "")
				return w.Code, w.Body.String()
			}
			at := base.UnixMilli()
			await(t, "the route to answer", func() bool {
				code, body := get(fmt.Sprintf("store=prices&versions=tea&since=%d&until=%[1]d&position=%s/%d/%d", at+1500, topic, last.Partition, last.Offset))
				return code == http.StatusOK && assert.Contains(t, body,
					fmt.Sprintf(`[{"key":"tea","value":"1","keyHex":false,"valueHex":false,"time":%d,"partition":%d,"until":%d}]`, at+1000, last.Partition, at+2000))
			})
			for _, params := range []string{"store=prices&position=in/1", "store=updates&versions=all", "store=prices&versions=tea&since=today"} {
				code, _ := get(params)
				assert.Equal(t, http.StatusBadRequest, code, params)
			}
			code, body := get("store=prices&position=other/0/0")
			assert.NotEqual(t, http.StatusOK, code)
			assert.Contains(t, body, `no record of the topic "other" reaches the store`)
		}
	})
}
