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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// What buffer.memory is charged beyond keys and values: about what the bookkeeping takes.
const (
	recordCost = 240
	headerCost = 40
	sendCost   = 400
)

// wireOverhead is about what a record's framing adds in a batch.
const wireOverhead = 8

// pendingSend is the copy of one Send's records. It is reused, with its buffers.
type pendingSend struct {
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
	prev, next *pendingSend // in Producer.unsettled

	// The client runs promises one at a time, so these need no lock.
	remaining int
	err       error
}

// run is consecutive records for one partition.
type run struct {
	topic     *topic
	partition int32
	from, to  int
	bytes     int
}

// sendPools keep pendingSends by the magnitude of their cost, so that a small send never holds a large one's buffers.
var sendPools [bits.UintSize + 1]sync.Pool

// newPendingSend returns an empty one with room for the given records, headers and bytes.
func newPendingSend(records, headers, bytes int) *pendingSend {
	cost := sendCost + records*recordCost + headers*headerCost + bytes
	class := bits.Len(uint(cost))
	ps, _ := sendPools[class].Get().(*pendingSend)
	if ps == nil {
		ps = &pendingSend{class: class, arena: []byte{}}
		ps.promise = ps.settle
	}
	ps.cost = int64(cost)
	ps.records = slices.Grow(ps.records, records)
	ps.origins = slices.Grow(ps.origins, records)
	ps.headers = slices.Grow(ps.headers, headers)
	ps.arena = slices.Grow(ps.arena, bytes)
	return ps
}

func (ps *pendingSend) recycle() {
	clear(ps.runs)
	clear(ps.topics)
	*ps = pendingSend{
		records: ps.records[:0], origins: ps.origins[:0], headers: ps.headers[:0], arena: ps.arena[:0],
		runs: ps.runs[:0], topics: ps.topics[:0], promise: ps.promise, class: ps.class,
	}
	sendPools[ps.class].Put(ps)
}

// add copies a record in. A sticky run ends at batchSize, since a run goes to one partition.
func (ps *pendingSend) add(r *record.Outgoing, t *topic, partition int32, size, batchSize int) {
	i := len(ps.records)
	ps.records = ps.records[:i+1]
	ps.origins = append(ps.origins, r.Origin)

	// The client overwrites the fields that are not set here.
	out := &ps.records[i]
	out.Topic, out.Partition, out.Context = t.name, partition, context.Background()
	out.Key, out.Value, out.Headers = ps.keep(r.Key), ps.keep(r.Value), nil
	if len(r.Headers) > 0 {
		first := len(ps.headers)
		for _, h := range r.Headers {
			ps.headers = append(ps.headers, kgo.RecordHeader{Key: h.Key, Value: ps.keep(h.Value)})
		}
		out.Headers = ps.headers[first:]
	}
	if r.Time < 0 {
		out.Timestamp = ps.sent
	} else {
		out.Timestamp = time.UnixMilli(r.Time)
	}

	if n := len(ps.runs); n > 0 {
		last := &ps.runs[n-1]
		if last.topic == t && last.partition == partition && (partition != firstSticky || last.bytes < batchSize) {
			last.to++
			last.bytes += size + wireOverhead
			return
		}
	}
	ps.runs = append(ps.runs, run{topic: t, partition: partition, from: i, to: i + 1, bytes: size + wireOverhead})
}

// keep copies b into the arena. Null stays null and empty stays empty.
func (ps *pendingSend) keep(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := len(ps.arena)
	ps.arena = append(ps.arena, b...)
	return ps.arena[start:]
}

// settle is the promise of every record in the send.
func (ps *pendingSend) settle(r *kgo.Record, err error) {
	if err != nil {
		ps.fail(r, err)
	}
	if ps.remaining--; ps.remaining == 0 {
		ps.finish()
	}
}

func (ps *pendingSend) fail(r *kgo.Record, err error) {
	p := ps.p
	p.meters.Record(r.Topic, p.acks, meter.Sample{Errors: 1})
	err = codes.From(kmsg.Produce, err)
	if errors.Is(err, kerr.UnknownTopicID) || lostSequence(err) {
		ps.session.outdated.Store(true)
	}
	if ps.err != nil {
		return
	}
	failure := &RecordError{
		TopicPartition: record.TopicPartition{Topic: r.Topic, Partition: max(r.Partition, record.AnyPartition)},
		Rejected:       rejected(err),
		Err:            ps.session.explain(err),
	}
	for i := range ps.records {
		if &ps.records[i] == r {
			failure.Origin = ps.origins[i]
			break
		}
	}
	ps.err = failure
	p.fail(failure)
}

// finish reports the send's result. It leaves Producer.unsettled last, so Flush waits for the callback.
func (ps *pendingSend) finish() {
	p, last := ps.p, &ps.records[len(ps.records)-1]
	result := Result{LastOffset: last.Offset, Partition: last.Partition, Time: last.Timestamp.UnixMilli(), Err: ps.err}
	if ps.err != nil || p.acks == 0 {
		result.LastOffset = -1 // with acks=0 the client makes offsets up
	}
	if ps.err == nil && p.meters != nil {
		sample := meter.Sample{Latency: max(time.Since(ps.sent), 1)}
		for _, t := range ps.topics {
			p.meters.Record(t.name, p.acks, sample)
		}
	}
	p.memory.Release(ps.cost)
	if ps.done != nil {
		ps.done(result)
	}
	p.mu.Lock()
	p.unsettled.remove(ps)
	p.mu.Unlock()
	ps.recycle()
}
