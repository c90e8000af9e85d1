package fetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/serde"
)

var allCodecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

var compressors = func() (all []kgo.Compressor) {
	for _, codec := range allCodecs {
		c, _ := kgo.DefaultCompressor(codec)
		all = append(all, c)
	}
	return all
}()

// encode builds a batch with franz-go's encoders. codec is an index into allCodecs.
func encode(b kmsg.RecordBatch, codec int, records ...kmsg.Record) []byte {
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	if codec != 0 && len(records) > 0 {
		var used kgo.CompressionCodecType
		b.Records, used = compressors[codec].Compress(new(bytes.Buffer), b.Records)
		b.Attributes |= int16(used)
	}
	b.Magic, b.NumRecords, b.Length = 2, int32(len(records)), int32(headerSize-atEpoch+len(b.Records))
	return withChecksum(b.AppendTo(nil))
}

func withChecksum(b []byte) []byte {
	binary.BigEndian.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
	return b
}

// plain builds a batch of n records of 100 bytes.
func plain(first int64, n, codec int) []byte {
	records := make([]kmsg.Record, n)
	for i := range records {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Key: []byte("8 bytes."), Value: make([]byte, 92)}
	}
	return encode(kmsg.RecordBatch{FirstOffset: first, LastOffsetDelta: int32(n - 1), ProducerID: -1}, codec, records...)
}

func testSpool(t testing.TB, limit int64) *spool {
	s := newSpool(limit, slog.New(slog.DiscardHandler))
	s.dir = t.TempDir()
	t.Cleanup(s.close)
	return s
}

// parse reads data from memory, or with a window of under minWindow from the spool.
func parse(data []byte, offset int64, aborted []abortedTxn, from *spool, window int) (records []record.Record, next int64, err error) {
	s, err := scan(slices.Clone(data), offset, slices.Clone(aborted), from)
	if err != nil {
		return nil, offset, err
	}
	d := &chunk{reader: reader{rest: s.data, from: offset, spool: from, window: window, pauses: true}, oversize: window < minWindow}
	spoolOversize([]pendingDelivery{{Delivery: Delivery{Chunk: d}}})
	defer d.close()
	for {
		var r record.Record
		if ok, err := d.next(&r); ok {
			records = append(records, r)
		} else if !errors.Is(err, record.ErrPause) {
			return records, s.next, err
		}
	}
}

func fromKgo(records []*kgo.Record) (out []record.Record) {
	for _, r := range records {
		converted := record.Record{Key: r.Key, Value: r.Value, Time: r.Timestamp.UnixMilli(), Offset: r.Offset}
		for _, h := range r.Headers {
			converted.Headers = append(converted.Headers, serde.Header(h))
		}
		out = append(out, converted)
	}
	return out
}

// drawLog makes a compacted log with interleaved transactions, and the broker's list of the
// aborted ones that a fetch at the returned offset overlaps.
func drawLog(t *rapid.T) (data []byte, offset int64, aborted []abortedTxn) {
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 150))
	open := map[int64]int64{}
	next := rapid.Int64Range(0, 1<<40).Draw(t, "start")
	offset = next + rapid.Int64Range(0, 6).Draw(t, "skip")
	for range rapid.IntRange(1, 12).Draw(t, "batches") {
		b := kmsg.RecordBatch{FirstOffset: next, ProducerID: rapid.Int64Range(-1, 2).Draw(t, "producer"), FirstTimestamp: 1e12, MaxTimestamp: 2e12}
		first, inTxn := open[b.ProducerID]
		var records []kmsg.Record
		codec := 0
		if inTxn && rapid.Bool().Draw(t, "end") {
			b.Attributes = transactionalBit | controlBit
			kind := rapid.ByteRange(0, 1).Draw(t, "commit")
			records = append(records, kmsg.Record{Key: []byte{0, 0, 0, kind}, Value: make([]byte, 6)})
			if delete(open, b.ProducerID); kind == 0 && next >= offset {
				aborted = append(aborted, abortedTxn{ProducerID: b.ProducerID, FirstOffset: first})
			}
		} else {
			if b.ProducerID >= 0 {
				b.Attributes = transactionalBit
				if !inTxn {
					open[b.ProducerID] = next
				}
			}
			if rapid.Bool().Draw(t, "append time") {
				b.Attributes |= appendTimeBit
			}
			codec = rapid.IntRange(0, len(allCodecs)-1).Draw(t, "codec")
			b.LastOffsetDelta = rapid.Int32Range(0, 4).Draw(t, "last")
			for delta := range b.LastOffsetDelta + 1 {
				if rapid.IntRange(0, 2).Draw(t, "compacted") == 0 {
					continue
				}
				r := kmsg.Record{OffsetDelta: delta, TimestampDelta64: rapid.Int64Range(-1e11, 1e11).Draw(t, "time"), Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value")}
				for range rapid.IntRange(0, 2).Draw(t, "headers") {
					r.Headers = append(r.Headers, kmsg.Header{Key: rapid.SampledFrom([]string{"", "a", "bc"}).Draw(t, "name"), Value: nullable.Draw(t, "header")})
				}
				records = append(records, r)
			}
		}
		last := next + int64(b.LastOffsetDelta)
		if last >= offset { // a broker starts at the batch that holds the offset
			data = append(data, encode(b, codec, records...)...)
		}
		next = last + 1 + rapid.Int64Range(0, 2).Draw(t, "gap")
	}
	return data[:len(data)-rapid.IntRange(0, min(len(data), 80)).Draw(t, "cut")], offset, aborted
}

func TestParsingAgreesWithKgo(t *testing.T) {
	spool := testSpool(t, pageBytes)
	logs := rapid.Custom(func(t *rapid.T) *kmsg.FetchResponseTopicPartition {
		data, offset, aborted := drawLog(t)
		return &kmsg.FetchResponseTopicPartition{RecordBatches: data, LogStartOffset: offset, AbortedTransactions: aborted}
	})
	seen := 0
	for seed := range 400 {
		answer := logs.Example(seed)
		got, next, err := parse(answer.RecordBatches, answer.LogStartOffset, answer.AbortedTransactions, spool, []int{maxWindow, 1, 50}[seed%3])
		require.NoError(t, err, "seed %d", seed)
		want, wantNext := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: answer.LogStartOffset, IsolationLevel: kgo.ReadCommitted()}, answer, kgo.DefaultDecompressor(), nil)
		require.NoError(t, want.Err, "seed %d", seed)
		require.Equal(t, fromKgo(want.Records), got, "seed %d", seed)
		require.Equal(t, wantNext, next, "seed %d", seed)
		seen += len(got)
	}
	assert.Greater(t, seen, 500)
	assertEmpty(t, spool)
}

func TestDamageIsAnError(t *testing.T) {
	spool := testSpool(t, leastSpoolBytes)
	change := func(at int, to byte) []byte {
		b := plain(0, 2, 0)
		b[at] = to
		return b
	}
	for want, data := range map[string][]byte{
		"checksum":                 change(100, 1),
		"before Kafka 0.11":        change(atMagic, 1),
		"unknown message format":   change(atMagic, 3),
		"claims a size":            change(atLength, 0xff),
		"impossible header":        withChecksum(change(atLastDelta, 0xff)),
		"malformed record":         withChecksum(change(atCount+3, 3)),
		"more than its count":      withChecksum(change(atCount+3, 1)),
		"decompress the batch":     withChecksum(change(atAttributes+1, 1)),
		"unknown compression code": withChecksum(change(atAttributes+1, 7)),
	} {
		for _, window := range []int{maxWindow, 1} {
			_, _, err := parse(data, 0, nil, spool, window)
			require.ErrorIs(t, err, ErrCorrupt, want)
			require.ErrorContains(t, err, want)
		}
	}

	records, next, err := parse(append(plain(0, 2, 0), change(100, 1)...), 0, nil, spool, maxWindow)
	require.NoError(t, err, "the batches before a damaged one are read")
	assert.Len(t, records, 2)
	assert.EqualValues(t, 2, next)
}

func TestNoAllocationPerRecord(t *testing.T) {
	racetest.SkipAllocations(t)
	const batches, each = 10, 500
	spool := testSpool(t, leastSpoolBytes)
	for codec, limit := range map[int]float64{0: 0, 2: 3 * batches} {
		var data []byte
		for i := range batches {
			data = append(data, plain(int64(i*each), each, codec)...)
		}
		var r record.Record
		ch := &chunk{}
		allocs := testing.AllocsPerRun(5, func() {
			s, _ := scan(data, 0, nil, spool)
			ch.reader = reader{rest: s.data, spool: spool, window: maxWindow}
			for ok := true; ok; {
				ok, _ = ch.Next(&r)
			}
		})
		assert.EqualValues(t, batches*each-1, r.Offset)
		assert.LessOrEqual(t, allocs, limit, "codec %d", codec)
	}
}

func FuzzParse(f *testing.F) {
	for codec := range allCodecs {
		f.Add(append(plain(0, 3, codec), plain(5, 1, 0)...), int64(1), true)
	}
	f.Add(encode(kmsg.RecordBatch{}, 0, kmsg.Record{Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}}}), int64(0), true)
	f.Add(encode(kmsg.RecordBatch{Attributes: transactionalBit | controlBit}, 0, kmsg.Record{Key: make([]byte, 4)}), int64(0), false)
	spool := testSpool(f, leastSpoolBytes)
	f.Fuzz(func(t *testing.T, data []byte, offset int64, repair bool) {
		data = slices.Clone(data)
		// Without right checksums, hardly any input would reach the records.
		for rest := batch(data); repair && len(rest) >= headerSize && rest.size() >= headerSize && rest.size() <= int64(len(rest)); rest = rest[rest.size():] {
			withChecksum(rest[:rest.size()])
		}
		records, next, err := parse(data, offset, []abortedTxn{{ProducerID: 0}}, spool, []int{maxWindow, 7}[offset&1])
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
		}
		previous := offset - 1
		for i, r := range records {
			require.True(t, r.Offset >= offset && r.Offset < next, "offset %d is outside [%d, %d)", r.Offset, offset, next)
			require.True(t, i == 0 || r.Offset > previous, "offset %d follows %d", r.Offset, previous)
			previous = r.Offset
		}
	})
}

func BenchmarkParse(b *testing.B) {
	const n = 2000
	data := plain(0, n, 0)
	var r record.Record
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		s, _ := scan(data, 0, nil, nil)
		d := reader{rest: s.data}
		for ok := true; ok; {
			ok, _ = d.next(&r)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/record")
}

func TestASpanHasOneEpochAndShowsWhatWasRemoved(t *testing.T) {
	thinned := encode(kmsg.RecordBatch{FirstOffset: 2, LastOffsetDelta: 2}, 0, kmsg.Record{OffsetDelta: 2})
	elected := encode(kmsg.RecordBatch{FirstOffset: 2, PartitionLeaderEpoch: 1}, 0, kmsg.Record{})
	for name, c := range map[string]struct {
		second        []byte
		next, removed int64
	}{"whole": {plain(2, 1, 0), 3, -1}, "a batch is gone": {plain(4, 1, 0), 5, 2}, "records are gone": {thinned, 5, 2}, "a new leader": {elected, 2, -1}} {
		s, err := scan(slices.Concat(plain(0, 2, 0), c.second), 1, nil, nil)
		require.NoError(t, err)
		assert.Equal(t, []int64{c.next, c.removed, 0}, []int64{s.next, s.removed, int64(s.epoch)}, name)
	}
}
