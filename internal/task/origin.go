package task

import (
	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/serde"
)

// origin is the input record behind the work in hand. A timer has none.
type origin struct {
	input    *Input
	offset   int64
	raw      *record.Record // nil once its bytes are gone
	rejected bool           // the error policy has already dealt with it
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
	extra  *bookmarkExtra // only if there are headers or a dead letter topic
}

type bookmarkExtra struct {
	headers []serde.Header
	raw     record.Record
	hasRaw  bool
}

// Mark overwrites b with the record in hand.
func (t *Task) Mark(b *Bookmark) {
	b.input, b.offset = t.origin.input, t.origin.offset
	keepRaw := t.DeadLetterTopic != "" && t.origin.raw != nil
	if !keepRaw && len(t.Headers) == 0 {
		b.extra = nil
		return
	}
	if b.extra == nil {
		b.extra = new(bookmarkExtra)
	}
	b.extra.headers, b.extra.hasRaw = t.Headers, keepRaw
	if keepRaw {
		b.extra.raw = *t.origin.raw
	}
	t.caches.pinning = true
}

// Within runs f with the bookmarked record in hand.
func (t *Task) Within(b Bookmark, f func()) {
	outer, headers := t.origin, t.Headers
	t.origin, t.Headers = origin{input: b.input, offset: b.offset}, nil
	if b.extra != nil {
		t.Headers = b.extra.headers
		if b.extra.hasRaw {
			t.origin.raw = &b.extra.raw
		}
	}
	f()
	t.origin, t.Headers = outer, headers
}
