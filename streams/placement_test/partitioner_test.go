package placement_test

import (
	"hash/crc32"
	"hash/fnv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// meetings bring the keys of two streams together. Their options go to whatever repartitions b.
var meetings = map[string]func(a, b stream, opts ...streams.Option) stream{
	"stream and table": func(a, b stream, opts ...streams.Option) stream {
		return streams.Join(b, a.ToTable("rows"), "j", both, opts...)
	},
	"two streams": func(a, b stream, opts ...streams.Option) stream {
		return streams.JoinStreams(a, b, "j", hour, both, opts...)
	},
	"two tables": func(a, b stream, opts ...streams.Option) stream {
		return streams.JoinTables(a.ToTable("l"), b.ToTable("r", opts...), both).ToStream()
	},
	"cogroup": func(a, b stream, opts ...streams.Option) stream {
		return streams.Cogroup(a.GroupByKey(), both).With(streams.Cogroup(b.GroupByKey(), both, opts...)).Aggregate("c").ToStream()
	},
	"stream and aggregate": func(a, b stream, opts ...streams.Option) stream {
		return streams.Join(b, a.GroupByKey().Reduce("r", both), "j", both, opts...)
	},
	"filtered streams": func(a, b stream, opts ...streams.Option) stream {
		all := func(string, string) bool { return true }
		return streams.JoinStreams(a.Filter(all), b.Filter(all), "j", hour, both, opts...)
	},
}

// merges do so after a Merge, which repartitions both sides or neither.
var merges = map[string]func(stream) stream{
	"aggregate": func(s stream) stream { return s.GroupByKey().Reduce("r", both).ToStream() },
	"processor": func(s stream) stream { return process(s, "p", newStore()) },
}

var clients = map[string]partitioner{"FNV-1a (Sarama": sarama, "CRC32 (librdkafka)": librdkafka}

func TestTheKnownPartitionersAreThoseOfTheirClients(t *testing.T) {
	fnv32a := func(b []byte) uint32 {
		h := fnv.New32a()
		h.Write(b)
		return h.Sum32()
	}
	for name, hasher := range map[string]kgo.PartitionerHasher{
		"FNV-1a (Sarama": kgo.SaramaCompatHasher(fnv32a), "sign bit": kgo.KafkaHasher(fnv32a), "CRC32 (librdkafka)": kgo.SaramaHasher(crc32.ChecksumIEEE),
	} {
		for i := range keys {
			p := int32(hasher([]byte(key(i)), 7))
			assert.Contains(t, record.PartitionersFor([]byte(key(i)), p, 7).String(), name)
			if recipe := clients[name]; recipe != nil {
				assert.Equal(t, p, recipe(key(i), 7))
			}
		}
	}
}

func TestARekeyedSideMeetsAnotherClientsTopicOrStops(t *testing.T) {
	for name, meet := range meetings {
		for client, place := range clients {
			t.Run(name+"/"+client, func(t *testing.T) {
				d := drive(t, func(b *streams.Builder) { meet(from(b, "a"), rekeyed(b, "b")).To(topic("out")) })
				err := sendBoth(d, place, murmur2)
				require.ErrorContains(t, err, "keys do not meet")
				assert.ErrorContains(t, err, client)
				assert.ErrorContains(t, err, "PartitionBy at partitioner_test.go:")

				d = drive(t, func(b *streams.Builder) {
					meet(from(b, "a"), rekeyed(b, "b"), streams.PartitionBy(place)).To(topic("out"))
				})
				require.NoError(t, sendBoth(d, place, murmur2))
				require.NoError(t, d.Restart())
				assert.Equal(t, keys, met(t, d))

				d = drive(t, func(b *streams.Builder) { meet(from(b, "a").Repartition("a"), rekeyed(b, "b")).To(topic("out")) })
				require.NoError(t, sendBoth(d, place, murmur2))
				assert.Equal(t, keys, met(t, d))
			})
		}
	}
}

func TestAMisplacedKeyStopsHoweverLateItComes(t *testing.T) {
	d := drive(t, func(b *streams.Builder) { leftJoin(rekeyed(b, "b"), fromTable(b, "a")).To(topic("out")) })
	require.NoError(t, send(d, "a", murmur2, 0, 15000))
	err := testutil.Input(d, topic("a")).Partition((murmur2("x", partitions)+1)%partitions).Send("x", "x")
	assert.ErrorContains(t, err, "keys do not meet in LeftJoin j")
}

func TestTheRightTableOfAForeignKeyJoin(t *testing.T) {
	join := func(opts ...streams.Option) func(*streams.Builder) {
		return func(b *streams.Builder) {
			streams.JoinForeignKey(fromTable(b, "b"), fromTable(b, "a"), "j", func(_, v string) (string, bool) { return v, true }, both, opts...).To(topic("out"))
		}
	}
	assert.ErrorContains(t, sendBoth(drive(t, join()), sarama, murmur2), "FNV-1a (Sarama")

	// The left table may be placed in any way.
	d := drive(t, join(streams.PartitionBy(sarama)))
	require.NoError(t, sendBoth(d, sarama, lastDigit))
	require.NoError(t, d.Restart())
	assert.Equal(t, keys, met(t, d))
}

func TestTheResultOfAForeignKeyJoinIsPlacedAsItsLeftTable(t *testing.T) {
	join := func(opts ...streams.Option) func(*streams.Builder) {
		return func(b *streams.Builder) {
			joined := streams.JoinForeignKey(fromTable(b, "b"), fromTable(b, "a"), "f", func(_, v string) (string, bool) { return v, true }, both)
			leftJoin(rekeyed(b, "c"), joined, opts...).To(topic("out"))
		}
	}
	assert.ErrorContains(t, sendBoth(drive(t, join()), murmur2, librdkafka), "CRC32")

	d := drive(t, join(streams.PartitionBy(librdkafka)))
	require.NoError(t, sendBoth(d, murmur2, librdkafka))
	require.NoError(t, send(d, "c", sarama, 0, keys))
	assert.Equal(t, keys, met(t, d))
}

func TestTwoOutsideTopicsNeedOnlyShareAPartitioner(t *testing.T) {
	all := map[string]func(*streams.Builder){}
	for name, meet := range meetings {
		all[name] = func(b *streams.Builder) { meet(from(b, "a"), from(b, "b")).To(topic("out")) }
	}
	for name, keep := range merges {
		all["Merge and "+name] = func(b *streams.Builder) { keep(from(b, "a").Merge(from(b, "b"))).To(topic("out")) }
		all["AlsoFrom and "+name] = func(b *streams.Builder) {
			keep(streams.From(b, topic("a"), streams.AlsoFrom("b"))).To(topic("out"))
		}
	}
	for name, define := range all {
		t.Run(name, func(t *testing.T) {
			for _, place := range []partitioner{murmur2, sarama, librdkafka, lastDigit} {
				d := drive(t, define)
				require.NoError(t, sendBoth(d, place, place))
				assert.Equal(t, keys, met(t, d))
				require.NoError(t, d.Restart())
				require.NoError(t, sendBoth(d, place, place))
			}
			err := sendBoth(drive(t, define), sarama, librdkafka)
			assert.ErrorContains(t, err, "topic a fit FNV-1a (Sarama")
			assert.ErrorContains(t, err, "CRC32")
			assert.ErrorContains(t, err, "call Repartition")
			assert.ErrorContains(t, sendBoth(drive(t, define), lastDigit, murmur2), "topic a fit no known partitioner")
		})
	}
}

func TestTwoKnownPartitionersStopBeforeAnyKeyIsShared(t *testing.T) {
	d := drive(t, func(b *streams.Builder) { leftJoin(from(b, "b"), fromTable(b, "a")).To(topic("out")) })
	require.NoError(t, send(d, "a", sarama, 0, 100))
	assert.ErrorContains(t, send(d, "b", murmur2, 100, 200), "different partitioners")
}

func TestRestoredRowsAreComparedWithTheOtherTopic(t *testing.T) {
	d := drive(t, func(b *streams.Builder) { leftJoin(from(b, "b"), fromTable(b, "a")).To(topic("out")) })
	require.NoError(t, send(d, "a", sarama, 0, keys))
	require.NoError(t, d.Restart())
	assert.ErrorContains(t, send(d, "b", lastDigit, 0, keys), "store a fit FNV-1a (Sarama")
}

func TestNoFalseAlarms(t *testing.T) {
	turn := int32(0)
	anywhere := func(_ string, n int32) int32 { turn++; return turn % n }

	t.Run("an aggregate of one topic", func(t *testing.T) {
		d := drive(t, func(b *streams.Builder) { from(b, "a").GroupByKey().Reduce("r", both) })
		require.NoError(t, send(d, "a", anywhere, 0, keys))
		require.NoError(t, send(d, "a", anywhere, 0, keys))
	})
	t.Run("records that are filtered out, or have no key", func(t *testing.T) {
		d := drive(t, func(b *streams.Builder) {
			events := from(b, "b").Filter(func(k, _ string) bool { return k != "ping" })
			streams.Join(events, rekeyed(b, "a").ToTable("rows"), "j", both).To(topic("out"))
		})
		for p := range int32(partitions) {
			require.NoError(t, testutil.Input(d, topic("b")).Partition(p).Send("ping", ""))
			require.NoError(t, testutil.Input(d, topic("b")).Partition(p).SendRecord(streams.Record[string, string]{NullKey: true}))
		}
		require.NoError(t, sendBoth(d, anywhere, murmur2))
		assert.Equal(t, keys, met(t, d))
	})
	t.Run("a table that is copied to every partition", func(t *testing.T) {
		d := drive(t, func(b *streams.Builder) { streams.Join(from(b, "b"), fromTable(b, "a"), "j", both).To(topic("out")) })
		for p := range int32(partitions) {
			require.NoError(t, send(d, "a", func(string, int32) int32 { return p }, 0, keys))
		}
		require.NoError(t, send(d, "b", anywhere, 0, keys))
		assert.Equal(t, keys, met(t, d))
	})
	t.Run("a partitioner that treats some keys apart", func(t *testing.T) {
		vip := func(k string, n int32) int32 { return map[bool]int32{false: murmur2(k, n)}[len(k) > 3] }
		d := drive(t, func(b *streams.Builder) { leftJoin(from(b, "b"), fromTable(b, "a")).To(topic("out")) })
		require.NoError(t, send(d, "a", vip, 0, 100))
		require.NoError(t, send(d, "b", vip, 0, 200))
	})
}

func TestPartitionByMustAgreeOnBothSides(t *testing.T) {
	join := func(rows, lookups streams.Option) *testutil.Driver {
		return drive(t, func(b *streams.Builder) {
			streams.Join(rekeyed(b, "b"), rekeyed(b, "a").ToTable("rows", rows), "j", both, lookups).To(topic("out"))
		})
	}
	for _, lookups := range []streams.Option{{}, streams.PartitionBy(sarama)} {
		for _, first := range []string{"a", "b"} {
			assert.ErrorContains(t, send(join(streams.PartitionBy(lastDigit), lookups), first, murmur2, 0, keys), "Give both the same PartitionBy")
		}
	}
	d := join(streams.PartitionBy(murmur2), streams.Option{})
	require.NoError(t, sendBoth(d, sarama, sarama))
	assert.Equal(t, keys, met(t, d))
}

func TestKeySerdesThatPlaceKeysDifferently(t *testing.T) {
	upper := serde.Funcs(
		func(dst []byte, k string) ([]byte, error) { return append(dst, strings.ToUpper(k)...), nil },
		func(data []byte) (string, error) { return strings.ToLower(string(data)), nil })

	d := drive(t, func(b *streams.Builder) {
		leftJoin(rekeyed(b, "b").Repartition("b", streams.KeySerde(upper)), fromTable(b, "a")).To(topic("out"))
	})
	assert.ErrorContains(t, sendBoth(d, murmur2, murmur2), "key serdes give this key different bytes")

	shouted := serde.NewTopic("b", upper, serde.String())
	join := func(rows, lookups partitioner) (*testutil.Driver, error) {
		d := drive(t, func(b *streams.Builder) {
			streams.Join(streams.From(b, shouted), fromTable(b, "a"), "j", both).To(topic("out"))
		})
		err := send(d, "a", rows, 0, keys)
		for i := 0; i < keys && err == nil; i++ {
			err = testutil.Input(d, shouted).Partition(lookups(key(i), partitions)).Send(key(i), key(i))
		}
		return d, err
	}
	_, err := join(murmur2, func(k string, n int32) int32 { return murmur2(strings.ToUpper(k), n) })
	assert.ErrorContains(t, err, "one partitioner and key serde")
	d, err = join(lastDigit, lastDigit)
	require.NoError(t, err)
	assert.Equal(t, keys, met(t, d))
}
