package layout_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

var secondWindows = window.Shape{Kind: window.Hopping, Size: 1000, Advance: 1000}

func windowPartition(t *testing.T) *state.Partition {
	db := state.OpenMemory()
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	p, err := db.Partition(state.ID{Store: "w"}, true)
	require.NoError(t, err)
	return p
}

func windowFormat(retention int64) layout.Format {
	return layout.Window("w", secondWindows, retention).NewFormat()
}

func windowKey(key string, start int64) []byte { return secondWindows.Append([]byte(key), start, 0) }

// windowPages reads a store as a remote query does: one entry at a time, each with a new format.
func windowPages(p *state.Partition, retention int64, q layout.Range) (keys []string) {
	for more := true; more; {
		more = false
		for e := range windowFormat(retention).Scan(p, q) {
			inner, start, _ := secondWindows.Split(e.Key)
			keys, q.After, more = append(keys, fmt.Sprint(string(inner), start)), bytes.Clone(e.Cursor), true
			break
		}
	}
	return keys
}

func TestWindowScansResumeUnderAnyRetention(t *testing.T) {
	p, format := windowPartition(t), windowFormat(2000)
	for _, start := range []int64{0, 50_000, 51_000} {
		for _, key := range []string{"b", "a"} {
			require.True(t, format.Put(p, windowKey(key, start), []byte{1}, 0))
		}
	}
	assert.False(t, format.Put(p, windowKey("a", 49_000), []byte{1}, 0))
	// The longer retention finds the same segments, and nothing that the shorter one let go.
	for _, retention := range []int64{2000, 1e12} {
		q, want := layout.All(), []string{"a50000", "a51000", "b50000", "b51000"}
		assert.Equal(t, want, windowPages(p, retention, q))
		q.From, q.To = []byte("b"), []byte("b\x00")
		assert.Equal(t, want[2:], windowPages(p, retention, q))
		q, want = layout.All(), slices.Clone(want)
		q.Reverse = true
		slices.Reverse(want)
		assert.Equal(t, want, windowPages(p, retention, q))
	}
}

func TestWindowReplayFreesOldSegmentsLate(t *testing.T) {
	p, format := windowPartition(t), windowFormat(2000)
	apply := func(start int64, value []byte) {
		require.NoError(t, format.Apply(p, &record.Record{Key: append(windowKey("k", start), 0, 0, 0, 0), Value: value}))
	}
	kept := func(start int64) bool {
		_, _, ok := windowFormat(1e12).Get(p, windowKey("k", start), layout.Latest)
		return ok
	}
	apply(0, []byte{1})
	megabyte := make([]byte, 1<<20)
	for i := range 128 {
		require.True(t, kept(0), "after %d MiB", i)
		apply(60_000, megabyte)
	}
	assert.False(t, kept(0))

	require.NoError(t, p.Wipe())
	apply(0, []byte{1})
	assert.Equal(t, []string{"k0"}, windowPages(p, 2000, layout.All()))
}

func TestForeignChangelogsAreRefused(t *testing.T) {
	r := &record.Record{Key: []byte("k"), Value: []byte("a plain value of a key-value store")}
	assert.ErrorContains(t, windowFormat(1000).Apply(windowPartition(t), r), "give it a new name")
	assert.ErrorContains(t, layout.Suppress("s").NewFormat().Apply(windowPartition(t), r), "give it a new name")
}
