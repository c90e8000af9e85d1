//go:build unix

package replay

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRestore rebuilds b.N counts over b.N random keys in four partitions; try
// -benchtime 10000000x. Its CPU figure covers fetching and compaction, and also the embedded broker
// unless FRESHET_TEST_BROKER names another.
func BenchmarkRestore(b *testing.B) {
	const partitions = 4
	var c *kafkatest.Cluster
	if addr := os.Getenv("FRESHET_TEST_BROKER"); addr != "" {
		c = kafkatest.At(b, addr)
	} else {
		c = kafkatest.Embedded(b)
	}
	f := newFixture(b, c, c.Addr(), partitions, Options{})
	b.Cleanup(func() { _, _ = f.admin.DeleteTopics(context.Background(), f.topic) })
	client := c.Client(b, kgo.ProducerLinger(100*time.Millisecond), kgo.ProducerBatchMaxBytes(256<<10), kgo.MaxBufferedRecords(100_000))
	random := rand.New(rand.NewPCG(1, 2))
	for i := range b.N {
		key := strconv.AppendInt([]byte("key-"), random.Int64N(int64(b.N)), 10)
		client.Produce(b.Context(), &kgo.Record{Topic: f.topic, Key: key, Value: binary.BigEndian.AppendUint64(nil, uint64(i))}, nil)
	}
	require.NoError(b, client.Flush(b.Context()))
	var jobs []Job
	for partition := range int32(partitions) {
		jobs = append(jobs, f.job(partition))
	}

	b.ResetTimer()
	before := cpuTime(b)
	var replays []*Replay
	for _, job := range jobs {
		replays = append(replays, f.start(job))
	}
	var records int64
	for i, replay := range replays {
		require.NoError(b, replay.CatchUp(b.Context(), jobs[i].End, testTimeout))
		require.NoError(b, replay.Stop())
		records += replay.Progress().Records
	}
	require.NoError(b, f.db.Close()) // waits for running compactions
	b.StopTimer()
	require.Equal(b, int64(b.N), records)
	b.ReportMetric(float64(b.N)/(cpuTime(b)-before).Seconds(), "records/cpu-s")
}
