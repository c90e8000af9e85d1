package streams_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// dedupeSend takes "key=value@time", where "null" is a null.
func dedupeSend(t *testing.T, d *testutil.Driver, inputs ...string) {
	for _, input := range inputs {
		pair, at, _ := strings.Cut(input, "@")
		var millis int64
		_, err := fmt.Sscan(at, &millis)
		require.NoError(t, err)
		r := records("", pair)[0]
		require.NoError(t, testutil.Input(d, textTopic("in")).SendRecord(streams.Record[string, string]{
			Key: string(r.Key), Value: string(r.Value), NullKey: r.Key == nil, NullValue: r.Value == nil, Time: ms(millis),
		}))
	}
}

func TestDeduplicateByKey(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"the span's edge":              {"a=1@100 a=2@109 a=3@110", "a=1 a=3"},
		"duplicates do not prolong it": {"a=1@100 a=2@106 a=3@112 a=4@118", "a=1 a=3"},
		"out of order":                 {"a=1@100 a=2@91 a=3@90 a=4@105", "a=1 a=3"},
		"late, and so is its copy":     {"z=0@500 a=1@100 z=0@505 a=2@100", "z=0 a=1"},
		"forgotten":                    {"a=1@100 z=0@110 a=2@100", "a=1 z=0 a=2"},
		"nulls":                        {"a=1@100 a=null@101 a=null@102 null=2@103 =3@104 =4@105", "a=1 a=null a=null =3"},
	} {
		for _, restart := range []bool{false, true} {
			b := streams.NewBuilder()
			streams.From(b, textTopic("in")).Deduplicate("seen", 10*time.Millisecond).To(textTopic("out"))
			d := drive(t, b, testutil.Partitions(1))
			inputs := strings.Fields(c.in)
			for _, input := range inputs {
				if dedupeSend(t, d, input); restart {
					require.NoError(t, d.Restart())
				}
			}
			got := pairs(t, testutil.Output(d, textTopic("out")))
			assert.Equal(t, strings.Fields(c.want), got, name)
			assert.EqualValues(t, len(inputs)-len(got), d.Dropped()["duplicate"]+d.Dropped()["null_key"], name)
		}
	}
}

func TestDeduplicateByID(t *testing.T) {
	b := streams.NewBuilder()
	id := func(_, v string) serde.Optional[string] { return serde.Optional[string]{Value: v, Valid: v != "none"} }
	streams.DeduplicateBy(streams.From(b, textTopic("in")), "seen", time.Second, id).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	dedupeSend(t, d, "a=bc@1", "ab=c@2", "a=bc@3", "b=bc@4", "a=none@5", "a=none@6", "a=null@7", "a=@8", "a=@9")
	assert.Equal(t, []string{"a=bc", "ab=c", "b=bc", "a=none", "a=none", "a=null", "a="}, pairs(t, testutil.Output(d, textTopic("out"))))
	assert.Equal(t, map[string]int64{"duplicate": 2}, d.Dropped())

	changelog := serde.NewTopic("test-seen-changelog", serde.String(), serde.Int64())
	assert.Len(t, must(testutil.Latest(d, changelog)), 4)
	dedupeSend(t, d, "z=none@5000")
	assert.Empty(t, must(testutil.Latest(d, changelog)), "ids were kept past their span")
}

func TestDeduplicateRepartitionsAfterANewKey(t *testing.T) {
	b := streams.NewBuilder()
	streams.SelectKey(streams.From(b, textTopic("in")), func(_, v string) string { return v }).Deduplicate("seen", time.Hour).To(textTopic("out"))
	d := drive(t, b)
	for p := range int32(3) {
		require.NoError(t, testutil.Input(d, textTopic("in")).Partition(p).Send(fmt.Sprint(p), "id"))
	}
	assert.Equal(t, []string{"id=id"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

// The first app's output never lands, though its changelog could. Its successors must not take those
// records for duplicates, and must know the earlier ones, also from the changelog alone.
func TestDeduplicateThroughACrashAndARestore(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).Deduplicate("seen", time.Hour).To(textTopic(out))
		topology := build(t, b)
		p, disk := kafkatest.NewProxy(t, c), config.Map{config.StateDir: t.TempDir()}
		first := ttlCrashable(t, c, p, topology, guarantee, disk, ttlSuccessor)
		c.Produce(t, records(in, "a=1", "b=1", "a=2")...)
		first.await("a commit", func() bool { return first.Totals().Processed == 3 })
		assert.Equal(t, map[string]int64{"duplicate": 1}, first.Totals().Dropped)

		var lost atomic.Int32
		p.Intercept(func(r *proxy.Request) (a proxy.Action) {
			if slices.ContainsFunc(r.Body.(*kmsg.ProduceRequest).Topics, func(topic kmsg.ProduceRequestTopic) bool {
				return strings.Contains(string(topic.Partitions[0].Records), "unlucky")
			}) {
				lost.Add(1)
				a.Request = proxy.Drop
			}
			return a
		}, kmsg.Produce)
		c.Produce(t, records(in, "c=unlucky", "b=2")...)
		first.await("output to be lost", func() bool { return lost.Load() > 1 })
		first.crash(p)

		newInstance(t, c, topology, guarantee, disk, ttlSuccessor).toEnd()
		c.Produce(t, records(in, "a=3", "c=2", "d=1")...)
		newInstance(t, c, topology, guarantee, ttlSuccessor).toEnd()
		assert.Equal(t, []string{"a=1", "b=1", "c=unlucky", "d=1"}, topicPairs(t, c, out))
	})
}

// The task reads far ahead of an asynchronous map's results. That must not age what comes after it.
func TestExpiryBehindAnAsyncMap(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	var input, want []string
	for i := range 600 {
		// A key comes three times, 4 ms apart, and then rests.
		input = append(input, fmt.Sprint("k", i%4+i/12%10*4, "=", i))
		if i%12/4 != 1 {
			want = append(want, input[i])
		}
	}
	c.Produce(t, ttlRecords(in, 1, input...)...)
	b := streams.NewBuilder()
	streams.MapValuesAsync(streams.From(b, textTopic(in)), func(_ context.Context, _, v string) (string, error) {
		time.Sleep(time.Duration(v[len(v)-1]%3) * time.Millisecond)
		return v, nil
	}, asyncPatient).Deduplicate("seen", 8*time.Millisecond).To(textTopic(out))
	newInstance(t, c, build(t, b)).toEnd()
	assert.Equal(t, want, topicPairs(t, c, out))
}
