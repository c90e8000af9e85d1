// Package placement_test checks that equal keys meet, or that the app stops and says why. It is apart
// from the tests of package streams, which are slow to compile.
package placement_test

import (
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const (
	partitions = 3
	keys       = 200
)

type (
	stream      = streams.Stream[string, string]
	table       = streams.Table[string, string]
	partitioner = func(string, int32) int32
)

func sarama(key string, partitions int32) int32 {
	h := fnv.New32a()
	h.Write([]byte(key))
	p := int32(h.Sum32()) % partitions
	return max(p, -p)
}

func librdkafka(key string, partitions int32) int32 {
	return int32(crc32.ChecksumIEEE([]byte(key)) % uint32(partitions))
}

func murmur2(key string, n int32) int32 { return record.PartitionFor([]byte(key), n) }

func lastDigit(key string, n int32) int32 { return int32(key[len(key)-1]) % n }

func key(i int) string { return fmt.Sprint("k", i) }

func topic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func from(b *streams.Builder, name string) stream { return streams.From(b, topic(name)) }

func fromTable(b *streams.Builder, name string) table { return streams.FromTable(b, topic(name)) }

// rekeyed keys a topic's records by their values.
func rekeyed(b *streams.Builder, name string) stream {
	return streams.SelectKey(from(b, name), func(_, v string) string { return v })
}

func both(_, l, r string) (string, error) { return l + r, nil }

func leftJoin(s stream, t table, opts ...streams.Option) stream {
	return streams.LeftJoin(s, t, "j", func(_, _ string, row serde.Optional[string]) (string, error) { return row.Or("miss"), nil }, opts...)
}

var hour = streams.JoinWindow{Before: time.Hour, After: time.Hour}

// process appends each value to its key's entry in the store, and forwards the entry.
func process(s stream, name string, store streams.Store[string, string], opts ...streams.Option) stream {
	return streams.Process(s, name, func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		state, err := store.Open(task)
		return func(r streams.Record[string, string]) error {
			before, _, err := state.Get(r.Key)
			if err != nil {
				return err
			}
			r.Value = before + r.Value
			forward(r)
			return state.Put(r.Key, r.Value)
		}, err
	}, append(opts, streams.UseStore(store))...)
}

func newStore() streams.Store[string, string] {
	return streams.NewStore("s", serde.String(), serde.String())
}

func build(t testing.TB, define func(*streams.Builder)) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder()
	define(b)
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

// drive skips every bad record, which must not hide keys that do not meet.
func drive(t *testing.T, define func(*streams.Builder), opts ...testutil.Option) *testutil.Driver {
	t.Helper()
	skip := config.Map{config.ErrorsDecodePolicy: "skip", config.ErrorsProcessingPolicy: "skip", config.ErrorsProducePolicy: "skip"}
	d, err := testutil.NewDriver(build(t, define), append([]testutil.Option{testutil.Partitions(partitions), testutil.Settings(skip)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// send writes the keys from first up to end, each as its own value, until the driver fails.
func send(d *testutil.Driver, name string, place partitioner, first, end int) error {
	for i := first; i < end; i++ {
		if err := testutil.Input(d, topic(name)).Partition(place(key(i), partitions)).Send(key(i), key(i)); err != nil {
			return err
		}
	}
	return nil
}

// sendBoth writes all keys to topic a, and then to topic b.
func sendBoth(d *testutil.Driver, a, b partitioner) error {
	if err := send(d, "a", a, 0, keys); err != nil {
		return err
	}
	return send(d, "b", b, 0, keys)
}

// met counts the keys whose last result in topic out holds both sides' values.
func met(t *testing.T, d *testutil.Driver) (n int) {
	t.Helper()
	latest, err := testutil.Latest(d, topic("out"))
	require.NoError(t, err)
	for k, v := range latest {
		if v == k+k {
			n++
		}
	}
	return n
}
