package produce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
)

// maxTime is in April 2262. The client keeps timestamps as nanoseconds, so later ones would wrap.
const maxTime = math.MaxInt64 / int64(time.Millisecond)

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

	var headers, bytes int
	for i := range recs {
		headers += len(recs[i].Headers)
		bytes += payloadSize(&recs[i])
	}
	ps := newPendingSend(len(recs), headers, bytes)
	ps.p, ps.done, ps.sent, ps.remaining = p, done, time.Now(), len(recs)
	ps.cost = min(ps.cost, p.bufferMemory) // a send larger than the buffer has it to itself

	if err = p.prepare(ctx, ps, recs); err == nil {
		err = p.reserve(ctx, ps, &recs[0])
	}
	if err != nil {
		ps.recycle()
		for i := range recs {
			p.Refuse(recs[i].Topic, err)
		}
		return err
	}
	return p.dispatch(ps)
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

// prepare checks, places and copies the records.
func (p *Producer) prepare(ctx context.Context, ps *pendingSend, recs []record.Outgoing) error {
	var err error
	if ps.session, err = p.usable(ctx, ps.sent); err != nil {
		return failed(&recs[0], err)
	}
	var t *topic
	for i := range recs {
		r := &recs[i]
		size := record.Size(r.Key, r.Value, r.Headers)
		if size > p.maxRecord || r.Time > maxTime || r.Partition < record.AnyPartition {
			return failed(r, p.invalid(r, size))
		}
		if t == nil || t.name != r.Topic || r.Partition >= t.partitions.Load() {
			if t, err = p.resolve(ctx, ps, r); err != nil {
				return failed(r, err)
			}
		}
		if size > t.limit {
			return failed(r, tooLarge(size, "the topic's max.message.bytes", t.limit))
		}
		partition := r.Partition
		if partition == record.AnyPartition {
			if partition, err = p.choose(t, r); err != nil {
				return failed(r, err)
			}
		}
		ps.add(r, t, partition, payloadSize(r), p.batchSize)
	}
	return nil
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

// reserve takes the send's share of buffer.memory.
func (p *Producer) reserve(ctx context.Context, ps *pendingSend, first *record.Outgoing) error {
	if p.memory.TryAcquire(ps.cost) {
		return nil
	}
	ctx, cancel := p.bound(ctx, ps.sent.Add(p.maxBlock))
	defer cancel()
	defer p.suspendLinger()()
	if p.memory.Acquire(ctx, ps.cost) != nil {
		return failed(first, fmt.Errorf("wait for room in buffer.memory=%d, which is full of unacknowledged records: %w",
			p.bufferMemory, context.Cause(ctx)))
	}
	return nil
}

// dispatch tracks the send and hands its records to the client.
func (p *Producer) dispatch(ps *pendingSend) error {
	p.mu.Lock()
	if err := p.accepting(); err != nil {
		p.mu.Unlock()
		p.memory.Release(ps.cost)
		ps.recycle()
		return err
	}
	p.produced = true
	full := p.fill(ps)
	p.track(ps)
	p.mu.Unlock()

	// Once its last record is handed over, the send may be settled and reused at any moment.
	s, records, promise := ps.session, ps.records, ps.promise
	if p.batchSize == 0 {
		s.unbatched.add(ps)
		return nil
	}
	for _, run := range ps.runs {
		if run.topic.splitter != nil {
			run.topic.splitter.add(ps, records[run.from:run.to])
			continue
		}
		for i := run.from; i < run.to; i++ {
			s.client.Produce(context.Background(), &records[i], promise)
		}
	}
	if full || p.lingerSuspended.Load() > 0 {
		s.flushAsync()
	}
	return nil
}
