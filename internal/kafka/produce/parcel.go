package produce

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
)

// What buffer.memory is charged beyond keys and values: about what the bookkeeping takes.
const (
	recordCost = 240
	headerCost = 40
	parcelCost = 400
)

// wireOverhead is about what a record's framing adds in a batch.
const wireOverhead = 8

// parcel is the copy of one Send's records. Parcels and their buffers are reused.
type parcel struct {
	p       *Producer
	session *session
	records []kgo.Record
	origins []record.Position
	headers []kgo.RecordHeader
	arena   []byte
	runs    []run
	topics  []*topic
	promise func(*kgo.Record, error) // settle, bound once
	class   int

	done       func(Result)
	cost       int64
	sent       time.Time // when Send was called
	entered    time.Time // when it stopped waiting
	seq        uint64
	prev, next *parcel // in the ledger

	// The client runs promises one at a time, so these need no lock.
	unsettled int
	err       error
}

// run is consecutive records for one partition.
type run struct {
	topic     *topic
	partition int32
	from, to  int
	bytes     int
}

// parcels are pooled by the magnitude of their cost, so that a small send never holds a large one's buffers.
var parcels [bits.UintSize + 1]sync.Pool

// newParcel returns an empty parcel with room for the given records, headers and bytes.
func newParcel(records, headers, bytes int) *parcel {
	cost := parcelCost + records*recordCost + headers*headerCost + bytes
	class := bits.Len(uint(cost))
	pc, _ := parcels[class].Get().(*parcel)
	if pc == nil {
		pc = &parcel{class: class, arena: []byte{}}
		pc.promise = pc.settle
	}
	pc.cost = int64(cost)
	pc.records = slices.Grow(pc.records, records)
	pc.origins = slices.Grow(pc.origins, records)
	pc.headers = slices.Grow(pc.headers, headers)
	pc.arena = slices.Grow(pc.arena, bytes)
	return pc
}

func (pc *parcel) recycle() {
	clear(pc.runs)
	clear(pc.topics)
	*pc = parcel{
		records: pc.records[:0], origins: pc.origins[:0], headers: pc.headers[:0], arena: pc.arena[:0],
		runs: pc.runs[:0], topics: pc.topics[:0], promise: pc.promise, class: pc.class,
	}
	parcels[pc.class].Put(pc)
}

// add copies a record in. A sticky run ends at batchSize, since a run goes to one partition.
func (pc *parcel) add(r *record.Outgoing, t *topic, partition int32, size, batchSize int) {
	i := len(pc.records)
	pc.records = pc.records[:i+1]
	pc.origins = append(pc.origins, r.Origin)

	// The client overwrites the fields that are not set here.
	out := &pc.records[i]
	out.Topic, out.Partition, out.Context = t.name, partition, context.Background()
	out.Key, out.Value, out.Headers = pc.keep(r.Key), pc.keep(r.Value), nil
	if len(r.Headers) > 0 {
		first := len(pc.headers)
		for _, h := range r.Headers {
			pc.headers = append(pc.headers, kgo.RecordHeader{Key: h.Key, Value: pc.keep(h.Value)})
		}
		out.Headers = pc.headers[first:]
	}
	if r.Time < 0 {
		out.Timestamp = pc.sent
	} else {
		out.Timestamp = time.UnixMilli(r.Time)
	}

	if n := len(pc.runs); n > 0 {
		last := &pc.runs[n-1]
		if last.topic == t && last.partition == partition && (partition != firstSticky || last.bytes < batchSize) {
			last.to++
			last.bytes += size + wireOverhead
			return
		}
	}
	pc.runs = append(pc.runs, run{topic: t, partition: partition, from: i, to: i + 1, bytes: size + wireOverhead})
}

// keep copies b into the arena. Null stays null and empty stays empty.
func (pc *parcel) keep(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := len(pc.arena)
	pc.arena = append(pc.arena, b...)
	return pc.arena[start:]
}

// settle is the promise of every record in the parcel.
func (pc *parcel) settle(r *kgo.Record, err error) {
	if err != nil {
		pc.fail(r, err)
	}
	if pc.unsettled--; pc.unsettled == 0 {
		pc.finish()
	}
}

func (pc *parcel) fail(r *kgo.Record, err error) {
	p := pc.p
	p.meters.Record(r.Topic, p.acks, meter.Sample{Errors: 1})
	if errors.Is(err, kerr.UnknownTopicID) {
		pc.session.outdated.Store(true)
	}
	if pc.err != nil {
		return
	}
	failure := &RecordError{
		TopicPartition: record.TopicPartition{Topic: r.Topic, Partition: max(r.Partition, record.AnyPartition)},
		Rejected:       rejected(err),
		Err:            pc.session.explain(err),
	}
	for i := range pc.records {
		if &pc.records[i] == r {
			failure.Origin = pc.origins[i]
			break
		}
	}
	pc.err = failure
	p.fail(failure)
}

// finish reports the parcel's result. It leaves the ledger last, so Flush waits for the callback.
func (pc *parcel) finish() {
	p, last := pc.p, &pc.records[len(pc.records)-1]
	result := Result{LastOffset: last.Offset, Partition: last.Partition, Time: last.Timestamp.UnixMilli(), Err: pc.err}
	if pc.err != nil || p.acks == 0 {
		result.LastOffset = -1 // with acks=0 the client makes offsets up
	}
	if pc.err == nil && p.meters != nil {
		sample := meter.Sample{Latency: max(time.Since(pc.sent), 1)}
		for _, t := range pc.topics {
			p.meters.Record(t.name, p.acks, sample)
		}
	}
	p.memory.Release(pc.cost)
	if pc.done != nil {
		pc.done(result)
	}
	p.mu.Lock()
	p.ledger.remove(pc)
	p.mu.Unlock()
	pc.recycle()
}
