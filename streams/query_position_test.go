package streams_test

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
	"github.com/freshet-go/freshet/streams"
)

func TestBoundQueryReadsItsOwnWrite(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		ctx, in, out, producer := t.Context(), c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 2), c.Client(t)
		b := streams.NewBuilder()
		words := streams.From(b, textTopic(in))
		byKey := words.GroupByKey().Count("by-key")
		byWord := streams.GroupBy(words, func(_, word string) string { return word }).Count("by-word")
		// This one lies behind a repartition, a cache, and another repartition.
		latest := streams.GroupBy(byWord.ToStream(), func(string, int64) string { return "w" }).
			Reduce("latest", func(_ string, _, n int64) (int64, error) { return n, nil })
		latest.ToStream().To(countTopic(out))
		stores := []streams.Store[string, int64]{streams.FromGlobal(b, countTopic(out)).Store(), latest.Store(), byWord.Store(), byKey.Store()}
		app := newInstance(t, c, build(t, b), guarantee, config.Map{config.CommitIntervalMs: 20}).start()

		var r *kgo.Record
		for i := range 2 * len(stores) {
			r = records(in, "w=w")[0]
			require.NoError(t, producer.ProduceSync(ctx, r).FirstErr())
			store := stores[i%len(stores)]
			n, _, err := store.Query(app.App, streams.QueryTimeout(patience)).After(r.Topic, r.Partition, r.Offset).Get(ctx, "w")
			require.NoError(t, err)
			require.EqualValues(t, i+1, n, store.Name())
		}

		app.Pause()
		for _, store := range stores {
			q := store.Query(app.App, streams.QueryTimeout(100*time.Millisecond)).After(r.Topic, r.Partition, r.Offset+1)
			require.EventuallyWithT(t, func(t *assert.CollectT) { // Under load the brokers may not answer in that time.
				err := queryFailure(q.All(ctx))
				assert.ErrorIs(t, err, streams.ErrBehind)
				assert.ErrorIs(t, err, streams.ErrUnavailable)
			}, patience, time.Millisecond)
		}
		q := stores[3].Query(app.App)
		for want, bound := range map[string]*streams.Query[string, int64]{"reaches the store": q.After(out, 0, 0), "names no record": q.After(in, 0, -1)} {
			_, _, err := bound.Get(ctx, "w")
			require.ErrorContains(t, err, want)
			require.NotErrorIs(t, err, streams.ErrUnavailable)
		}
	})
}

func TestQueryPagesThroughAKeysVersions(t *testing.T) {
	t.Parallel()
	c, ctx := kafkatest.Embedded(t), t.Context()
	topic, base := c.CreateTopic(t, "in", 2), time.Now().Truncate(time.Second)
	at := func(second int) time.Time { return base.Add(time.Duration(second) * time.Second) }
	var sent []*kgo.Record
	var want []string
	for i := range 700 {
		r := &kgo.Record{Topic: topic, Key: []byte("k"), Timestamp: at(i)}
		if i%100 != 50 {
			r.Value, want = fmt.Append(nil, i), append(want, fmt.Sprint(i, " ", i, " ", i+1))
		}
		sent = append(sent, r, &kgo.Record{Topic: topic, Key: []byte("k\x00"), Value: []byte("other"), Timestamp: at(i)})
	}
	want[len(want)-1] = "699 699 now"
	c.Produce(t, sent...)
	topology, rows := queryTable(t, topic, streams.Versioned(650*time.Second))
	q := rows.Query(newInstance(t, c, topology).start().awaitCommitted(len(sent)).App)
	versions := func(first, last time.Time, opts ...streams.Option) (all []string) {
		for v, err := range q.Versions(ctx, "k", first, last, opts...) {
			require.NoError(t, err)
			until := fmt.Sprint(v.Until.Sub(base).Seconds())
			if v.Until.IsZero() {
				until = "now"
			}
			all = append(all, fmt.Sprint(v.Value, " ", v.From.Sub(base).Seconds(), " ", until))
		}
		return all
	}
	want = want[49:] // The rest was replaced before the history starts.
	assert.Equal(t, want, versions(time.Time{}, time.Time{}))
	slices.Reverse(want)
	assert.Equal(t, want, versions(time.Time{}, time.Time{}, streams.Reverse()))
	assert.Equal(t, []string{"149 149 150", "151 151 152"}, versions(at(149).Add(time.Millisecond), at(151)))
	assert.Equal(t, []string{"151 151 152", "149 149 150"}, versions(at(149), at(151), streams.Reverse()))
	assert.Equal(t, []string{"699 699 now"}, versions(at(5000), time.Time{}))
	assert.Empty(t, versions(at(150), at(150)))
	assert.Empty(t, versions(at(200), at(100)))
}
