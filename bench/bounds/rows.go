package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type (
	topic   = serde.Topic[int64, string]
	results = streams.Stream[int64, int64]
)

// row is an app and its input.
type row struct {
	name    string
	inputs  []input
	build   func(*streams.Builder, []topic) results
	options []streams.Option
	// The output must have each key below results once, with that value.
	results int
	value   int64
	// refusal, if set, is part of the error that the app must stop with.
	refusal string
	// restored, if set, is how many records a second run must restore to an empty disk.
	restored int64
}

const (
	million = 1_000_000
	// batchKeys is how many keys the records of one batch have among them.
	batchKeys = 10
)

var (
	zstd        = kgo.ZstdCompression()
	everyCodec  = []kgo.CompressionCodec{zstd, kgo.GzipCompression(), kgo.Lz4Compression(), kgo.SnappyCompression()}
	manyHeaders = slices.Repeat([]kgo.RecordHeader{{Key: "h", Value: []byte("v")}}, 1000)
)

var rows = []row{
	{name: "zstd", inputs: []input{batched(200, 1000, 10_000, zstd)}, build: sizes(1000), results: 200_000, value: 10_000},
	{name: "codecs", inputs: []input{batched(80, 1000, 10_000, everyCodec...)}, build: sizes(1000), results: 80_000, value: 10_000},
	{name: "records", inputs: []input{batched(200, 10, million, zstd)}, build: sizes(10), results: 2000, value: million},
	{name: "batches", inputs: []input{batched(400, 1000, 1000, kgo.NoCompression())}, build: sizes(1000), results: 400_000, value: 1000},
	{
		name: "aligned", inputs: []input{batched(100, 1000, 10_000, zstd)}, build: sizes(1000), results: 100_000, value: 10_000,
		options: []streams.Option{streams.AlignSources(200 * time.Second)},
	},
	{name: "restore", inputs: []input{batched(80, 1000, 10_000, everyCodec...)}, build: table, restored: 80_000},
	{name: "global", inputs: []input{keyed(1, batchKeys, nil), batched(80, 1000, 10_000, everyCodec...)}, build: lookUp, results: batchKeys, value: 10_000},
	{name: "oversize", inputs: []input{batched(4, 200, million, zstd, kgo.GzipCompression())}, build: sizes(200), refusal: "more than the limit of 128 MiB"},
	{name: "unmatched", inputs: []input{keyed(1, 2*million+1, lastIsLate(2*million)), keyed(1, 0, nil)}, build: unmatched, results: 2 * million, value: 1},
	{name: "suppressed", inputs: []input{keyed(1, million+1, lastIsLate(million))}, build: suppressed, results: million, value: 1},
	{name: "partitions", inputs: []input{keyed(200, million, nil)}, build: count, results: million, value: 1},
	{name: "headers", inputs: []input{keyed(1, 20_000, func(_ int, r *kgo.Record) { r.Headers = manyHeaders })}, build: count, results: 20_000, value: 1},
	{name: "writes", inputs: []input{keyed(1, 1, nil)}, build: manyWrites, refusal: "one record or timer wrote more than"},
	{name: "fan-out", inputs: []input{keyed(1, million, numberInValue), keyed(1, 1, atHalfPast)}, build: pairs, results: million, value: 1},
}

func lastIsLate(last int) func(int, *kgo.Record) {
	return func(i int, r *kgo.Record) {
		if i == last {
			r.Timestamp = start.Add(2 * time.Hour)
		}
	}
}

func numberInValue(i int, r *kgo.Record) {
	r.Key, r.Value = number(0), strconv.AppendInt(nil, int64(i), 10)
}

func atHalfPast(_ int, r *kgo.Record) { r.Timestamp = start.Add(30 * time.Minute) }

// sizes numbers the records of partitions that have n each, and gives their sizes.
func sizes(n int64) func(*streams.Builder, []topic) results {
	return func(b *streams.Builder, in []topic) results {
		return streams.Map(streams.Annotate(streams.From(b, in[0])), func(_ int64, v streams.Annotated[string]) (int64, int64, error) {
			return int64(v.Partition)*n + v.Offset, int64(len(v.Value)), nil
		})
	}
}

// table keeps its input, and gives a result only for a value of the wrong size.
func table(b *streams.Builder, in []topic) results {
	rows := streams.FromTable(b, in[0], streams.StoreName("rows"), streams.SourceAsChangelog())
	return streams.MapValues(rows.ToStream(), func(_ int64, v string) (int64, error) { return int64(len(v)), nil }).
		Filter(func(_, size int64) bool { return size != 10_000 })
}

func lookUp(b *streams.Builder, in []topic) results {
	return streams.JoinGlobal(streams.From(b, in[0]), streams.FromGlobal(b, in[1]),
		func(k int64, _ string) (int64, bool) { return k, true },
		func(_ int64, _, row string) (int64, error) { return int64(len(row)), nil })
}

var anHour = streams.JoinWindow{Before: time.Hour, After: time.Hour}

func unmatched(b *streams.Builder, in []topic) results {
	return streams.LeftJoinStreams(streams.From(b, in[0]), streams.From(b, in[1]), "join", anHour,
		func(int64, string, serde.Optional[string]) (int64, error) { return 1, nil })
}

func pairs(b *streams.Builder, in []topic) results {
	joined := streams.JoinStreams(streams.From(b, in[0]), streams.From(b, in[1]), "join", anHour,
		func(_ int64, left, _ string) (int64, error) { return strconv.ParseInt(left, 10, 64) })
	return streams.Map(joined, func(_, partner int64) (int64, int64, error) { return partner, 1, nil })
}

func suppressed(b *streams.Builder, in []topic) results {
	closed := streams.WindowBy(streams.From(b, in[0]).GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("counts").SuppressUntilClosed("closed")
	return streams.SelectKey(closed.ToStream(), func(w streams.Windowed[int64], _ int64) int64 { return w.Key })
}

func count(b *streams.Builder, in []topic) results {
	return streams.From(b, in[0]).GroupByKey().Count("counts").ToStream()
}

// manyWrites has each record forward 5 million keys to a store.
func manyWrites(b *streams.Builder, in []topic) results {
	return streams.Process(streams.From(b, in[0]), "spread", func(_ *streams.Task, forward func(streams.Record[int64, string])) (streams.Processor[int64, string], error) {
		return func(r streams.Record[int64, string]) error {
			for r.Key = 0; r.Key < 5*million; r.Key++ {
				forward(r)
			}
			return nil
		}, nil
	}, streams.KeyUnchanged()).GroupByKey().Count("counts").ToStream()
}
