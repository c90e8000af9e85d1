package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Status is a snapshot of a task, which never changes.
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
	// Node is the source that reads it.
	Node    int
	HotKeys []HotKey
}

// OpStatus is one operator's totals.
type OpStatus struct {
	Counts
	Node              int
	Holding, Awaiting string
	Watermark         Watermark
	// Drops are its latest late and bad records, oldest first.
	Drops []DroppedRecord
}

// Watermark is how far event time has come at an operator, and what keeps it there.
type Watermark struct {
	// Time is negative if it is not known yet.
	Time int64
	// Partition holds it back. If that is zero, the results that the operator at Node holds do.
	Partition record.TopicPartition
	Node      int
}

// Status takes a snapshot.
func (t *Task) Status() Status {
	s := Status{Produced: t.out.total, StreamTime: t.streamTime, CacheBytes: t.caches.bytes, Waiting: t.waiting()}
	buffered := t.earliest(anyInput) != nil
	for _, in := range t.inputs {
		awaited := buffered && !in.loaded && len(in.chunks) == 0 && in.holdsUp()
		s.Inputs = append(s.Inputs, InputStatus{in.TopicPartition, in.next, in.Lag(), in.records, awaited, in.Node, in.keys.hot})
		in.keys.slowDown(t.now)
	}
	watermarks := t.watermarks()
	s.Operators = make([]OpStatus, 0, len(t.ops))
	for _, op := range t.ops {
		status := OpStatus{Counts: op.Counts, Node: op.Node, Watermark: watermarks[op.Node], Drops: slices.Clone(op.drops)}
		if op.Delegates {
			status.Forwarded = op.Taken
		}
		if op.Awaiting != nil {
			status.Awaiting = op.Awaiting()
		}
		if op.Holding != nil {
			status.Holding = op.Holding()
		}
		s.Operators = append(s.Operators, status)
	}
	return s
}

// watermarks returns each node's. One that goes by none has come as far as the task's records.
func (t *Task) watermarks() map[int]Watermark {
	if len(t.inputs) == 0 {
		return nil
	}
	all, horizon := make(map[int]Watermark, len(t.flow.nodes)), t.horizon()
	slowest := slices.MinFunc(t.inputs, func(a, b *Input) int { return cmp.Compare(a.watermark(), b.watermark()) })
	for _, n := range t.flow.nodes {
		w := Watermark{Time: horizon, Partition: slowest.TopicPartition}
		if t.flow.lags && n.lags && n.in < horizon {
			w.Time = n.in
			for _, in := range n.inputs {
				if in.watermark() <= n.in {
					w.Partition = in.blame(in.mark.Slowest)
				}
			}
			for _, p := range n.parents {
				if p.out <= n.in && p.out < p.in && p.Holds {
					w.Partition, w.Node = record.TopicPartition{}, p.ID
				} else if p.out <= n.in {
					w.Partition, w.Node = all[p.ID].Partition, all[p.ID].Node
				}
			}
		}
		all[n.ID] = w
	}
	return all
}

func (t *Task) waiting() string {
	if in := t.earliest(anyInput); in != nil && in.awaitedTable() != nil {
		table := in.awaitedTable()
		return fmt.Sprintf("a lookup of %s waits for %s to pass %s", in.TopicPartition, table.blame(table.mark.Unread), FormatTime(in.headTime))
	}
	if in := t.earliest(anyInput); in != nil && cmp.Or(in.doubtedPeer(), in.doubtedSibling()) != nil {
		return fmt.Sprintf("%s waits until %s is known to have no earlier record", in.TopicPartition, cmp.Or(in.doubtedPeer(), in.doubtedSibling()).TopicPartition)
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
