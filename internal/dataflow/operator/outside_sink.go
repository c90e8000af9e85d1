package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// A task holds two batches, one that it fills and one that is being written. Each gets half of the
// partition's share of the cache, within these bounds.
const leastBatchBytes, mostBatchBytes = 64 << 10, 4 << 20

// sinkLinger is the most milliseconds that a batch waits for records that the brokers are known to have.
// A transaction costs a database as much as a thousand rows or more.
const sinkLinger = 100

// heldRecordBytes stands for what a batch keeps of a record besides its key and value.
const heldRecordBytes = 160

// SinkRecords holds records of a user's types for an outside system.
type SinkRecords interface {
	// Add copies the record in hand.
	Add(t *task.Task, k, v Ref, m task.Meta)
	// Write stores the records from first up to end, and changes a checkpoint, in one transaction.
	Write(ctx context.Context, first, end int, id, from, to string) error
	Clear()
}

// Outside is a system that keeps checkpoints beside its records.
type Outside struct {
	Checkpoint func(ctx context.Context, id string) (string, error)
	NewRecords func() SinkRecords
	// Refused is matched by the errors that blame a record.
	Refused error
}

// OutsideSink writes each record of its task's one input to an outside system, once.
//
// The input has only what Kafka has committed, and keeps it until this task commits. The task commits
// no further than the system has stored. The system's checkpoint can be further, and then says what
// to pass over. Writes are made on another goroutine, so an outage holds up nothing but this input.
// In a task that cannot be woken, which is the test driver's, they are made at each commit.
func OutsideSink(op *task.Op, system Outside) RefSink {
	input := op.Inputs()[0]
	partitions, err := op.Partitions(input.Topic)
	op.Check(err)
	s := &outsideSink{
		op: op, input: input, written: op.Clock(writtenClock),
		batchBytes: min(max(op.CacheBytes/2/int64(max(partitions, 1)), leastBatchBytes), mostBatchBytes),
		filling:    &sinkBatch{records: system.NewRecords()}, writing: &sinkBatch{records: system.NewRecords()},
	}
	id := s.checkpointID()
	s.writer = newSinkWriter(op, system, id, *s.written)
	s.ctx, s.cancel = context.WithCancel(op.Context)
	input.LeaveUnfinished(s.firstUnfinished)
	op.AddAsync(op.Node, s)
	op.OnClose(s.close)
	op.Holding = s.holding
	return s.add
}

type outsideSink struct {
	op         *task.Op
	input      *task.Input
	batchBytes int64
	// written is committed with the offset. It follows the last record that the system is known to have.
	written          *int64
	filling, writing *sinkBatch
	woken            bool
	// The batch that is being filled lingers until due, when the alarm wakes the task.
	due   int64
	alarm *time.Timer

	// While turn is not nil, a goroutine has the writer and reads the batch that is being written.
	writer *sinkWriter
	turn   chan turnResult
	ctx    context.Context
	cancel context.CancelFunc
}

// sinkBatch has records in the order of the input. Those before next are finished.
type sinkBatch struct {
	records SinkRecords
	offsets []int64
	origins []task.Bookmark
	bytes   int64
	next    int
}

func (b *sinkBatch) left() int { return len(b.offsets) - b.next }

// The sink's entries in its task's commits.
const (
	writtenClock = "~sink"
	topicClock   = "~sink:t" // part of the ID of the topic that writtenClock is an offset of
	rewindClock  = "~sink:r" // how often that partition has gone back
)

// checkpointID names the input's history. A topic that was made again, and a log or a commit that has
// gone back, each get a new checkpoint: the old one's offset would pass over records that it never saw.
func (s *outsideSink) checkpointID() string {
	id := s.op.TopicID(s.input.Topic)
	if id == [16]byte{} {
		s.op.Fail(fmt.Errorf("%s needs brokers that give topics IDs, as Kafka does since 2.8", s.op.Name))
	}
	var part int64
	for _, b := range id[9:] {
		part = part<<8 | int64(b)
	}
	topic, rewinds := s.op.Clock(topicClock), s.op.Clock(rewindClock)
	if *topic != part {
		*topic, *rewinds, *s.written = part, 0, -1
	} else if s.input.Position() < *s.written {
		*rewinds, *s.written = *rewinds+1, -1
	}
	return fmt.Sprintf("%s/%x/%d", s.input.TopicPartition, id, *rewinds)
}

func (s *outsideSink) add(k, v Ref, m task.Meta) {
	b := s.filling
	if len(b.offsets) == 0 {
		s.due = s.op.Now() + sinkLinger
	}
	b.records.Add(s.op.Task, k, v, m)
	b.offsets, b.origins = append(b.offsets, s.op.Position().Offset), append(b.origins, task.Bookmark{})
	s.op.Mark(&b.origins[len(b.origins)-1])
	b.bytes += int64(s.op.InputSize()) + heldRecordBytes
	for _, h := range s.op.Headers {
		b.bytes += int64(len(h.Key) + len(h.Value))
	}
	switch {
	case s.op.Wake == nil:
		if b.bytes >= s.batchBytes {
			s.Flush()
		}
	case s.turn == nil && !s.woken:
		s.woken = true
		s.op.Wake()
	}
}

func (s *outsideSink) firstUnfinished() (int64, bool) {
	for _, b := range [...]*sinkBatch{s.writing, s.filling} {
		if b.left() > 0 {
			return b.offsets[b.next], true
		}
	}
	return 0, false
}

// Collect implements task.Async. It takes the result of the writer's turn, and gives it the next.
func (s *outsideSink) Collect() {
	if s.woken = false; s.op.Wake == nil {
		return
	}
	if s.turn != nil {
		select {
		case result := <-s.turn:
			s.turn = nil
			s.finish(result)
		default:
			return
		}
	}
	if s.writer.claimed && !s.prepare() || s.op.Err() != nil {
		return
	}
	if len(s.writer.refused) >= mostRefusals {
		s.op.RequestCommit() // Only commits shorten the list, and each is followed by a step.
		return
	}
	turn := make(chan turnResult, 1)
	s.turn = turn
	go func() {
		result := turnResult{err: errors.New("the sink ended its goroutine")}
		defer func() {
			turn <- result
			s.op.Wake()
		}()
		result = s.writer.takeTurn(s.ctx, s.writing)
	}()
}

// Flush implements task.Async. Only the test driver's commits wait for the system.
func (s *outsideSink) Flush() (wrote bool) {
	for s.op.Wake == nil && s.prepare() {
		s.finish(s.writer.takeTurn(s.ctx, s.writing))
		wrote = true
	}
	return wrote
}

// prepare finishes the records that the checkpoint has passed, and reports whether any is left to write.
func (s *outsideSink) prepare() bool {
	s.writer.forgetRefusals(s.input.Durable())
	for s.op.Err() == nil {
		b := s.writing
		if b.left() == 0 {
			b.records.Clear()
			clear(b.origins)
			*b = sinkBatch{records: b.records, offsets: b.offsets[:0], origins: b.origins[:0]}
			if s.filling.left() == 0 || s.lingers() {
				return false
			}
			s.writing, s.filling = s.filling, b
			continue
		}
		offset := b.offsets[b.next]
		if offset >= s.writer.offset {
			return true
		}
		if reason, found := s.writer.refused[offset]; found {
			// The commit that had its dead letter never came.
			s.reject(errors.New(reason))
		} else {
			b.next++
		}
		*s.written = offset + 1
		s.op.Touch()
	}
	return false
}

// lingers reports whether the next batch is to wait for more of a backlog.
func (s *outsideSink) lingers() bool {
	left := s.due - s.op.Now()
	if s.op.Wake == nil || s.Full() || s.input.Lag() <= 0 || left <= 0 || left > sinkLinger { // The clock can go back.
		return false
	}
	if wait := time.Duration(left) * time.Millisecond; s.alarm == nil {
		s.alarm = time.AfterFunc(wait, s.op.Wake)
	} else {
		s.alarm.Reset(wait)
	}
	return true
}

func (s *outsideSink) finish(r turnResult) {
	s.op.Forwarded += int64(r.written)
	switch {
	case r.err != nil:
		s.op.Fail(fmt.Errorf("%s, partition %d: %w", s.op.Name, s.op.Partition, r.err))
	case r.refusal != nil:
		s.writer.noteRefusal(s.writing.offsets[s.writing.next], r.refusal)
		s.reject(r.refusal)
	}
}

// reject hands the next record to the error policy.
func (s *outsideSink) reject(err error) {
	b := s.writing
	s.op.Within(b.origins[b.next], func() { s.op.Reject(task.Producing, err) })
	b.next++
	s.op.Touch()
}

// Full implements task.Async.
func (s *outsideSink) Full() bool { return s.filling.bytes >= s.batchBytes }

// Busy implements task.Async. No commit waits for what is unfinished.
func (*outsideSink) Busy() bool { return false }

// Feeds implements task.Async.
func (*outsideSink) Feeds(int) bool { return false }

// Reached implements task.Async.
func (*outsideSink) Reached() int64 { return math.MaxInt64 }

func (s *outsideSink) holding() string {
	held := s.writing.left() + s.filling.left()
	if why := s.writer.outage.Load(); why != nil {
		return fmt.Sprintf("%d records, until an outage ends: %s", held, *why)
	} else if held > 0 {
		return fmt.Sprintf("%d records, until they are written", held)
	}
	return ""
}

func (s *outsideSink) close() {
	if s.alarm != nil {
		s.alarm.Stop()
	}
	if s.cancel(); s.turn == nil {
		return
	}
	select {
	case <-s.turn:
	case <-time.After(asyncCloseWait):
		s.op.Logger.Error("a sink ignores its context, and was left running", "operator", s.op.Name, "waited", asyncCloseWait)
	}
}
