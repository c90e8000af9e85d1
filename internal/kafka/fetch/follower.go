package fetch

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// With client.rack, a leader may name a follower to fetch from. A follower's records are the log's, but
// all else that it says may be out of date. So only the leader gives a subscription's first answer, ends
// one, or shows a gap; and what a follower delivers is dated by the leader's last word.
const (
	// followTime is how long a leader's choice holds, unless metadata.max.age.ms is less.
	followTime = 10 * time.Second
	// followerLag is how long a follower may lack records that the leader had when it chose.
	followerLag = time.Second
	// followerBackoff is how long the leader is fetched from after a follower has failed.
	followerBackoff = 5 * time.Second
)

// replicaChoice is whether a partition is fetched from a follower.
type replicaChoice struct {
	leaderID  int32
	following bool
	// failed is when a follower last let the partition down.
	failed time.Time
	// The leader, when it was asked at chosen, had these offsets.
	chosen                                time.Time
	leaderStart, leaderEnd, leaderHighest int64
}

// mayFollow reports whether p can do without an answer from its leader. The caller holds mu.
func (p *partition) mayFollow(now time.Time) bool {
	return p.following || p.end >= 0 && p.empties == 0 && now.Sub(p.failed) >= followerBackoff
}

// rackFor returns the rack that a request names, which is none if any of its partitions needs its leader.
func (c *Consumer) rackFor(fetches []partitionFetch) string {
	if c.rack == "" || slices.ContainsFunc(fetches, func(a partitionFetch) bool { return !a.mayFollow }) {
		return ""
	}
	return c.rack
}

// redirect moves a partition between its leader and a follower, and reports whether that is all
// that its answer, or the failure cause, is good for. The caller holds mu.
func (c *Consumer) redirect(a *partitionFetch, cause error) bool {
	p, answer := a.part, a.answer
	if !a.fromFollower {
		if cause != nil || answer == nil || !a.mayFollow || answer.PreferredReadReplica < 0 || answer.PreferredReadReplica == p.leaderID {
			return false
		}
		p.following, p.behind, p.chosen = true, true, a.asked
		p.leaderStart, p.leaderEnd, p.leaderHighest = answer.LogStartOffset, c.endIn(answer), answer.HighWatermark
		p.setLeader(c.leader(answer.PreferredReadReplica))
		return true
	}
	age := a.asked.Sub(p.chosen)
	empty := a.mustHaveBatch && a.span.next <= p.Offset
	failed := cause != nil || a.unknownEpoch ||
		empty && (answer != nil && p.Offset < c.endIn(answer) || p.Offset < p.leaderEnd && age >= followerLag)
	if failed {
		p.failed = time.Now()
		c.log.Debug("a follower cannot serve a fetch; going back to the leader", "topic", p.Topic, "partition", p.Partition, "error", cause)
	}
	if p.following && (failed || age >= min(followTime, c.metadataAge)) {
		p.following, p.behind = false, true
		p.setLeader(c.leader(p.leaderID))
	}
	return failed
}

// vouch makes a follower's delivery say no more of the log than its leader has.
func (p *partition) vouch(d *Delivery) {
	d.Asked, d.Start, d.HighWatermark = p.chosen.UnixMilli(), p.leaderStart, max(d.HighWatermark, p.leaderHighest)
}

// endIn returns how far an answer says that its partition can be read.
func (c *Consumer) endIn(answer *kmsg.FetchResponseTopicPartition) int64 {
	if c.committed && answer.LastStableOffset >= 0 {
		return answer.LastStableOffset
	}
	return answer.HighWatermark
}
