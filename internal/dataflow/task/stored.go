package task

import (
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// BookmarkAt returns a bookmark for an input record that an operator has stored, perhaps in an
// earlier run. If the task has no such input, the bookmark has only the headers.
func (t *Task) BookmarkAt(at record.Position, headers []serde.Header) (b Bookmark) {
	for _, in := range t.inputs {
		if in.TopicPartition == at.TopicPartition {
			b.input, b.offset = in, at.Offset
		}
	}
	if len(headers) > 0 {
		b.extra = &bookmarkExtra{headers: headers}
	}
	return b
}

// Dated returns the time for a result of a timer. Only the end of a bounded run fires one so far
// ahead that brokers would refuse its own.
func (t *Task) Dated(due int64) int64 {
	if t.MaxAhead <= 0 {
		return due
	}
	return min(due, max(t.streamTime, t.now+min(t.MaxAhead, EndOfTime)/2))
}
