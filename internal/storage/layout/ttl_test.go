package layout

import (
	"fmt"
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// stepCounter counts the entries that scans visit.
type stepCounter struct {
	state.Reader
	steps int
}

func (c *stepCounter) Scan(from, to []byte, reverse bool) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for k, v := range c.Reader.Scan(from, to, reverse) {
			if c.steps++; !yield(k, v) {
				return
			}
		}
	}
}

func TestExpiryReadsOnlyWhatIsDueAndLeavesNothing(t *testing.T) {
	db, err := state.Open(t.TempDir(), state.Options{MemoryBytes: 16 << 20})
	require.NoError(t, err)
	defer db.Close()
	p, err := db.Partition(state.ID{Store: "s"}, false)
	require.NoError(t, err)
	spec := KeyValue("s")
	spec.SetTTL(1)
	f := spec.NewFormat().(*Expiring)
	const rows = 1000
	for i := range int64(2 * rows) {
		f.Put(p, fmt.Append(nil, i%rows), []byte("v"), i)
	}
	require.NoError(t, db.Commit(p.Seal()))

	reader := &stepCounter{Reader: p}
	for cutoff := range int64(2 * rows) {
		keys := f.Take(reader, cutoff, 10)
		if cutoff < rows {
			require.Empty(t, keys, "a row that was written again kept its old place")
			continue
		}
		require.Equal(t, [][]byte{fmt.Append(nil, cutoff%rows)}, keys)
		f.Put(p, keys[0], nil, cutoff)
	}
	require.LessOrEqual(t, reader.steps, 2*rows)
	require.NoError(t, db.Commit(p.Seal()))
	for key := range p.Scan(nil, nil, false) {
		require.Failf(t, "a key is left", "%q", key)
	}
}
