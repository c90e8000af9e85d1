package state

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func rowOf(owner uint64, key []byte) rowID { return newRowID(owner, key, hashKey(key)) }

func TestRowCacheNeverGivesAStaleRow(t *testing.T) {
	// Tiny rows overflow the buckets, and large ones lap the ring.
	for _, largest := range []int{3, 200, 2 * maxRowBytes} {
		c := &rowCache{size: shardBytes}
		owners := []uint64{c.newOwner(), c.newOwner()}
		random, want, hits := rand.New(rand.NewPCG(7, uint64(largest))), map[string][]byte{}, 0
		keys := 2 * shardBytes / (largest + 30)
		for step := range 8 * keys {
			id := rowOf(owners[random.IntN(2)], number(random.IntN(keys)))
			name := fmt.Sprint(id.owner, string(id.key))
			switch n := random.IntN(10); {
			case n < 6:
				want[name] = bytes.Repeat([]byte{byte(step)}, random.IntN(largest))
				c.put(id, want[name])
			case n < 7:
				delete(want, name)
				c.forget(id)
			default:
				if got, ok := c.get(id, nil); ok {
					if value, exists := want[name]; !exists || !bytes.Equal(value, got) {
						t.Fatalf("step %d with rows up to %d bytes: got %x, want %x (exists: %v)", step, largest, got, value, exists)
					}
					hits++
				}
			}
		}
		require.Greater(t, hits, keys/4)
		require.LessOrEqual(t, c.used.Load(), c.size)
		require.NoError(t, c.close())
		c.put(rowOf(owners[0], nil), nil)
		_, ok := c.get(rowOf(owners[0], nil), nil)
		require.False(t, ok, "a closed cache holds nothing")
	}
}

func TestScatteredReadsStopReachingTheDisk(t *testing.T) {
	const keys = 20_000
	p := partition(t, openDir(t, t.TempDir()), "s")
	for i := range keys {
		p.Put(number(i), number(i))
	}
	require.NoError(t, commitAt(p, 1))
	disk := &countingCursor{cursor: p.point}
	p.point = disk
	for range 3 {
		disk.gets = 0
		for i := range keys {
			value, _ := p.Get(number(i))
			require.Equal(t, number(i), value)
		}
	}
	require.Zero(t, disk.gets)

	key := number(keys / 2)
	require.Zero(t, testing.AllocsPerRun(100, func() { p.Get(key) }), "a cached row is read without allocating")
}

type countingCursor struct {
	cursor
	gets int
}

func (c *countingCursor) get(v *view, key []byte) ([]byte, bool) {
	c.gets++
	return c.cursor.get(v, key)
}
