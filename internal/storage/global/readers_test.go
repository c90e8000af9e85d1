package global

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/racetest"
)

func TestReadsBesideUpdatesNeverGoBack(t *testing.T) {
	const updates = 200
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "rising", 1)
	r := setup{addr: c.Addr(), topic: topic, dir: t.TempDir()}.load(t)
	background(t.Context(), t, r.Follow)
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	var highest atomic.Int64 // that any reader has seen
	for range 3 {
		readers.Go(func() {
			for !done.Load() {
				floor := highest.Load()
				value, _, _, err := r.Get("table", []byte("n"), nil)
				n, _ := strconv.ParseInt(string(value), 10, 64)
				if !assert.NoError(t, err) || !assert.GreaterOrEqual(t, n, floor) {
					return
				}
				highest.CompareAndSwap(floor, n)
				time.Sleep(time.Microsecond)
			}
		})
	}
	writer := c.Client(t)
	for n := 1; n <= updates; n++ {
		require.NoError(t, writer.ProduceSync(t.Context(), pair(topic, "n", strconv.Itoa(n))).FirstErr())
		time.Sleep(time.Millisecond)
	}
	r.await(t, "n", strconv.Itoa(updates))
}

// filled returns a loaded table of n keys, each with a value of 100 bytes.
func filled(t testing.TB, n int, dir string) (r *rig, keys [][]byte) {
	t.Helper()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "keys", 4)
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, "key-%d", i*7919%n), Value: make([]byte, 100)}
		keys = append(keys, records[i].Key)
	}
	c.Produce(t, records...)
	return setup{addr: c.Addr(), topic: topic, dir: dir}.load(t), keys
}

func TestGetDoesNotAllocate(t *testing.T) {
	racetest.SkipAllocations(t)
	for _, dir := range []string{"", t.TempDir()} {
		r, keys := filled(t, 100, dir)
		dst := make([]byte, 0, 100)
		assert.Zero(t, testing.AllocsPerRun(2000, func() { dst, _, _, _ = r.Get("table", keys[42], dst[:0]) }))
		assert.Len(t, dst, 100)
	}
}

func BenchmarkGet(b *testing.B) {
	for name, dir := range map[string]string{"memory": "", "disk": b.TempDir()} {
		r, keys := filled(b, 10_000, dir)
		b.Run(name, func(b *testing.B) {
			var dst []byte
			for i := 0; b.Loop(); i++ {
				dst, _, _, _ = r.Get("table", keys[i%len(keys)], dst[:0])
			}
		})
	}
}
