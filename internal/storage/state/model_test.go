package state

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// model is what a partition should hold.
type model map[string]string

func (m model) scan(from, to []byte, reverse bool) []string {
	pairs := []string{}
	for _, k := range slices.Sorted(maps.Keys(m)) {
		if k >= string(from) && (to == nil || k < string(to)) {
			pairs = append(pairs, k+"="+m[k])
		}
	}
	if reverse {
		slices.Reverse(pairs)
	}
	return pairs
}

func collect(r Reader, from, to []byte, reverse bool) []string {
	pairs := []string{}
	for k, v := range r.Scan(from, to, reverse) {
		pairs = append(pairs, string(k)+"="+string(v))
	}
	return pairs
}

// history drives one partition and its model with the same random operations.
type history struct {
	*testing.T
	*rand.Rand
	open     func() *DB
	db       *DB
	id       ID
	inMemory bool
	part     *Partition
	sealed   *Sealed

	current, atSeal, committed model
	checkpoint                 Checkpoint
	hasCheckpoint              bool
	snapshot                   Snapshot
	atSnapshot                 model
}

// key draws from a small set that has the empty key, zero bytes, prefixes and long shared starts.
func (h *history) key() []byte {
	key := []byte([]string{"", "", "a shared start of some length"}[h.IntN(3)])
	for range h.IntN(6) {
		key = append(key, "\x00a\xffb"[h.IntN(4)])
	}
	return key
}

func (h *history) bound() []byte {
	if h.IntN(6) == 0 {
		return nil
	}
	return h.key()
}

func (h *history) put() {
	key, value := h.key(), fmt.Appendf(nil, "%x", h.Uint64())[:h.IntN(12)]
	if h.IntN(300) == 0 {
		value = bytes.Repeat(value, largeBytes/4)
	}
	h.part.Put(key, value)
	h.current[string(key)] = string(value)
}

func (h *history) write() {
	switch n := h.IntN(100); {
	case n < 70:
		h.put()
	case n < 92:
		key := h.key()
		h.part.Delete(key)
		delete(h.current, string(key))
	case n < 96:
		from, to := h.bound(), h.bound()
		h.part.DeleteRange(from, to)
		maps.DeleteFunc(h.current, func(k, _ string) bool { return k >= string(from) && (to == nil || k < string(to)) })
	default:
		for range h.IntN(700) {
			h.put()
		}
	}
}

func (h *history) read(r Reader, want model) {
	for range 8 {
		key := h.key()
		got, ok := r.Get(key)
		value, exists := want[string(key)]
		if ok != exists || value != string(got) {
			h.Fatalf("key %q: got %q, %v; want %q, %v", key, got, ok, value, exists)
		}
	}
	from, to, reverse := h.bound(), h.bound(), h.IntN(2) == 0
	h.same(want.scan(from, to, reverse), collect(r, from, to, reverse))
	require.NoError(h, r.Err())
}

func (h *history) same(want, got []string) {
	if !slices.Equal(want, got) {
		require.Equal(h, want, got)
	}
}

// busyScan writes, reads and scans again in the middle of a scan, which must notice none of it.
func (h *history) busyScan(depth int) {
	from, to, reverse := h.bound(), h.bound(), h.IntN(2) == 0
	want, got := h.current.scan(from, to, reverse), []string{}
	want = want[:min(len(want), 1+h.IntN(20))]
	for k, v := range h.part.Scan(from, to, reverse) {
		clear(from)
		clear(to)
		switch n := h.IntN(12); {
		case n < 3:
			h.part.Put(k, []byte("x"))
			h.current[string(k)] = "x"
		case n < 6:
			h.write()
		case n == 6:
			h.read(h.part, h.current)
		case n == 7 && depth < 2:
			h.busyScan(depth + 1)
		case n == 8:
			h.commit()
		}
		if got = append(got, string(k)+"="+string(v)); len(got) == len(want) {
			break
		}
	}
	h.same(want, got)
}

func (h *history) seal() {
	h.commit()
	if h.IntN(2) == 0 {
		h.part.Put(AccountKey, []byte("account"))
		h.current[string(AccountKey)] = "account"
	}
	if h.IntN(6) == 0 { // large enough to be ingested
		h.part.Put([]byte("filler"), make([]byte, ingestBytes))
		h.part.Delete([]byte("filler"))
	}
	if h.IntN(4) > 0 {
		makeDeferrable(h.part)
	}
	h.sealed, h.atSeal = h.part.Seal(), maps.Clone(h.current)
	require.Equal(h, h.checkpoint, h.sealed.Checkpoint)
	require.Zero(h, h.part.PendingBytes())
}

func (h *history) commit() {
	if h.sealed == nil {
		return
	}
	h.sealed.Checkpoint = Checkpoint{Offset: h.checkpoint.Offset + h.Int64N(2), TopicID: [16]byte{15: 7}}
	require.NoError(h, h.db.Commit(h.sealed))
	h.committed, h.checkpoint, h.hasCheckpoint, h.sealed = h.atSeal, h.sealed.Checkpoint, true, nil
}

func (h *history) forget(everything bool) {
	if everything {
		h.committed, h.checkpoint, h.hasCheckpoint = model{}, Checkpoint{}, false
	}
	h.current, h.sealed = maps.Clone(h.committed), nil
}

func (h *history) reopen() {
	if h.db != nil {
		require.NoError(h, h.db.Close())
	}
	h.db = h.open()
	// Neighbours on both sides would show in a scan that ran over its partition's ends.
	for i, id := range []ID{{Store: "before"}, h.id, {Store: "after"}} {
		p, err := h.db.Partition(id, h.inMemory)
		require.NoError(h, err)
		if i == 1 {
			h.part = p
		} else {
			p.Put(nil, []byte("neighbour"))
		}
		if i != 1 || h.current == nil {
			require.NoError(h, h.db.Commit(p.Seal()))
		}
	}
	first := h.current == nil
	h.forget(first || h.inMemory)
	h.hasCheckpoint = h.hasCheckpoint || first
	h.snapshot, h.atSnapshot = h.part.Committed(), h.committed
	if f := h.part.filter; f != nil && h.IntN(2) == 0 {
		f.misses = learnAfter
	}
}

func (h *history) step() {
	h.part.rows.reads = cacheAfterReads // the next read of the disk starts the row cache
	switch n := h.IntN(200); {
	case n < 90:
		h.write()
	case n < 130:
		h.read(h.part, h.current)
	case n < 145:
		h.busyScan(0)
	case n < 165:
		h.seal()
	case n < 180:
		h.commit()
	case n < 190:
		h.read(h.snapshot, h.atSnapshot)
		h.snapshot.Close()
		h.snapshot, h.atSnapshot = h.part.Committed(), h.committed
	case n < 195:
		h.part.Rollback()
		h.forget(false)
	case n < 196:
		require.NoError(h, h.part.Wipe())
		h.forget(true)
	default:
		h.reopen()
	}
	checkpoint, ok := h.part.Checkpoint()
	require.Equal(h, h.hasCheckpoint, ok)
	require.Equal(h, h.checkpoint, checkpoint)
}

func TestPartitionMatchesModel(t *testing.T) {
	for _, inMemory := range []bool{true, false} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprintf("inMemory=%v/seed=%d", inMemory, seed), func(t *testing.T) {
				fs := vfs.NewMem()
				h := &history{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), id: ID{"../sto\x00re", 3}, inMemory: inMemory}
				h.open = func() *DB { return openFS(t, fs) }
				h.reopen()
				for range 1200 {
					h.step()
				}
				h.same(h.current.scan(nil, nil, false), collect(h.part, nil, nil, false))
			})
		}
	}
}

func openFS(t testing.TB, fs vfs.FS) *DB {
	db, err := openOn(fs, "/db", Options{MemoryBytes: minMemory})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}
