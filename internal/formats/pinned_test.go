package formats_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// eachPin runs f for every format version there has been.
func eachPin(t *testing.T, f func(t *testing.T, pin string)) {
	t.Parallel()
	pins, err := filepath.Glob(filepath.Join("testdata", "format-*"))
	require.NoError(t, err)
	require.NotEmpty(t, pins)
	for _, pin := range pins {
		t.Run(filepath.Base(pin), func(t *testing.T) { f(t, pin) })
	}
}

func pinnedCases(t *testing.T, pin string) []pinCase {
	return casesOf(formatOf(t, filepath.Join(pin, "state")))
}

func copyState(t *testing.T, pin, to string) {
	require.NoError(t, os.CopyFS(to, os.DirFS(filepath.Join(pin, "state"))))
}

// pinnedWorld has the pin's directory and commits. Its topics have the pin's lengths, but only records
// with no key and no value, so that any state must have come from the directory.
func pinnedWorld(t *testing.T, pin string) *world {
	w, topics := newWorld(t, pinnedCases(t, pin)), readDump(t, pin)
	for _, d := range topics {
		for i := range d.records {
			d.records[i] = "1 null null"
		}
	}
	w.load(topics)
	copyState(t, pin, w.dir)
	return w
}

func (w *world) checkGoesOn() {
	got := w.runAfter()
	for _, c := range w.cases {
		assert.Equal(w.t, c.want, got[c.name], c.name)
	}
	assert.Zero(w.t, w.replayed.Load(), "changelog records replayed")
}

func TestAnAppGoesOnFromThePinnedDirectory(t *testing.T) {
	eachPin(t, func(t *testing.T, pin string) { pinnedWorld(t, pin).checkGoesOn() })
}

func TestAnAppGoesOnFromThePinnedChangelogs(t *testing.T) {
	eachPin(t, func(t *testing.T, pin string) {
		w := newWorld(t, pinnedCases(t, pin))
		w.load(readDump(t, pin))
		got := w.runAfter()
		for _, c := range w.cases {
			assert.Equal(t, cmp.Or(c.restored, c.want), got[c.name], c.name)
		}
		assert.Positive(t, w.replayed.Load())
	})
}

func TestEveryCaseNeedsItsState(t *testing.T) {
	t.Parallel()
	got := newWorld(t, allCases).runAfter()
	for _, c := range allCases {
		assert.NotEqual(t, c.want, got[c.name], c.name)
	}
}

func TestThePinnedDescriptionShowsNoChange(t *testing.T) {
	eachPin(t, func(t *testing.T, pin string) {
		saved, err := os.ReadFile(filepath.Join(pin, "topology.txt"))
		require.NoError(t, err)
		hazards, err := topology(t, pinnedCases(t, pin)).CheckUpgrade(string(saved))
		require.NoError(t, err)
		assert.Empty(t, hazards)
	})
}

// An earlier release must refuse a directory once it may hold what that release would misread.
func TestAnOpenedDirectoryHasTodaysVersionAndKeepsItsProcess(t *testing.T) {
	eachPin(t, func(t *testing.T, pin string) {
		old, fresh := t.TempDir(), t.TempDir()
		copyState(t, pin, old)
		format, err := os.ReadFile(filepath.Join(old, "FORMAT"))
		require.NoError(t, err)
		for _, dir := range []string{fresh, old} {
			db, err := state.Open(dir, state.Options{})
			require.NoError(t, err)
			assert.Equal(t, dir == old, strings.Contains(string(format), db.ProcessID().String()))
			require.NoError(t, db.Close())
		}
		assert.Equal(t, formatOf(t, fresh), formatOf(t, old))
	})
}
