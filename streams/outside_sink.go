package streams

import (
	"context"
	"errors"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Sink is a system outside Kafka that can store records together with a checkpoint, in one transaction.
// That is all that [ToSink] needs for exactly-once. Package streams/postgres has one.
//
// Tasks call it concurrently, each with its own checkpoint. A call must return when its context ends,
// which is after 30 seconds at most. What follows an error depends on what it matches:
//
//   - serde.ErrOutage: the call is repeated, with fewer records, for as long as it takes.
//   - [ErrRefused]: smaller batches find the record, which goes to errors.produce.policy.
//   - Neither: the app stops, unless the checkpoint turns out to have changed.
//
// If it also has a method Validate() error, Build reports what that returns.
type Sink[K, V any] interface {
	// Checkpoint returns the text that Write last stored under id, or "" if there is none.
	Checkpoint(ctx context.Context, id string) (string, error)
	// Write stores the records, in order, and changes the checkpoint. It does all of that durably, or
	// none of it. If the checkpoint is not b.From, it must do none, and return an error.
	Write(ctx context.Context, b Batch[K, V]) error
}

// Batch is one transaction of a [Sink].
type Batch[K, V any] struct {
	// Records are valid only during the call, and must not be changed. A task's first batch has none.
	Records []Record[K, V]
	// ID names the checkpoint, which is to change from From to To.
	ID, From, To string
}

// ErrRefused marks an error of a [Sink] that a record of the batch has caused.
var ErrRefused = errors.New("the record was refused")

// ToSink writes each record of a stream to a sink, exactly once, and each key's in order. For a table,
// pass its ToStream. It takes [Partitions], [KeySerde] and [ValueSerde].
//
// Records go through the topic <application.id>-<name>-repartition, so the sink gets only what Kafka
// has committed. During an outage they wait there, and the rest of the app goes on.
func ToSink[K, V any](s Stream[K, V], name string, sink Sink[K, V], opts ...Option) {
	s.plain.toSink(name, sink, opts, func() operator.SinkRecords { return &sinkRecords[K, V]{sink: sink} })
}

type checkpoints interface {
	Checkpoint(ctx context.Context, id string) (string, error)
}

func (s *stream) toSink(name string, sink checkpoints, opts []Option, newRecords func() operator.SinkRecords) {
	c := s.call("ToSink", opts, true)
	if sink == nil {
		c.fail("the sink is nil")
	} else if v, ok := sink.(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			c.fail("%w", err)
		}
	}
	to := operator.Destination{Key: keySerde(c, s.key), Value: valueSerde(c, s.value)}
	rows := through(c, name, repartitionTopic(c, name), s.types.Records, to, s.at)
	c.b.placement.inputs[rows.node].role = graph.SinkLog
	add(c, name, s.types.Records, func(op *task.Op, _ graph.Outputs) operator.RefSink {
		return operator.OutsideSink(op, operator.Outside{Checkpoint: sink.Checkpoint, NewRecords: newRecords, Refused: ErrRefused})
	}, rows)
}

type sinkRecords[K, V any] struct {
	sink    Sink[K, V]
	records []Record[K, V]
}

func (s *sinkRecords[K, V]) Add(t *task.Task, k, v ref, m task.Meta) {
	s.records = append(s.records, Record[K, V]{*k.(*K), *v.(*V), time.UnixMilli(m.Time), t.Headers, m.NullKey, m.NullValue})
}

func (s *sinkRecords[K, V]) Write(ctx context.Context, first, end int, id, from, to string) error {
	return s.sink.Write(ctx, Batch[K, V]{s.records[first:end:end], id, from, to})
}

func (s *sinkRecords[K, V]) Clear() {
	clear(s.records)
	s.records = s.records[:0]
}
