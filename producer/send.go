package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/serde"
)

// Record is a record as bytes. A nil key or value is null, which differs from empty.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []serde.Header
	// Time is kept to the millisecond, and must lie in the years 1970 to 2262. Zero means now.
	Time time.Time
	// Partition, if present, overrides the partitioner.
	Partition serde.Optional[int32]
}

// Receipt says where a record was written.
type Receipt struct {
	Topic     string
	Partition int32
	// Offset is -1 with acks=0, and after a failure.
	Offset int64
	// Time is the timestamp that was sent. A topic with LogAppendTime replaces it.
	Time time.Time
}

// Send copies a record into the buffer and returns. It waits at most max.block.ms for the topic's
// metadata and for room; ctx bounds only that wait. Records for one partition are sent in order.
//
// If Send returns an error, the record was not sent and done is never called. Otherwise done, which
// may be nil, is called once with the outcome, within delivery.timeout.ms. All callbacks share one
// goroutine: they must be quick, and must not call SendSync, Flush, Close, Commit or Abort.
func (p *Producer) Send(ctx context.Context, r Record, done func(Receipt, error)) error {
	out, err := p.outgoing(&r)
	if err != nil {
		return err
	}
	settled := p.note
	if done != nil {
		topic := r.Topic
		settled = func(result produce.Result) {
			p.noteFailure(result)
			done(receipt(topic, result), result.Err)
		}
	}
	return p.inner.Send(ctx, out[:], settled)
}

// SendSync sends a record without lingering, and waits for the outcome. If ctx ends first, the
// record may still be written.
func (p *Producer) SendSync(ctx context.Context, r Record) (Receipt, error) {
	out, err := p.outgoing(&r)
	if err != nil {
		return unsent(r.Topic), err
	}
	result := p.inner.SendSync(ctx, out[:])
	return receipt(r.Topic, result), result.Err
}

func (p *Producer) outgoing(r *Record) (out [1]record.Outgoing, err error) {
	out[0] = record.Outgoing{
		TopicPartition: record.TopicPartition{Topic: r.Topic, Partition: r.Partition.Or(record.AnyPartition)},
		Key:            r.Key, Value: r.Value, Headers: r.Headers, Time: -1,
	}
	if !r.Time.IsZero() {
		out[0].Time = r.Time.UnixMilli()
	}
	switch {
	case p.closed.Load():
		err = ErrClosed
	case r.Partition.Or(0) < 0:
		err = p.refuse(r.Topic, fmt.Errorf("%w: partition %d is negative", ErrRejected, r.Partition.Value))
	case !r.Time.IsZero() && out[0].Time < 0:
		err = p.refuse(r.Topic, fmt.Errorf("%w: its time, %s, is before 1970", ErrRejected, r.Time.Format(time.RFC3339)))
	}
	return out, err
}

// refuse fails a record that never reached the inner producer, and with it the open transaction.
func (p *Producer) refuse(topic string, cause error) error {
	err := fmt.Errorf("produce to %s: %w", topic, cause)
	p.inner.Refuse(topic, err)
	return err
}

func receipt(topic string, r produce.Result) Receipt {
	if r.Err != nil {
		return unsent(topic)
	}
	return Receipt{Topic: topic, Partition: r.Partition, Offset: r.LastOffset, Time: time.UnixMilli(r.Time)}
}

func unsent(topic string) Receipt { return Receipt{Topic: topic, Partition: -1, Offset: -1} }
