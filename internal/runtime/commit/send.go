package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// Each send is small, so that it never needs much of the producer's buffer at once.
const sendRecords, sendBytes, positionsPerSend = 512, 128 << 10, 32

var scratches = sync.Pool{New: func() any { return new([sendRecords]record.Outgoing) }}

// Send hands output to the producer at once, as at-least-once may. It copies the records.
func (c *Committer) Send(ctx context.Context, records []record.Outgoing) error {
	return c.explain(c.send(ctx, records))
}

func (c *Committer) send(ctx context.Context, records []record.Outgoing) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if !c.options.Search.Active() {
		return c.options.Producer.Send(ctx, records, c.settled)
	}
	for i := range records {
		var err error
		if one := records[i : i+1]; c.options.Search.suspects(one[0].Topic) {
			err = c.options.Search.try(ctx, one)
		} else {
			err = c.options.Producer.Send(ctx, one, c.settled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sendOutput empties a buffer into the producer.
func (c *Committer) sendOutput(ctx context.Context, b *Buffer) error {
	if b == nil {
		return nil
	}
	return b.drain(func(batch *produce.Batch) error {
		if c.options.Search.Active() || ctx.Err() != nil {
			return batch.Drain(func(records []record.Outgoing) error { return c.send(ctx, records) })
		}
		return c.options.Producer.SendBatch(ctx, batch, c.settled)
	})
}

// sendChangelog queues a store's changes. Its checkpoint is right once the producer is flushed.
func (c *Committer) sendChangelog(ctx context.Context, w Writes) error {
	left := w.Log.Len()
	if left == 0 {
		return nil
	}
	scratch := scratches.Get().(*[sendRecords]record.Outgoing)
	defer scratches.Put(scratch)
	before := w.Checkpoint.Offset
	records, size := scratch[:0], 0
	for r := range w.Log.All() {
		r.Headers = codec.WithoutSchemaIDs(r.Headers)
		records = append(records, record.Outgoing{TopicPartition: w.Changelog, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time})
		size += len(r.Key) + len(r.Value) + record.HeaderBytes(r.Headers)
		if left--; left > 0 && len(records) < sendRecords && size < sendBytes {
			continue
		}
		sent, last := int64(len(records)), uint32(0)
		if left == 0 && w.Mark != nil {
			last = lineage.Digest(r.Key, r.Value)
		}
		err := c.options.Producer.Send(ctx, records, func(r produce.Result) {
			if first := r.LastOffset + 1 - sent; r.LastOffset >= 0 && first < before {
				c.rewound.CompareAndSwap(nil, &rewoundError{w.Changelog, first, before})
			}
			w.Checkpoint.Offset = max(w.Checkpoint.Offset, r.LastOffset+1)
			if last != 0 && r.LastOffset >= 0 {
				w.Mark.moveTo(r.LastOffset+1, last)
			}
		})
		if clear(records); err != nil {
			return err
		}
		records, size = records[:0], 0
	}
	return nil
}

// rewoundError says that a changelog has put new records where it had committed ones.
type rewoundError struct {
	changelog   record.TopicPartition
	offset, end int64
}

func (e *rewoundError) Error() string {
	return fmt.Sprintf("the changelog %s has lost committed records: it had reached offset %d, and now goes on from %d, so no other instance could restore its store; "+
		"to compute that again, run `freshet reset`", e.changelog, e.end, e.offset)
}

// flushChangelogs waits for what was sent, and fails if a changelog did not go on from its checkpoint.
func (c *Committer) flushChangelogs(ctx context.Context) error {
	err := c.options.Producer.Flush(ctx)
	if rewound := c.rewound.Load(); rewound != nil {
		return rewound
	}
	return err
}

// sendPositions writes the copies of a commit. It waits for them: if a transaction's offsets were sent
// meanwhile, the broker would make one of the two back off, which takes longer than going in turn.
func (c *Committer) sendPositions(ctx context.Context, offsets Offsets) error {
	if !c.options.Positions {
		return nil
	}
	for records := range slices.Chunk(manifest.PositionRecords(c.options.Settings.ApplicationID, offsets), positionsPerSend) {
		if err := c.options.Producer.Send(ctx, records, c.settled); err != nil {
			return err
		}
	}
	return c.options.Producer.Flush(ctx)
}

// explain decides what a failed write or commit means: the end of the run, or only of the session.
func (c *Committer) explain(err error) error {
	if err == nil {
		return nil
	}
	c.failed.Store(true)
	settings := &c.options.Settings
	e, ok := errors.AsType[*produce.RecordError](err)
	switch {
	case errors.Is(err, errSpill), errors.Is(err, errTooManyRefused), errors.As(err, new(*rewoundError)):
		return err
	case errors.Is(err, kerr.OffsetMetadataTooLarge):
		return fmt.Errorf("each windowed store, buffer and join of a sub-topology commits a clock, and these have too many: raise the broker's offset.metadata.max.bytes: %w", err)
	case !ok || !e.Rejected:
		return failure.UnlessPermanent(err)
	case e.Topic == settings.DeadLetterTopic && (errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)):
		// Once the search has found the letter, its task writes a smaller one.
	case e.Topic == settings.DeadLetterTopic:
		return fmt.Errorf("the dead letter for %s at offset %d was refused, so that offset is not committed: %w", e.Origin.TopicPartition, e.Origin.Offset, err)
	case e.Origin.Topic == "" && strings.HasPrefix(e.Topic, settings.ApplicationID+"-") && strings.HasSuffix(e.Topic, "-changelog"):
		return fmt.Errorf("a changelog record was refused, and cannot be skipped: %w", err)
	case e.Culprit && !settings.MayOutlive(task.Producing):
		return &task.RecordError{Position: e.Origin, Operator: "the sink to " + e.Topic, Stage: task.Producing, Err: e.Err}
	}
	c.options.Search.suspect(e.Topic)
	return failure.Transient(err)
}
