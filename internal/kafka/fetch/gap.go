package fetch

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A log can end in a gap: its end is 92, yet nothing is at 91. A reader that waits for Next to
// reach End would hang there. But a broker also answers with nothing while it cannot get at its
// remote storage, and passing over those records would lose them. So a gap counts only after
// gapAnswers empty answers over gapTime, at an offset that the broker holds locally. Even then
// only Next moves: fetching stays where it was, and records that turn up after all are an error.
const (
	gapAnswers = 5
	gapTime    = time.Second
)

// noteEmpty notes an answer with no records though p is before end. The caller holds mu.
// It returns the offset that p is now known to be at.
func (c *Consumer) noteEmpty(p *partition, end int64) int64 {
	if p.empties == 0 || end != p.emptyEnd {
		p.empties, p.emptySince, p.emptyEnd, p.gap = 0, time.Now(), end, false
	}
	p.empties++
	if p.gap {
		return max(p.next, end)
	}
	if p.empties%gapAnswers == 0 && time.Since(p.emptySince) >= gapTime && p.leader != nil {
		leader, offset := p.leader.id, p.Offset
		c.running.Go(func() {
			local := c.isLocal(leader, p, offset)
			c.mu.Lock()
			defer c.mu.Unlock()
			if local && p.empties > 0 && p.Offset == offset && p.emptyEnd == end {
				p.gap = true
			}
		})
	}
	return p.next
}

// isLocal reports whether the leader says that offset is not in remote storage.
func (c *Consumer) isLocal(leader int32, p *partition, offset int64) bool {
	const earliestLocal, sinceVersion = -4, 8
	part := kmsg.NewListOffsetsRequestTopicPartition()
	part.Partition, part.Timestamp = p.Partition, earliestLocal
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID = -1
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
	resp, err := req.RequestWith(c.ctx, c.clients[catchUp].Broker(int(leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return false
	}
	answer := resp.Topics[0].Partitions[0]
	err = kerr.ErrorForCode(answer.ErrorCode)
	if resp.Version < sinceVersion || errors.Is(err, kerr.UnsupportedVersion) {
		return true // from before remote storage
	}
	return err == nil && answer.Offset <= offset
}
