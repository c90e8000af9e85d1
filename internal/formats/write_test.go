package formats_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
)

var (
	write   = flag.Bool("pin", false, "write the pin of today's format version")
	replace = flag.Bool("replace", false, "with -pin, replace a pin that no release has")
)

const advice = "a released format cannot change: see CONTRIBUTING.md"

func TestTodaysCodeWritesThePin(t *testing.T) {
	if !*write {
		t.Parallel()
	}
	w := newWorld(t, allCases)
	w.runBefore()
	pin := filepath.Join("testdata", fmt.Sprint("format-", formatOf(t, w.dir)))
	if *write {
		w.save(pin)
	}
	require.DirExists(t, pin, "a new format version needs a pin: run make pin")

	want, got := readDump(t, pin), w.dump()
	require.Len(t, got, len(want), advice)
	for i := range want {
		assert.Equal(t, settled(t, want[i]), settled(t, got[i]), advice)
	}
	pinned := t.TempDir()
	copyState(t, pin, pinned)
	assert.Equal(t, localEntries(t, pinned), localEntries(t, w.dir), advice)
	assert.Equal(t, pebbleFormat(t, pinned), pebbleFormat(t, w.dir), advice)
}

func formatOf(t *testing.T, dir string) (version int) {
	text, err := os.ReadFile(filepath.Join(dir, "FORMAT"))
	require.NoError(t, err)
	_, err = fmt.Sscanf(string(text), "freshet state format %d", &version)
	require.NoError(t, err)
	return version
}

// settled leaves out of a topic what depends on timing: the value of an era, the offsets that
// changelogs reached and their last records, the entries that only pace other tasks, and which of a key's changes a
// suppress buffer logs before its last.
func settled(t *testing.T, d dumped) dumped {
	offset, text, _ := strings.Cut(d.commit, " ")
	time, entries := task.DecodeMetadata(text)
	metadata, err := base64.StdEncoding.DecodeString(text)
	require.NoError(t, err)
	if _, found := entries["~era"]; found {
		entries["~era"] = 0
	}
	for name := range entries {
		if strings.HasPrefix(name, "~:l") {
			entries[name] = 0
		}
	}
	maps.DeleteFunc(entries, func(name string, _ int64) bool {
		return name == "~next" || name == "~end" || name == "~:r" || strings.HasPrefix(name, "~:k")
	})
	d.commit = fmt.Sprintf("%s %x %d %v", offset, metadata[:min(1, len(metadata))], time, entries)
	if len(d.records) > 0 && strings.HasPrefix(d.records[0], "now ") {
		last := map[string]string{}
		for _, line := range d.records {
			last[strings.Fields(line)[1]] = line
		}
		d.records = slices.Sorted(maps.Values(last))
	}
	return d
}

// localEntries returns the local keys and values of each store.
func localEntries(t *testing.T, dir string) map[string][]string {
	db, err := state.Open(dir, state.Options{})
	require.NoError(t, err)
	defer db.Close()
	held, err := db.List()
	require.NoError(t, err)
	require.Greater(t, len(held), len(allCases))
	entries := map[string][]string{}
	for id := range held {
		p, err := db.Partition(id, false)
		require.NoError(t, err)
		for key, value := range p.Scan(nil, nil, false) {
			entries[id.Store] = append(entries[id.Store], fmt.Sprintf("%x %x", key, value))
		}
		require.NoError(t, p.Err())
	}
	return entries
}

// pebbleFormat returns Pebble's own version, which an older release's Pebble might not know.
func pebbleFormat(t *testing.T, dir string) string {
	markers, err := filepath.Glob(filepath.Join(dir, "pebble", "marker.format-version.*"))
	require.NoError(t, err)
	require.Len(t, markers, 1)
	return filepath.Ext(markers[0])
}

func (w *world) save(pin string) {
	t := w.t
	if _, err := os.Stat(pin); err == nil {
		require.True(t, *replace, "%s exists: raise the format version, or if it was never released, run make pin REPLACE=1", pin)
		released, err := exec.CommandContext(t.Context(), "git", "log", "--tags=v*", "-1", "--format=%h", "--", pin).Output()
		require.NoError(t, err, "asking git whether %s was released", pin)
		require.Empty(t, string(released), "a release has %s, so it cannot be replaced: raise the format version", pin)
		require.NoError(t, os.RemoveAll(pin))
	}
	require.NoError(t, os.CopyFS(filepath.Join(pin, "state"), os.DirFS(w.dir)))
	for name, text := range map[string]string{"topics.txt": dumpText(w.dump()), "topology.txt": topology(t, allCases).Describe()} {
		require.NoError(t, os.WriteFile(filepath.Join(pin, name), []byte(text), 0o644))
	}
}
