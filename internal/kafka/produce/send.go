package produce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/record"
)

// maxTime is in April 2262. A later timestamp is most likely not in milliseconds, and readers that
// keep nanoseconds would wrap it.
const maxTime = math.MaxInt64 / int64(time.Millisecond)

// smallBatch is the size below which a Batch's records join their partition's others, so that many
// callers with little each still make few batches.
const smallBatch = 32 << 10

// placement is where a record goes.
type placement struct {
	topic     *topic
	partition int32
}

var placements = sync.Pool{New: func() any { return new([]placement) }}

// Result is the outcome of one Send.
type Result struct {
	// LastOffset is the offset of the last of the records, or -1 after a failure or with acks=0.
	LastOffset int64
	// Partition and Time are the last record's too.
	Partition int32
	Time      int64
	// Err is a *RecordError for the first record that failed. Others may have been written.
	Err error
}

// payloadSize is a record's size without its framing.
func payloadSize(r *record.Outgoing) int {
	return len(r.Key) + len(r.Value) + record.HeadersSize(r.Headers)
}

// Send copies recs and queues them, in order for each partition. It waits at most max.block.ms for
// metadata and room in the buffer; ctx bounds only that wait.
//
// If Send returns an error, it has queued none of recs and done never runs. Otherwise done, which
// may be nil, runs once all are settled. Callbacks share one goroutine and must not block. Either
// kind of failure is kept for Err, and keeps the open transaction from committing.
func (p *Producer) Send(ctx context.Context, recs []record.Outgoing, done func(Result)) error {
	if len(recs) == 0 {
		if done != nil {
			done(Result{LastOffset: -1, Partition: record.AnyPartition})
		}
		return nil
	}
	p.mu.Lock()
	err := p.accepting()
	p.mu.Unlock()
	if err != nil {
		return err
	}

	ps, scratch := newPendingSend(done), placements.Get().(*[]placement)
	places, err := p.prepare(ctx, ps, recs, (*scratch)[:0])
	defer func() {
		clear(places)
		*scratch = places
		placements.Put(scratch)
	}()
	if err == nil {
		if err = p.reserve(ctx, ps); err != nil {
			err = failed(&recs[0], err)
		}
	}
	if err != nil {
		ps.recycle()
		for i := range recs {
			p.Refuse(recs[i].Topic, err)
		}
		return err
	}
	return p.enqueue(ps, func() (last *queued) {
		now := ps.sent.UnixMilli()
		for i, to := range places {
			if ps.result.Time = recs[i].Time; ps.result.Time < 0 {
				ps.result.Time = now
			}
			last = ps.session.append(to.topic.queues[to.partition], ps, &recs[i], ps.result.Time)
		}
		return last
	})
}

// SendBatch is Send for a batch's records, and takes the batch over. It queues it as it is, unless it is
// small or something about it is for Send to decide. Then it makes several sends, of which the earlier
// stay queued if one fails, and done runs for each. A result's Time is not set.
func (p *Producer) SendBatch(ctx context.Context, b *Batch, done func(Result)) error {
	s := p.session.Load()
	t := s.known(b.to.Topic)
	if size := b.size() + lengthPrefix; t == nil || size < smallBatch || size > min(t.limit, p.maxRecord) || p.batchSize == 0 ||
		b.oddTime || b.to.Partition < 0 || b.to.Partition >= t.partitions.Load() || s.outdated.Load() {
		return b.Drain(func(recs []record.Outgoing) error { return p.Send(ctx, recs, done) })
	}
	defer b.Release()
	origin := b.nextOrigin(&decoder{rest: b.origins.bytes}, record.Position{})
	ps := newPendingSend(done)
	ps.session, ps.topics, ps.cost = s, append(ps.topics, t), int64(sendCost+cap(b.block.bytes))
	if err := p.reserve(ctx, ps); err != nil {
		ps.recycle()
		err = &RecordError{TopicPartition: b.to, Origin: origin, Err: err}
		p.meters.Record(t.name, p.acks, meter.Sample{Errors: int64(b.count)})
		p.fail(err)
		return err
	}
	return p.enqueue(ps, func() *queued {
		rs := b.records
		b.block = nil
		return s.push(t.queues[b.to.Partition], ps, rs, origin)
	})
}

// SendSync is Send without lingering, and waits for the result. If ctx ends during that wait, the
// records may still be written.
func (p *Producer) SendSync(ctx context.Context, recs []record.Outgoing) Result {
	defer p.suspendLinger()()
	settled := make(chan Result, 1)
	err := p.Send(ctx, recs, func(r Result) { settled <- r })
	if err == nil {
		ctx, cancel := p.withCallbackDeadline(ctx)
		defer cancel()
		select {
		case r := <-settled:
			return r
		case <-ctx.Done():
			err = fmt.Errorf("stopped waiting for a record that may still be written: %w", context.Cause(ctx))
		}
	}
	return Result{LastOffset: -1, Partition: record.AnyPartition, Err: err}
}

// accepting says why no record may be sent now. The caller holds p.mu.
func (p *Producer) accepting() error {
	switch {
	case p.closed:
		return ErrClosed
	case p.fatal != nil:
		return p.fatal
	case p.txnID != "" && !p.open:
		return errNoTransaction
	}
	return nil
}

// prepare checks the records, works out their cost, and appends where each goes to places.
func (p *Producer) prepare(ctx context.Context, ps *pendingSend, recs []record.Outgoing, places []placement) (_ []placement, err error) {
	if ps.session, err = p.usable(ctx, ps.sent); err != nil {
		return places, failed(&recs[0], err)
	}
	if ps.cost = sendCost; p.batchSize == 0 {
		ps.cost += int64(len(recs)-1) * sendCost
	}
	var t *topic
	for i := range recs {
		r := &recs[i]
		size := record.Size(r.Key, r.Value, r.Headers)
		if size > p.maxRecord || r.Time > maxTime || r.Partition < record.AnyPartition {
			return places, failed(r, p.invalid(r, size))
		}
		if t == nil || t.name != r.Topic || r.Partition >= t.partitions.Load() {
			if t, err = p.resolve(ctx, ps, r); err != nil {
				return places, failed(r, err)
			}
		}
		if size > t.limit {
			return places, failed(r, tooLarge(size, "the topic's max.message.bytes", t.limit))
		}
		partition := r.Partition
		if partition == record.AnyPartition {
			if partition, err = p.choose(t, r); err != nil {
				return places, failed(r, err)
			}
		}
		places = append(places, placement{t, partition})
		ps.cost += int64(size - headerSize - lengthPrefix)
	}
	return places, nil
}

func (p *Producer) invalid(r *record.Outgoing, size int) error {
	switch {
	case size > p.maxRequest:
		return tooLarge(size, "max.request.size", p.maxRequest)
	case size > p.maxRecord:
		return tooLarge(size, "buffer.memory", p.maxRecord)
	case r.Time > maxTime:
		return fmt.Errorf("timestamp %d is after the year 2262; it must be in milliseconds: %w", r.Time, kerr.InvalidTimestamp)
	}
	return fmt.Errorf("partition %d is negative", r.Partition)
}

func tooLarge(size int, setting string, limit int) error {
	return fmt.Errorf("a record of %d bytes, with its framing, exceeds %s=%d: %w", size, setting, limit, kerr.MessageTooLarge)
}

// resolve returns r's topic, once it is known to have r's partition, and adds it to the send's.
func (p *Producer) resolve(ctx context.Context, ps *pendingSend, r *record.Outgoing) (*topic, error) {
	var t *topic
	for _, seen := range ps.topics {
		if seen.name == r.Topic {
			t = seen
			break
		}
	}
	if t == nil {
		if r.Topic == "" {
			return nil, errors.New("the record has no topic")
		}
		if t = ps.session.known(r.Topic); t != nil {
			ps.topics = append(ps.topics, t)
		}
	}
	need := max(r.Partition, 0)
	if t != nil && t.partitions.Load() > need {
		return t, nil
	}
	ctx, cancel := p.bound(ctx, ps.sent.Add(p.maxBlock))
	defer cancel()
	loaded, err := ps.session.await(ctx, r.Topic, need)
	if err == nil && t == nil {
		ps.topics = append(ps.topics, loaded)
	}
	return loaded, err
}

// reserve takes the send's share of buffer.memory. One that is larger has the buffer to itself.
func (p *Producer) reserve(ctx context.Context, ps *pendingSend) error {
	if ps.cost = min(ps.cost, p.bufferMemory); p.memory.TryAcquire(ps.cost) {
		return nil
	}
	ctx, cancel := p.bound(ctx, ps.sent.Add(p.maxBlock))
	defer cancel()
	defer p.suspendLinger()()
	if p.memory.Acquire(ctx, ps.cost) != nil {
		return fmt.Errorf("wait for room in buffer.memory=%d, which is full of unacknowledged records: %w", p.bufferMemory, context.Cause(ctx))
	}
	return nil
}

// enqueue tracks the send, and has fill put its records in their queues. That returns the batch of the last.
func (p *Producer) enqueue(ps *pendingSend, fill func() *queued) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.accepting(); err != nil {
		p.memory.Release(ps.cost)
		ps.recycle()
		return err
	}
	p.produced = true
	p.track(ps)
	last := fill()
	last.parts[len(last.parts)-1].last, ps.result.Partition = true, last.queue.partition
	if s := ps.session; s.closing.Load() {
		s.advanceAll()
	}
	return nil
}
