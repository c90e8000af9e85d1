package streams_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

// fillDisk makes the kernel refuse writes to the write-ahead log under dir for lack of space, by
// pointing its descriptor at /dev/full. The app must be idle, so that the log stays open meanwhile.
func fillDisk(t *testing.T, dir string) {
	t.Helper()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no usable /dev/full:", err)
	}
	defer func() { require.NoError(t, full.Close()) }()
	dir, err = filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	open, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, link := range open {
		if path, _ := os.Readlink(link); strings.HasPrefix(path, dir+"/") && strings.HasSuffix(path, ".log") {
			require.NoError(t, syscall.Dup3(int(full.Fd()), must(strconv.Atoi(filepath.Base(link))), syscall.O_CLOEXEC))
			return
		}
	}
	require.FailNow(t, "the app has no log open")
}

func TestAFullDiskStopsTheAppWithNothingLost(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		y, dir := newTally(t, c, 2), t.TempDir()
		topology, disk := y.topology(streams.WithoutCache()), config.Map{config.StateDir: dir}
		app := newInstance(t, c, topology, guarantee, disk).start().awaitRunning()
		y.send(500)
		app.await("the commit", func() bool { return app.Totals().Repartitioned == 500 })

		fillDisk(t, dir)
		y.send(500)
		err := app.wait()
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.ErrorContains(t, err, dir)
		require.ErrorContains(t, err, "free some space")
		assert.Equal(t, streams.Failed, app.Phase())

		y.send(500)
		app = newInstance(t, c, topology, guarantee, disk)
		app.toEnd()
		assert.NotContains(t, app.log.String(), "damaged", "what the disk held is still good")
		counts := topicCounts(t, c, y.out)
		if guarantee[config.ProcessingGuarantee] == config.ExactlyOnceV2 {
			assert.Equal(t, y.want, counts)
			assert.Len(t, c.ReadAll(t, y.out), y.sent)
		}
		for word, n := range y.want {
			assert.GreaterOrEqual(t, counts[word], n, word)
		}
	})
}
