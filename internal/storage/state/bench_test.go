package state

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// run calls step b.N times, and commits as the engine would: whenever 16 MiB are pending.
func run(b *testing.B, step func(p *Partition, i int), beforeCommit func(p *Partition, i int)) {
	p := partition(b, openDir(b, b.TempDir()), "s")
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		step(p, i)
		if i%256 == 0 && p.PendingBytes() > 16<<20 || i == b.N-1 {
			if beforeCommit != nil {
				beforeCommit(p, i)
			}
			require.NoError(b, commitAt(p, int64(i)))
		}
	}
}

// BenchmarkCount counts b.N records over b.N random keys; try -benchtime 10000000x.
func BenchmarkCount(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	key, count := []byte("key-"), make([]byte, 8)
	run(b, func(p *Partition, i int) {
		key = strconv.AppendInt(key[:4], random.Int64N(int64(b.N)), 10)
		var n uint64
		if value, _, ok := GetValue(p, key); ok {
			n = binary.BigEndian.Uint64(value)
		}
		binary.BigEndian.PutUint64(count, n+1)
		PutValue(p, key, count, int64(i))
	}, nil)
}

// BenchmarkJoin alternates a Put and a short Scan, over segments of time that expire.
func BenchmarkJoin(b *testing.B) {
	const perSegment = 200_000
	from, to, value := make([]byte, 24), make([]byte, 24), make([]byte, 200)
	set := func(key []byte, i, time int) {
		binary.BigEndian.PutUint64(key, uint64(i/perSegment))
		binary.BigEndian.PutUint64(key[8:], uint64(i)*0x9e3779b97f4a7c15)
		binary.BigEndian.PutUint64(key[16:], uint64(time))
	}
	found := 0
	run(b, func(p *Partition, i int) {
		set(from, i, i)
		p.Put(from, value)
		set(from, max(i-1000, 0), 0)
		set(to, max(i-1000, 0), i+1)
		for range p.Scan(from, to, false) {
			found++
		}
	}, func(p *Partition, i int) { p.DeleteRange(nil, number(max(i/perSegment-1, 0))) })
	require.Equal(b, b.N, found)
}

func BenchmarkGet(b *testing.B) {
	const keys = 1_000_000
	p := partition(b, openDir(b, b.TempDir()), "s")
	for i := range keys {
		p.Put(number(2*i), number(i))
	}
	require.NoError(b, commitAt(p, 1))
	random, key := rand.New(rand.NewPCG(1, 2)), make([]byte, 8)
	for odd, name := range []string{"stored", "missing"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				binary.BigEndian.PutUint64(key, uint64(2*random.IntN(keys)+odd))
				p.Get(key)
			}
		})
	}
}

// BenchmarkSmallCommit is a window store under exactly-once: a few writes and an expiry each time.
func BenchmarkSmallCommit(b *testing.B) {
	p := partition(b, openDir(b, b.TempDir()), "s")
	for i := 0; b.Loop(); i++ {
		for j := range 100 {
			p.Put(number(100*i+j), number(j))
		}
		p.DeleteRange(nil, number(max(100*(i-50), 0)))
		require.NoError(b, commitAt(p, int64(i)))
	}
}

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		db, err := Open(dir, Options{})
		require.NoError(b, err)
		require.NoError(b, db.Close())
	}
}

// BenchmarkNearlyOrdered writes rising keys, each up to 100 out of order; try -benchtime 10000000x.
func BenchmarkNearlyOrdered(b *testing.B) {
	random, key, value := rand.New(rand.NewPCG(1, 2)), make([]byte, 8), make([]byte, 100)
	tallest := 0
	run(b, func(p *Partition, i int) {
		binary.BigEndian.PutUint64(key, uint64(i+random.IntN(100)))
		p.Put(key, value)
	}, func(p *Partition, _ int) { tallest = max(tallest, sublevels(p.db)) })
	b.ReportMetric(float64(tallest), "sublevels")
}
