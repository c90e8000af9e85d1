package task

import (
	"bytes"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// origin is the input record behind the work in hand. A timer has none.
type origin struct {
	input    *Input
	offset   int64            // with no input, the timer's period
	raw      *record.Record   // nil once its bytes are gone
	copied   *record.Position // where a routed record is from
	rejected bool             // the error policy has already dealt with it
	combined bool             // the work stands for other records too
}

// Position returns the position of the input record in hand. In a timer there is none: the topic
// is empty, and the partition and offset are -1.
func (t *Task) Position() record.Position {
	if t.origin.input == nil {
		return record.Position{TopicPartition: record.TopicPartition{Partition: -1}, Offset: -1}
	}
	return record.Position{TopicPartition: t.origin.input.TopicPartition, Offset: t.origin.offset}
}

// InputSize is the size of the input record in hand, or 0.
func (t *Task) InputSize() int {
	if t.origin.raw == nil {
		return 0
	}
	return len(t.origin.raw.Key) + len(t.origin.raw.Value)
}

// Bookmark remembers the record in hand, for work that is forwarded later but before the next
// commit. It keeps fetched memory alive, so it must be cleared by then.
type Bookmark struct {
	input  *Input
	offset int64
	extra  *bookmarkExtra // only for headers, a dead letter topic or a routed record
}

type bookmarkExtra struct {
	headers []serde.Header
	raw     record.Record
	hasRaw  bool
	copied  record.Position
}

// Mark overwrites b with the record in hand.
func (t *Task) Mark(b *Bookmark) {
	b.input, b.offset = t.origin.input, t.origin.offset
	keepRaw := t.DeadLetterTopic != "" && t.origin.raw != nil
	if !keepRaw && len(t.Headers) == 0 && t.origin.copied == nil {
		b.extra = nil
		return
	}
	if b.extra == nil {
		b.extra = new(bookmarkExtra)
	}
	b.extra.headers, b.extra.hasRaw, b.extra.copied = t.Headers, keepRaw, t.SourcePosition()
	if keepRaw {
		b.extra.raw = *t.origin.raw
	}
	t.caches.pinning = true
}

// Within runs f with the bookmarked record in hand.
func (t *Task) Within(b Bookmark, f func()) { t.within(b, false, f) }

// Combined is Within for output that is all that is left of several records. Skipping it would lose
// them all, so a failure stops the task whatever the error policy.
func (t *Task) Combined(last Bookmark, f func()) { t.within(last, true, f) }

// TryCombined is Try for a callback that is given such output.
func (op *Op) TryCombined(f func() error) {
	outer := op.origin.combined
	op.origin.combined = true
	op.Try(f)
	op.origin.combined = outer
}

func (t *Task) within(b Bookmark, combined bool, f func()) {
	outer, headers, from := t.origin, t.Headers, t.growth.from
	t.growth.from = unmeasured
	t.origin, t.Headers = origin{input: b.input, offset: b.offset, combined: combined}, nil
	if b.extra != nil {
		t.Headers, t.origin.copied = b.extra.headers, &b.extra.copied
		if b.extra.hasRaw {
			t.origin.raw = &b.extra.raw
		}
	}
	f()
	t.origin, t.Headers, t.growth.from = outer, headers, from
}

// Released runs f, which passes on a record that an operator had stored. If that fails, the error
// policy deals with the stored record, and not just once with whatever released it.
func (t *Task) Released(key, value []byte, time int64, f func()) {
	raw, rejected := t.origin.raw, t.origin.rejected
	if t.origin.rejected = false; t.DeadLetterTopic != "" {
		t.origin.raw = &record.Record{Key: bytes.Clone(key), Value: bytes.Clone(value), Headers: t.headersOfStored(), Time: time}
	}
	f()
	t.origin.raw, t.origin.rejected = raw, rejected
}
