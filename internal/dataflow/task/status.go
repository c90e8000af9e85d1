package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Status is a snapshot of a task, which shares no memory with it.
type Status struct {
	Produced   int64
	StreamTime int64
	CacheBytes int64
	// Waiting says for which partition a lookup or event time waits, or is empty.
	Waiting   string
	Inputs    []InputStatus
	Operators []OpStatus
}

// InputStatus is one input's progress.
type InputStatus struct {
	record.TopicPartition
	Position, Lag int64
	// Records counts those taken, dropped ones included.
	Records int64
	// Awaited is set if other inputs have records, and the task is waiting for this one.
	Awaited bool
}

// OpStatus is one operator's totals.
type OpStatus struct {
	Counts
	Node    int
	Holding string
}

// Status takes a snapshot.
func (t *Task) Status() Status {
	s := Status{Produced: t.out.total, StreamTime: t.streamTime, CacheBytes: t.caches.bytes, Waiting: t.waiting()}
	buffered := t.earliest(anyInput) != nil
	for _, in := range t.inputs {
		awaited := buffered && !in.loaded && len(in.chunks) == 0 && in.holdsUp()
		s.Inputs = append(s.Inputs, InputStatus{in.TopicPartition, in.next, in.Lag(), in.records, awaited})
	}
	for _, op := range t.ops {
		status := OpStatus{Counts: op.Counts, Node: op.Node}
		if op.Holding != nil {
			status.Holding = op.Holding()
		}
		s.Operators = append(s.Operators, status)
	}
	return s
}

func (t *Task) waiting() string {
	if in := t.earliest(anyInput); in != nil && in.awaitedTable() != nil {
		table := in.awaitedTable()
		return fmt.Sprintf("a lookup of %s waits for %s to pass %s", in.TopicPartition, table.blame(table.mark.Unread), FormatTime(in.headTime))
	}
	if in := t.earliest(anyInput); in != nil && in.doubtedPeer() != nil {
		return fmt.Sprintf("%s waits until %s is known to have no earlier record", in.TopicPartition, in.doubtedPeer().TopicPartition)
	}
	if !t.flow.marked || !t.behind() {
		return ""
	}
	in := slices.MinFunc(t.inputs, func(a, b *Input) int { return cmp.Compare(a.watermark(), b.watermark()) })
	if in.watermark() >= t.horizon() {
		return "" // It waits for an operator of its own, which says so.
	}
	cause, at := in.blame(in.mark.Slowest).String(), "is not known yet"
	if in.mark.Holding && len(in.marks) == 0 {
		cause = "the results held by the task that reads " + cause
	}
	if in.watermark() >= 0 {
		at = "is at " + FormatTime(in.watermark())
	}
	return fmt.Sprintf("event time %s, and waits for %s", at, cause)
}

// blame returns the partition upstream that the input waits for, or its own if that has news unread.
func (in *Input) blame(upstream record.TopicPartition) record.TopicPartition {
	if len(in.marks) > 0 || upstream.Topic == "" {
		return in.TopicPartition
	}
	return upstream
}

// FormatTime writes an event time for a message.
func FormatTime(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }

// AddDropped adds the task's drops to totals by reason.
func (s Status) AddDropped(totals map[string]int64) {
	for _, op := range s.Operators {
		for reason, n := range op.Dropped {
			if n > 0 {
				totals[Reason(reason).String()] += n
			}
		}
	}
}
