package release_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// These are small versions of the rows of `make bounds`, which measures their memory.

// Each task waits, partway through a batch that is larger than its share, for the others to catch up.
func TestAlignedTasksGetThroughLargeBatches(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const partitions, each, size = 8, 90, 10_000
		in, out := c.CreateTopic(t, "in", partitions), c.CreateTopic(t, "out", 1)
		var records []*kgo.Record
		var want []string
		for i := range partitions * each {
			at := time.Now().Truncate(time.Hour).Add(time.Duration(i/partitions)*time.Second - time.Hour)
			records = append(records, &kgo.Record{Topic: in, Partition: int32(i % partitions), Key: fmt.Append(nil, i), Value: make([]byte, size+i), Timestamp: at})
			want = append(want, fmt.Sprint(i, "=", size+i))
		}
		c.With(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerLinger(200*time.Millisecond)).ProduceAt(t, records...)
		b := streams.NewBuilder()
		streams.MapValues(streams.From(b, apptest.TextTopic(in)), func(_, v string) (string, error) { return fmt.Sprint(len(v)), nil }).To(apptest.TextTopic(out))
		apptest.New(t, c, apptest.Build(t, b), streams.AlignSources(30*time.Second)).ToEnd()
		assert.ElementsMatch(t, want, apptest.Pairs(t, c, out))
	})
}

// With no commits by the clock, only memory brings one about. So the most records that were
// taken and not yet flushed say how much the task let gather.
func TestWhatTheCacheDefersCountsAsUncommitted(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		headers, records, most int
		downstream             func(streams.Stream[string, int64])
	}{
		"headers": {headers: 1000, records: 300, most: 150, downstream: func(streams.Stream[string, int64]) {}},
		"writes downstream": {records: 12_000, most: 9000, downstream: func(s streams.Stream[string, int64]) {
			streams.MapValues(s, func(string, int64) (string, error) { return strings.Repeat("v", 500), nil }).ToTable("wide", streams.WithoutCache())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			in := c.CreateTopic(t, "in", 1)
			var records []*kgo.Record
			for i := range tc.records {
				records = append(records, &kgo.Record{Topic: in, Key: fmt.Append(nil, i), Value: []byte("v"), Headers: slices.Repeat([]kgo.RecordHeader{{Key: "h"}}, tc.headers)})
			}
			var taken, flushed, most atomic.Int64
			b := streams.NewBuilder()
			counts := streams.From(b, apptest.TextTopic(in)).Peek(func(_, _ string) { most.Store(max(most.Load(), taken.Add(1)-flushed.Load())) }).GroupByKey().Count("counts")
			tc.downstream(counts.ToStream().Peek(func(string, int64) { flushed.Add(1) }))
			c.Produce(t, records...)
			apptest.New(t, c, apptest.Build(t, b), config.Map{config.CommitIntervalMs: 3_600_000}).ToEnd()
			assert.EqualValues(t, tc.records, flushed.Load())
			assert.LessOrEqual(t, most.Load(), int64(tc.most))
		})
	}
}

func TestOneRecordsWritesHaveALimit(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("v", 10_000)
	for name, opts := range map[string][]streams.Option{"cached": nil, "uncached": {streams.WithoutCache()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Embedded(t)
			in := c.CreateTopic(t, "in", 1)
			// The first three are over the limit only together.
			c.Produce(t, apptest.Records(in, "a=400", "b=400", "c=400", "d=5000000")...)
			puts, store := 0, streams.NewStore("rows", serde.String(), serde.Bytes(), opts...)
			b := streams.NewBuilder()
			streams.Process(streams.From(b, apptest.TextTopic(in)), "spread", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
				rows, err := store.Open(task)
				return func(r streams.Record[string, string]) error {
					n, err := strconv.Atoi(r.Value)
					for i := 0; err == nil && i < n; i++ {
						err = rows.Put(fmt.Sprint(r.Key, i), []byte(value))
						puts++
					}
					return err
				}, err
			}, streams.UseStore(store))
			err := apptest.New(t, c, apptest.Build(t, b), config.Map{config.ErrorsProcessingPolicy: "skip"}).StartToEnd().Wait()
			require.ErrorContains(t, err, "partition 0, offset 3: one record or timer wrote more than 16 MiB to stores")
			assert.Less(t, puts, 3*400+1500)
		})
	}
}
