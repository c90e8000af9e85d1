package formats_test

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// These tests make a later release's state out of the first pin.
var firstPin = filepath.Join("testdata", "format-1")

// filesIn returns the mode and content of everything under dir.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		var data []byte
		if !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		files[path] = info.Mode().String() + string(data)
		return err
	}))
	return files
}

func TestANewerDirectoryIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	w := pinnedWorld(t, firstPin)
	w.send(func(c pinCase) string { return c.after })
	require.NoError(t, os.Remove(filepath.Join(w.dir, "LOCK")))
	topics := w.dump()
	for _, format := range []string{"freshet state format 1000\nprocess 5b0f7c2e-3d0a-4c56-9a51-0c6f5a3e8d11\n", "freshet state format 1000\nother lines\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(w.dir, "FORMAT"), []byte(format), 0o600))
		files := filesIn(t, w.dir)
		err := w.run()
		assert.ErrorContains(t, err, "written by a newer release (format 1000;")
		assert.ErrorContains(t, err, "run that release, or delete the directory")
		assert.Equal(t, files, filesIn(t, w.dir))
	}
	assert.Equal(t, topics, w.dump())
}

// editMetadata changes the commit metadata of the case "final", which has entries.
func (w *world) editMetadata(edit func([]byte) []byte) {
	d := w.finalInput()
	offset, text, _ := strings.Cut(d.commit, " ")
	data, err := base64.StdEncoding.DecodeString(text)
	require.NoError(w.t, err)
	w.load([]dumped{{name: d.name, commit: offset + " " + base64.StdEncoding.EncodeToString(edit(data))}})
}

func (w *world) finalInput() dumped {
	topics := w.dump()
	return topics[slices.IndexFunc(topics, func(d dumped) bool { return d.name == "final-l" })]
}

// To go on without it would send final results a second time.
func TestNewerCommitMetadataIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	w := pinnedWorld(t, firstPin)
	w.editMetadata(func(data []byte) []byte { return append([]byte{3}, data[1:]...) })
	w.send(func(c pinCase) string { return c.after })
	before := w.finalInput()
	assert.ErrorContains(t, w.run(), "written by a newer release")
	assert.Equal(t, before, w.finalInput())
	assert.Empty(t, w.ReadAll(t, "final-out"))
}

func TestUnknownCommitEntriesAreKept(t *testing.T) {
	t.Parallel()
	w := pinnedWorld(t, firstPin)
	w.editMetadata(func(data []byte) []byte {
		data[12]++ // the count of entries
		return append(data, "\x00\x00\x00\x06~later\x00\x00\x00\x00\x00\x00\x00\x07"...)
	})
	w.checkGoesOn()
	_, metadata, _ := strings.Cut(w.finalInput().commit, " ")
	time, entries := task.DecodeMetadata(metadata)
	assert.EqualValues(t, 250, time)
	assert.EqualValues(t, 7, entries["~later"])
}

func TestANewerSavedDescription(t *testing.T) {
	t.Parallel()
	w := pinnedWorld(t, firstPin)
	edit := func(name, from, to string) {
		db, err := state.Open(w.dir, state.Options{})
		require.NoError(t, err)
		saved, err := db.Meta(name)
		require.NoError(t, err)
		require.Contains(t, string(saved), from)
		require.NoError(t, db.SetMeta(name, []byte(strings.Replace(string(saved), from, to, 1))))
		require.NoError(t, db.Close())
	}
	// A store that is described in an unknown way is refused, and left as it was.
	for from, to := range map[string]string{"key-value": "later-kind", "int64": "int64, later layout"} {
		edit("store count", from, to)
		assert.ErrorContains(t, w.run(), "the topology would misread the app's state")
		edit("store count", to, from)
	}
	// The rest of a description only leads to warnings.
	edit("topology", "sub-topology 0", "a later line\nsub-topology 0")
	w.checkGoesOn()
}
