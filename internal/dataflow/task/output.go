package task

import (
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// Output is handed over when it reaches either size, so one input may make any amount of it.
const (
	outputRecords = 512
	outputBytes   = 64 << 10
)

type output struct {
	*outputBuffer // nil between steps, so that only running tasks have one
	total         int64
}

type outputBuffer struct {
	records     []record.Outgoing
	arena       []byte
	headerBytes int
}

var outputBuffers = sync.Pool{New: func() any { return new(outputBuffer) }}

// recycle follows a send.
func (o *output) recycle() {
	if o.outputBuffer != nil {
		outputBuffers.Put(o.outputBuffer)
		o.outputBuffer = nil
	}
}

// Rejection names output that the broker refused: the topic, the input record that caused it, and
// a hash of its key and value.
type Rejection struct {
	Topic  string
	Origin record.Position
	Hash   uint64
}

// RejectionOf identifies r in a way that holds when its input is processed again.
func RejectionOf(r *record.Outgoing) Rejection {
	hash := xxhash.Sum64(r.Key)*31 + xxhash.Sum64(r.Value)
	if n := len(r.Headers); n > 0 && r.Headers[n-1].Key == omittedHeader {
		hash += xxhash.Sum64(r.Headers[n-1].Value) // The forms of a dead letter can differ only in their headers.
	}
	return Rejection{r.Topic, r.Origin, hash}
}

// Produce queues a record, copying its key and value. A record that is too large, or that the
// broker refused before, goes to the error policy instead.
func (op *Op) Produce(to record.TopicPartition, key, value []byte, headers []serde.Header, time int64) {
	t := op.Task
	if size := record.Size(key, value, headers); size > t.maxSendBytes() {
		op.Reject(Producing, fmt.Errorf("a record of %d bytes for topic %s is over the limit of %d: raise max.request.size and the topic's max.message.bytes",
			size, to.Topic, t.maxSendBytes()))
		return
	}
	if len(t.Rejected) > 0 {
		if err := t.refusal(record.Outgoing{TopicPartition: to, Key: key, Value: value, Origin: t.Position()}); err != nil {
			op.Reject(Producing, err)
			return
		}
	}
	op.Forwarded++
	t.queue(to, key, value, headers, time)
}

// refusal returns why the broker refused r in an earlier attempt, or nil.
func (t *Task) refusal(r record.Outgoing) error {
	if !t.origin.combined {
		return t.Rejected[RejectionOf(&r)]
	}
	// Records combine differently in each attempt, so the same result may never come again.
	for rejection, err := range t.Rejected {
		if rejection.Topic == r.Topic {
			return err
		}
	}
	return nil
}

func (t *Task) queue(to record.TopicPartition, key, value []byte, headers []serde.Header, time int64) {
	o := t.out.outputBuffer
	if o == nil {
		o = outputBuffers.Get().(*outputBuffer)
		t.out.outputBuffer = o
	}
	// Setting the fields in place saves building and copying a large struct.
	n := len(o.records)
	o.records = slices.Grow(o.records, 1)[:n+1]
	r := &o.records[n]
	r.TopicPartition, r.Headers, r.Time, r.Origin = to, headers, time, t.Position()
	r.Key, r.Value = o.keep(key), o.keep(value)
	if o.headerBytes += record.HeaderBytes(headers); len(o.records) >= outputRecords || len(o.arena)+o.headerBytes >= outputBytes {
		t.send()
	}
}

// keep copies b into the arena, preserving the difference between null and empty.
func (o *outputBuffer) keep(b []byte) []byte {
	if len(b) == 0 {
		if b == nil {
			return nil
		}
		return []byte{}
	}
	start := len(o.arena)
	o.arena = append(o.arena, b...)
	return o.arena[start:len(o.arena):len(o.arena)]
}

func (t *Task) send() {
	o := &t.out
	if o.outputBuffer == nil || len(o.records) == 0 {
		return
	}
	if t.err == nil {
		o.total += int64(len(o.records))
		t.changed = true
		t.Fail(t.Send(o.records))
	}
	clear(o.records)
	o.records, o.arena, o.headerBytes = o.records[:0], o.arena[:0], 0
	if cap(o.arena) > 4*outputBytes {
		o.arena = nil
	}
}
