package task

import "github.com/freshet-go/freshet/internal/record"

// Status is a snapshot of a task, which shares no memory with it.
type Status struct {
	Produced   int64
	StreamTime int64
	CacheBytes int64
	Inputs     []InputStatus
	Operators  []OpStatus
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
	s := Status{Produced: t.out.total, StreamTime: t.streamTime, CacheBytes: t.caches.bytes}
	buffered := false
	for _, in := range t.inputs {
		buffered = buffered || in.loaded
	}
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
