package engine

import (
	"context"
	"maps"
	"time"

	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

const recommitInterval = 5 * time.Second

// recommitter repeats the tasks' last offsets while a commit that got no answer may yet land on top of
// them. A quiet task would otherwise seem behind for good, and hold up those that wait for it. Only
// commits outside transactions can do that. It belongs to the commit loop's goroutine.
type recommitter struct {
	member *group.Member
	last   map[*active.Task]commit.Offsets
	at     time.Time
	// settled is the generation in which all were last repeated. The group refuses earlier ones' commits.
	settled int32
}

// note takes a task's answer, once that is committed and before a retired task is given up.
func (r *recommitter) note(s *active.Sealed) {
	switch {
	case s.Retired:
		delete(r.last, s.From)
	case s.Batch != nil:
		r.last[s.From] = s.Batch.Offsets
	}
}

func (r *recommitter) repeat(ctx context.Context, timeout time.Duration) {
	if r.member.Unanswered() < max(1, r.settled) || time.Since(r.at) < recommitInterval {
		return
	}
	all := commit.Offsets{}
	for _, offsets := range r.last {
		maps.Copy(all, offsets)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A failure that matters also ends the membership, or the next commit.
	if id := r.member.Identity(); r.member.Commit(ctx, id, all) == nil {
		r.settled = id.Generation
	}
	r.at = time.Now()
}
