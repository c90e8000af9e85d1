package savepoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// cut is the app's commits, and the ends that the topics which it writes had with just those commits.
type cut struct {
	commits commit.Offsets
	ends    map[record.TopicPartition]int64
}

const (
	firstLook, betweenLooks = 300 * time.Millisecond, 5 * time.Millisecond
	firstHold               = 500 * time.Millisecond
	// After this long a hold, a commit under at-least-once is taken to have crashed halfway.
	patientHold = 2 * time.Second
)

// findCut looks for a moment with no commit under way. If the app leaves none, it asks for one.
func (s *saver) findCut(ctx context.Context) (c *cut, err error) {
	group, err := s.Admin.DescribeGroup(ctx, s.ApplicationID)
	if err != nil {
		return nil, err
	}
	whole := len(group.Members) > 0
	if c, err = s.lookFor(ctx, firstLook, whole); c != nil || err != nil {
		return c, err
	}
	request := func(d time.Duration) error { return s.record.RequestHold(ctx, d) }
	if err = request(0); conn.Denied(err) {
		s.Env.Logger.Warn("the app cannot be asked to hold its commits, so the save waits for a gap between them", "error", err)
		request, err = func(time.Duration) error { return nil }, nil
	}
	for hold := firstHold; err == nil; hold = min(2*hold, manifest.LongestHold) {
		if c, err = s.lookFor(ctx, max(hold, manifest.HoldNotice*3/2), whole); c != nil || err != nil {
			break
		}
		if err = request(hold); err == nil {
			c, err = s.lookFor(ctx, hold, whole)
		}
		if whole = whole && hold < patientHold; c != nil {
			_ = request(0) // The hold also ends by itself.
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("looking for a moment at which no transaction of the app is open: %w", err)
	}
	return c, nil
}

// lookFor returns nil if it has found no cut within that time.
func (s *saver) lookFor(ctx context.Context, patience time.Duration, whole bool) (*cut, error) {
	for deadline := time.Now().Add(patience); ; {
		c, err := s.look(ctx)
		if err != nil || c != nil && (!whole || s.betweenCommits(c)) {
			return c, err
		}
		if time.Now().After(deadline) || !await.Sleep(ctx, betweenLooks) {
			return nil, context.Cause(ctx)
		}
	}
}

// look returns nil if a commit has come between its questions.
//
// Every commit writes its positions after its other records, and before a transaction's offsets. So if the
// positions and changelogs stand still throughout, with no transaction open, the group's offsets are those
// of the commits before. Once the transactions within the other topics' ends are seen to have ended, all that
// is committed there is of those commits too. Under at-least-once those topics can have more, as after a crash.
func (s *saver) look(ctx context.Context) (*cut, error) {
	still := append(s.partitions(true), manifest.Positions(s.ApplicationID))
	before, err := s.Admin.Offsets(ctx, admin.StableEnd, still)
	if err != nil {
		return nil, err
	}
	// Reading the offsets would wait out a commit that is under way, and so never catch the gap after it.
	if ends, err := s.Admin.Offsets(ctx, admin.End, still); err != nil || !maps.Equal(before, ends) {
		return nil, err
	}
	c := new(cut)
	if c.commits, err = s.Admin.AllCommitted(ctx, s.ApplicationID, true); err != nil {
		return nil, err
	}
	waiting := s.partitions(false)
	if c.ends, err = s.Admin.ConfirmedOffsets(ctx, admin.End, waiting); err != nil {
		return nil, err
	}
	stable, err := s.Admin.Offsets(ctx, admin.StableEnd, waiting)
	if err != nil || slices.ContainsFunc(waiting, func(tp record.TopicPartition) bool { return stable[tp] < c.ends[tp] }) {
		return nil, err
	}
	after, err := s.Admin.ConfirmedOffsets(ctx, admin.End, still)
	if err != nil || !maps.Equal(before, after) {
		return nil, err
	}
	maps.Copy(after, c.ends)
	c.ends = after
	commit.FillIn(c.commits, s.positions, s.Manifest, s.cluster)
	return c, nil
}

// betweenCommits reports whether no changelog is ahead of its task's offsets, as it is within a commit
// under at-least-once. Those records would otherwise be counted twice.
func (s *saver) betweenCommits(c *cut) bool {
	return s.Manifest.Guarantee != config.AtLeastOnce || !slices.ContainsFunc(s.logs, func(l *log) bool {
		mark, marked := l.stamp(c).Changelog(l.Topic)
		return marked && mark.Offset < c.ends[l.TopicPartition]
	})
}
