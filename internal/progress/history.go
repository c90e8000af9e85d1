package progress

import (
	"slices"

	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/task"
)

// maxHistory is how many probes are remembered. A task that has committed the end of none of them
// is working off a backlog.
const maxHistory = 32

// sample is what is remembered of a probe.
type sample struct {
	*task.Moment
	// horizon is the latest event time that any task had committed.
	horizon int64
	// drained has, for each marked topic, the latest moment whose input had all been written to it.
	drained map[string]*task.Moment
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

// before returns the latest probe up to a time, or nil.
func (h history) before(at int64) *sample {
	return h.latest(func(s *sample) bool { return s.At <= at })
}

// passed returns the latest probe at which a partition ended no further than an offset, or nil.
func (h history) passed(tp record.TopicPartition, offset int64) *sample {
	return h.latest(func(s *sample) bool { return s.Ends[tp] <= offset })
}
