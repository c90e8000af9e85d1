package streams_test

import (
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func loaded[K, V any](t *testing.T, app *instance, store streams.Store[K, V]) *streams.StoreCopy[K, V] {
	t.Helper()
	rows, err := streams.LoadStore(t.Context(), app.App, store)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rows.Close()) })
	return rows
}

func TestASeededAppGoesOnFromItsSeed(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		ctx, in := t.Context(), c.CreateTopic(t, "in", 3)
		var want []string
		for i := range 12 {
			key := fmt.Sprint("k", i*i*i)
			want = append(want, key+"=101")
			c.ProduceAt(t, &kgo.Record{Topic: in, Partition: int32(crc32.ChecksumIEEE([]byte(key)) % 3), Key: []byte(key), Value: []byte(key)})
		}
		define := func(later bool) (*streams.Topology, []streams.Store[string, int64]) {
			b := streams.NewBuilder()
			s := streams.From(b, textTopic(in))
			stores := []streams.Store[string, int64]{
				s.GroupByKey().Count("as-librdkafka").Store(),
				streams.GroupBy(s, func(_, v string) string { return v }).Count("as-java").Store(),
				s.Repartition("own", streams.PartitionBy(func(key string, n int32) int32 { return int32(len(key)) % n })).GroupByKey().Count("by-code").Store(),
			}
			if later {
				stores = append(stores, s.GroupByKey().Count("later").Store())
			}
			return build(t, b), stores
		}
		topology, stores := define(false)
		app := newInstance(t, c, topology, guarantee)
		var copies []*streams.StoreCopy[string, int64]
		for _, store := range stores {
			rows := loaded(t, app, store)
			for i := range 12 {
				require.NoError(t, rows.Put(ctx, fmt.Sprint("k", i*i*i), 100))
			}
			copies = append(copies, rows)
		}
		for _, rows := range copies {
			require.NoError(t, rows.Commit(ctx))
		}
		app.toEnd()
		for _, store := range stores {
			assert.ElementsMatch(t, want, queried(t, loaded(t, app, store).All(ctx)), store.Name())
		}
		require.NoError(t, copies[0].Delete(ctx, "k0"))
		require.ErrorContains(t, copies[0].Commit(ctx), "has changed since it was read")

		// A store that is new to a running app needs no AllowEmptyState once it has been seeded.
		topology, stores = define(true)
		app = newInstance(t, c, topology, guarantee)
		rows := loaded(t, app, stores[3])
		require.NoError(t, rows.PutAt(ctx, "k1", 7, time.UnixMilli(5)))
		require.NoError(t, rows.Commit(ctx))
		n, _, err := stores[3].Query(app.start().App, streams.QueryTimeout(patience)).Get(ctx, "k1")
		require.NoError(t, err)
		assert.EqualValues(t, 7, n)
		require.NoError(t, rows.Put(ctx, "k1", 8))
		require.ErrorContains(t, rows.Commit(ctx), "is running")

		_, err = streams.LoadStore(ctx, app.App, streams.NewStore("later", serde.String(), serde.JSON[int64]()))
		require.ErrorContains(t, err, "the serde was JSON, and is now Int64")
	})
}
