package fetch

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

func usage(s *spool) (memory, file int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used, s.end
}

func assertEmpty(t assert.TestingT, s *spool) {
	memory, file := usage(s)
	assert.Equal(t, [2]int64{}, [2]int64{memory, file}, "pages leaked")
}

// framedSnappy compresses as Java does.
func framedSnappy(data []byte) []byte {
	out := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for piece := range slices.Chunk(data, 32<<10) {
		block := s2.EncodeSnappy(nil, piece)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

// streamedZstd does so too: its frame does not give its size.
func streamedZstd(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func compressed(codec int, data []byte) []byte {
	out, _ := compressors[codec].Compress(new(bytes.Buffer), data)
	return out
}

func TestEveryCodecInflatesWithinTheSpoolsMemory(t *testing.T) {
	t.Parallel()
	const limit = 4 * pageBytes
	s, phrase := testSpool(t, limit), make([]byte, 1001)
	_, _ = rand.NewChaCha8([32]byte{}).Read(phrase)
	for _, size := range []int{minWindow + 1, scratchBytes, scratchBytes + 1, 2*scratchBytes + 77} {
		want := bytes.Repeat(phrase, size/len(phrase)+1)[:size]
		for i, src := range [][]byte{compressed(1, want), compressed(2, want), compressed(3, want), compressed(4, want), framedSnappy(want), streamedZstd(t, want)} {
			codec := []uint16{codecGzip, codecSnappy, codecLz4, codecZstd, codecSnappy, codecZstd}[i]
			_, e, err := s.inflate(codec, src, minWindow)
			require.NoError(t, err, "%d bytes, form %d", size, i)
			memory, _ := usage(s)
			assert.LessOrEqual(t, memory, int64(limit))
			got, err := section{extent: e, unread: e.size}.after(nil)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(want, got), "%d bytes, form %d", size, i)
			e.free()
			_, _, err = s.inflate(codec, src[:len(src)-12], minWindow)
			require.Error(t, err, "%d bytes, form %d, cut short", size, i)
			assertEmpty(t, s)
		}
	}
}

func TestABatchPastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	s, zeros := testSpool(t, pageBytes), make([]byte, scratchBytes)
	gzipped := compressed(codecGzip, zeros)
	binary.LittleEndian.PutUint32(gzipped[len(gzipped)-4:], maxBatchBytes+1)
	framed := framedSnappy(zeros)
	for codec, src := range map[uint16][]byte{
		// Only their framing says that these two are large, so inflating them would give another error.
		codecGzip:   gzipped,
		codecZstd:   binary.LittleEndian.AppendUint32([]byte{0x28, 0xb5, 0x2f, 0xfd, 0xa0}, maxBatchBytes+1),
		codecSnappy: append(framed, bytes.Repeat(framed[16:], maxBatchBytes/scratchBytes)...),
		// This one does not say.
		codecLz4: bytes.Repeat(compressed(codecLz4, zeros), maxBatchBytes/scratchBytes+1),
	} {
		_, _, err := s.inflate(codec, src, minWindow)
		require.ErrorIs(t, err, errTooLarge, "codec %d", codec)
		assertEmpty(t, s)
	}
	_, _, err := parse(encode(kmsg.RecordBatch{}, 0, kmsg.Record{Headers: make([]kmsg.Header, maxHeaders+1)}), 0, nil, s, maxWindow)
	require.ErrorContains(t, err, "has 1048577 headers, over the limit of 1048576")
}

func TestWithNoFolderBatchesStayInMemory(t *testing.T) {
	var log strings.Builder
	s := newSpool(pageBytes, slog.New(slog.NewTextHandler(&log, nil)))
	s.dir = filepath.Join(t.TempDir(), "missing")
	records, _, err := parse(plain(0, 1000, codecZstd), 0, nil, s, minWindow)
	require.NoError(t, err)
	requireRun(t, records, 1000)
	assert.Equal(t, 1, strings.Count(log.String(), "cannot be written to a temporary file"))
	assertEmpty(t, s)
}

func TestADroppedChunksPagesAreFreed(t *testing.T) {
	s := testSpool(t, pageBytes)
	_, _, err := s.inflate(codecZstd, compressed(codecZstd, make([]byte, 3*pageBytes)), minWindow)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		runtime.GC()
		assertEmpty(t, s)
	}, testTimeout, 10*time.Millisecond)
}

// No reader here goes on until all have a chunk, as when tasks wait for each other.
func TestPartitionsWithLargeBatchesNeverWaitForEachOthersMemory(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		const partitions, rounds, size, limit = 12, 2, 100_000, 256 << 10
		topic := c.CreateTopic(t, "large", partitions)
		for round := range byte(rounds) {
			var records []*kgo.Record
			for p := range int32(partitions) {
				records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: bytes.Repeat([]byte{round}, size)})
			}
			c.With(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceAt(t, records...)
		}
		consumer := newConsumer(t, c.Addr(), limit, nil)
		consumer.spool.limit = limit
		consumer.SpoolIn(t.TempDir())
		chunks := make(chan record.Chunk, partitions*rounds)
		// The shares are small from the start, since no leader is known while they are added.
		consumer.mu.Lock()
		for p := range int32(partitions) {
			tp := record.TopicPartition{Topic: topic, Partition: p}
			consumer.parts[tp] = &partition{Subscription: Subscription{TopicPartition: tp}, stopped: true}
		}
		consumer.mu.Unlock()
		for p := range int32(partitions) {
			consumer.Add(Subscription{TopicPartition: record.TopicPartition{Topic: topic, Partition: p}, Deliver: func(d Delivery) {
				if d.Chunk != nil {
					chunks <- d.Chunk
				}
			}})
		}
		for round := range byte(rounds) {
			require.Eventually(t, func() bool { return len(chunks) == partitions }, testTimeout, time.Millisecond)
			memory, file := usage(consumer.spool)
			assert.LessOrEqual(t, memory, int64(limit))
			assert.GreaterOrEqual(t, memory+file, int64(partitions*size))
			for range partitions {
				var r record.Record
				ch := <-chunks
				_, err := ch.Next(&r)
				require.NoError(t, err)
				ch.Release()
				assert.True(t, bytes.Equal(bytes.Repeat([]byte{round}, size), r.Value))
			}
		}
		assertEmpty(t, consumer.spool)
	})
}

func TestPartitionsWithLargeBatchesTakeTurns(t *testing.T) {
	c := &Consumer{settings: settings{maxBytes: 1 << 20, partitionBytes: 1 << 20}, spool: testSpool(t, 2<<20+2*chunkOverhead), parts: map[record.TopicPartition]*partition{}}
	var parts []*partition
	for i := range int32(5) {
		parts = append(parts, &partition{behind: true, batchBytes: 1 << 20})
		c.parts[record.TopicPartition{Partition: i}] = parts[i]
	}
	parts[4].batchBytes = 1000
	fetches := func(i int, moved time.Duration) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.turns.moved = time.Now().Add(moved)
		_, ok := c.reserve(parts[i])
		return ok
	}
	require.True(t, fetches(0, time.Hour) && fetches(1, time.Hour))
	assert.False(t, fetches(2, time.Hour))
	assert.True(t, fetches(4, time.Hour), "small batches need no turn")
	c.mu.Lock()
	c.charge(parts[0], -parts[0].reserved)
	c.mu.Unlock()
	assert.True(t, fetches(2, time.Hour), "a turn has ended")
	assert.False(t, fetches(3, time.Hour))
	assert.True(t, fetches(3, -turnPatience), "the others have stopped")
}
