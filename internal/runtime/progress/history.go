package progress

import (
	"math"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// maxHistory is how many probes are remembered. A task that has committed the end of none of them
// is working off a backlog.
const maxHistory = 32

// sample is what is remembered of a probe.
type sample struct {
	*task.Moment
	// horizon is the latest event time that any task had committed.
	horizon int64
	// quietHorizon is the horizon as of QuietEnds.
	quietHorizon int64
	// fronts has the progress of each marked topic's writers.
	fronts     map[string]task.Mark
	unanswered map[record.TopicPartition]bool
}

// end returns the offset at which a reader has all that a partition had. If the brokers did not say, none is.
func (s *sample) end(tp record.TopicPartition) int64 {
	if s.unanswered[tp] {
		return math.MaxInt64
	}
	return s.Ends[tp]
}

// quietTime returns the event time up to which an outside partition, once read to its end, holds
// nothing back: that which the app had reached when it went quiet. It is -1 if it is not quiet.
func (s *sample) quietTime(tp record.TopicPartition) int64 {
	if end, known := s.QuietEnds[tp]; !known || end != s.end(tp) {
		return -1
	}
	return s.quietHorizon
}

// mark says how far upstream had come for the reader of a partition, once it is at the end.
func (s *sample) mark(tp record.TopicPartition) task.Mark {
	m, marked := s.fronts[tp.Topic]
	if !marked {
		m = task.Mark{Watermark: s.quietTime(tp), Reached: s.horizon, Held: task.NothingHeld, Drained: s.Moment, Slowest: tp, Unread: tp}
	}
	m.Offset = s.end(tp)
	return m
}

// history is the recent probes, oldest first.
type history []*sample

func (h *history) add(s *sample, spacing int64) {
	if n := len(*h); n > 0 && s.At-(*h)[n-1].At < spacing {
		return
	}
	if len(*h) == maxHistory {
		*h = slices.Delete(*h, 0, 1)
	}
	*h = append(*h, s)
}

func (h history) latest(match func(*sample) bool) *sample {
	for _, s := range slices.Backward(h) {
		if match(s) {
			return s
		}
	}
	return nil
}
