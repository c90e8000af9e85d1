package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
)

var pinSavepoint = flag.Bool("pin", false, "write the pinned savepoint of today's format, which must not exist yet")

func pinnedTally(t *testing.T) *tally {
	c := kafkatest.Embedded(t)
	c.CreateExactTopic(t, "in", 2)
	c.CreateExactTopic(t, "out", 1)
	return &tally{newTestApp(t, c, "pinned"), "in", "out", new(downSink)}
}

func TestAnAppGoesOnFromEachPinnedSavepoint(t *testing.T) {
	t.Parallel()
	pins, err := filepath.Glob(filepath.Join("testdata", "savepoint-*"))
	require.NoError(t, err)
	require.Len(t, pins, savepoint.Format)
	for _, pin := range pins {
		a := pinnedTally(t)
		a.restore(pin, "--partitions", "3")
		a.Produce(t, apptest.Records(a.in, "a=new", "d=new")...)
		a.instance().ToEnd()
		apptest.AwaitCounts(t, a.Cluster, a.out, map[string]int64{"a": 2, "d": 2})
		assert.Equal(t, []string{"a=", "a=new", "d=new", "d=old"}, a.sink.values())
	}
}

func TestTodaysSavepointHasThePinnedBytesAndFields(t *testing.T) {
	t.Parallel()
	a, pin, place := pinnedTally(t), filepath.Join("testdata", fmt.Sprint("savepoint-", savepoint.Format)), t.TempDir()
	a.Produce(t,
		&kgo.Record{Topic: a.in, Key: []byte("a"), Value: []byte{}, Timestamp: time.UnixMilli(300), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}, {Key: "null"}}},
		&kgo.Record{Topic: a.in, Key: []byte("d"), Value: []byte("old"), Timestamp: time.UnixMilli(1)})
	a.sink.down.Store(true)
	app := a.instance().Start()
	app.Await("both records", func() bool { return app.Totals().Processed == 2 })
	app.Stop()
	if a.save(place); *pinSavepoint {
		require.NoDirExists(t, pin)
		require.NoError(t, os.CopyFS(pin, os.DirFS(place)))
	}
	files, fields := contentsOf(t, place)
	pinnedFiles, pinnedFields := contentsOf(t, pin)
	assert.Equal(t, pinnedFiles, files)
	assert.Contains(t, files, "\xd8\x04\x02a\x01\x02\x02h\x02v\x05null\x00", "as docs/formats.md says")
	assert.Subset(t, fields, pinnedFields, "fields may only be added")

	index := filepath.Join(place, "savepoint.json")
	text, err := os.ReadFile(index)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(index, []byte(strings.Replace(string(text), fmt.Sprint(`"format":`, savepoint.Format), `"format":99`, 1)), 0o600))
	_, err = a.savepoint("restore", place)
	require.ErrorContains(t, err, "from a newer release")
}

// contentsOf returns a savepoint's files without their compression, and the paths of its index's fields.
func contentsOf(t *testing.T, dir string) (files, fields []string) {
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	paths := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		paths[path] = true
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(path, item)
			}
		case map[string]any:
			for name, item := range value {
				if name != "configs" { // Those are the broker's.
					walk(path+"/"+name, item)
				}
			}
		}
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
		if e.Name() == "savepoint.json" {
			var index any
			require.NoError(t, json.Unmarshal(data, &index))
			walk("", index)
			continue
		}
		data, err = decoder.DecodeAll(data, nil)
		require.NoError(t, err)
		files = append(files, string(data))
	}
	slices.Sort(files)
	return files, slices.Sorted(maps.Keys(paths))
}
