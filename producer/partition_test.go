package producer_test

import (
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

// randomKeys starts with the empty key, which is hashed like any other.
func randomKeys(n int) [][]byte {
	random, keys := rand.NewChaCha8([32]byte{1}), make([][]byte, n)
	for i := range keys {
		keys[i] = make([]byte, i%40)
		_, _ = random.Read(keys[i])
	}
	return keys
}

// place sends keys and returns the partition that each was stored in.
func (r *rig) place(p *producer.Producer, topic string, keys [][]byte) map[string]int32 {
	r.t.Helper()
	for _, key := range keys {
		require.NoError(r.t, p.Send(r.t.Context(), producer.Record{Topic: topic, Key: key}, nil))
	}
	require.NoError(r.t, p.Flush(r.t.Context()))
	return r.placed(topic)
}

func (r *rig) placed(topic string) map[string]int32 {
	r.t.Helper()
	partitions := map[string]int32{}
	for _, rec := range r.ReadAll(r.t, topic) {
		partitions[string(rec.Key)] = rec.Partition
	}
	return partitions
}

func (r *rig) perPartition() map[int32]int {
	r.t.Helper()
	counts := map[int32]int{}
	for _, rec := range r.ReadAll(r.t, r.topic) {
		counts[rec.Partition]++
	}
	return counts
}

func TestKeysLandWhereJavasProducerPutsThem(t *testing.T) {
	t.Parallel()
	r, keys := newRig(t, kafkatest.Kafka(t), 7), randomKeys(1000)
	var lines strings.Builder
	for _, key := range keys {
		lines.WriteString(hex.EncodeToString(key) + "\n")
	}
	theirs := r.CreateTopic(t, "java", 7)
	java := apache.Java(t.Context(), "testdata/ProduceKeys.java", r.Addr(), theirs)
	java.Stdin = strings.NewReader(lines.String())
	out, err := java.CombinedOutput()
	require.NoError(t, err, "%s", out)

	want := r.placed(theirs)
	require.Greater(t, len(want), 900)
	assert.Equal(t, want, r.place(r.open(nil), r.topic, keys))
}

func TestKeysAreHashed(t *testing.T) {
	each(t, 7, func(t *testing.T, r *rig) {
		keys := randomKeys(200)
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: r.topic, Key: key})
		}
		r.Produce(t, records...) // by franz-go's port of Java's hash
		want := r.placed(r.topic)
		assert.Equal(t, want, r.place(r.open(nil), r.CreateTopic(t, "unset", 7), keys))
		assert.Equal(t, want, r.place(r.open(config.Map{"partitioner.class": config.DefaultPartitioner}), r.CreateTopic(t, "named", 7), keys))
	})
}

func TestPartitionersThatIgnoreKeys(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		class string
		key   []byte
		run   int // records that go to one partition before the next has its turn
	}{
		"null keys":   {"", nil, 10},
		"sticky":      {config.UniformStickyPartitioner, []byte("k"), 10},
		"round-robin": {config.RoundRobinPartitioner, []byte("k"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 3, func(t *testing.T, r *rig) {
				p := r.open(config.Map{"partitioner.class": c.class, "batch.size": 1000})
				var first int32
				for i := range 30 {
					receipt, err := p.SendSync(t.Context(), producer.Record{Topic: r.topic, Key: c.key, Value: []byte(hundred)})
					require.NoError(t, err)
					if i == 0 {
						first = receipt.Partition
					}
					require.Equal(t, (first+int32(i/c.run))%3, receipt.Partition)
				}
				assert.Equal(t, map[int32]int{0: 10, 1: 10, 2: 10}, r.perPartition())
			})
		})
	}
}

func TestPartitionerFunction(t *testing.T) {
	each(t, 3, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"partitioner.class": config.RoundRobinPartitioner},
			producer.Partitioner(func(topic string, key, value []byte, partitions int32) int32 {
				assert.Equal(t, r.topic, topic)
				return map[string]int32{"last": partitions - 1, "default": -1, "beyond": partitions}[string(key)] + int32(value[0])
			}))
		send := func(key string, value ...byte) error {
			_, err := p.SendSync(t.Context(), producer.Record{Topic: r.topic, Key: []byte(key), Value: value})
			return err
		}
		require.NoError(t, send("last", 0))
		require.NoError(t, send("default", 0))
		require.ErrorContains(t, send("beyond", 0), "chose partition 3")
		require.ErrorContains(t, send("no value"), "panic")
		assert.Equal(t, map[string]int32{"last": 2, "default": 0}, r.placed(r.topic))
	})
}

func TestAddedPartitionsAreFound(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		ctx, p := t.Context(), r.open(nil)
		r.warm(p)
		rec := producer.Record{Topic: r.topic, Partition: serde.Some[int32](2)}
		require.Error(t, p.Send(soon(t), rec, nil))
		_, err := kadm.NewClient(r.Client(t)).UpdatePartitions(ctx, 3, r.topic)
		require.NoError(t, err)
		receipt, err := p.SendSync(ctx, rec)
		require.NoError(t, err)
		assert.EqualValues(t, 2, receipt.Partition)
		n, err := p.Partitions(ctx, r.topic)
		require.NoError(t, err)
		assert.EqualValues(t, 3, n)
	})
}
