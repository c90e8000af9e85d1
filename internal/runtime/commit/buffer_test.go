package commit

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/serde"
)

func randomRecord(rng *rand.Rand) record.Outgoing {
	data := func() []byte {
		size := []int{-1, 0, 3, 3, 40, 40, 40, 900}[rng.IntN(8)]
		if rng.IntN(300) == 0 {
			size = rng.IntN(2 * produce.FullBatch)
		}
		if size < 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(rng.Uint32())}, size)
	}
	place := func() record.TopicPartition {
		return record.TopicPartition{Topic: []string{"", "a", "b", "c"}[rng.IntN(4)], Partition: rng.Int32N(4) - 1}
	}
	r := record.Outgoing{TopicPartition: place(), Key: data(), Value: data(), Time: rng.Int64() - 1, Origin: record.Position{TopicPartition: place(), Offset: rng.Int64() - 1}}
	for range rng.IntN(4) {
		r.Headers = append(r.Headers, serde.Header{Key: []string{"", "id", "trace"}[rng.IntN(3)], Value: data()})
	}
	return r
}

func TestABufferGivesBackWhatItTookWithinItsMemory(t *testing.T) {
	for seed, memory := range []int64{1 << 30, 1 << 18, 0} {
		rng, shared := rand.New(rand.NewPCG(uint64(seed), 0)), &Buffers{MemoryBytes: memory, Dir: t.TempDir()}
		b := shared.New()
		want := map[string][]record.Outgoing{}
		for range 3000 {
			r := randomRecord(rng)
			if r.Topic != "a" {
				r.Partition = max(r.Partition, 0) // so that its batches grow
			}
			want[r.Topic] = append(want[r.Topic], r)
			require.NoError(t, b.Add([]record.Outgoing{r}))
			require.Less(t, shared.used.Load(), memory+spillBytes)
		}
		require.Greater(t, b.Bytes(), int64(4*produce.FullBatch))
		require.NoError(t, b.drain(func(batch *produce.Batch) error {
			return batch.Drain(func(records []record.Outgoing) error {
				for _, got := range records {
					// No record overtakes one that has, or may come to have, the same partition.
					i := slices.IndexFunc(want[got.Topic], func(r record.Outgoing) bool {
						return r.Partition == got.Partition || min(r.Partition, got.Partition) == record.AnyPartition
					})
					require.Equal(t, want[got.Topic][i], got)
					want[got.Topic] = slices.Delete(want[got.Topic], i, i+1)
				}
				return nil
			})
		}))
		for _, left := range want {
			assert.Empty(t, left)
		}
		assert.Zero(t, shared.used.Load())
		left, err := os.ReadDir(shared.Dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestOutputThatFitsNowhereNamesTheFix(t *testing.T) {
	b := (&Buffers{Dir: filepath.Join(t.TempDir(), "missing")}).New()
	err := b.Add(slices.Repeat([]record.Outgoing{{Value: make([]byte, spillBytes)}}, 2))
	require.ErrorContains(t, err, "give state.dir free space")
}
