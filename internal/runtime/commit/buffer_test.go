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
	"github.com/freshet-go/freshet/serde"
)

func randomRecord(rng *rand.Rand) record.Outgoing {
	data := func() []byte {
		size := []int{-1, 0, 3, 3, 40, 40, 40, 900}[rng.IntN(8)]
		if rng.IntN(300) == 0 {
			size = rng.IntN(3 * fullBlock)
		}
		if size < 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(rng.Uint32())}, size)
	}
	place := func() record.TopicPartition {
		return record.TopicPartition{Topic: []string{"", "a", "b", "c"}[rng.IntN(4)], Partition: rng.Int32N(500) - 1}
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
		var want []record.Outgoing
		for range 3000 {
			want = append(want, randomRecord(rng))
			require.NoError(t, b.Add(want[len(want)-1:]))
			require.Less(t, shared.used.Load(), memory+8*fullBlock)
		}
		require.Greater(t, b.Bytes(), int64(16*fullBlock))
		require.NoError(t, b.drain(func(got []record.Outgoing) error {
			require.Equal(t, want[:len(got)], got)
			want = want[len(got):]
			return nil
		}))
		assert.Empty(t, want)
		assert.Zero(t, shared.used.Load())
		left, err := os.ReadDir(shared.Dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestOutputThatFitsNowhereNamesTheFix(t *testing.T) {
	b := (&Buffers{Dir: filepath.Join(t.TempDir(), "missing")}).New()
	err := b.Add(slices.Repeat([]record.Outgoing{{Value: make([]byte, fullBlock)}}, 2))
	require.ErrorContains(t, err, "give state.dir free space")
}
