package fetch

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// A compacted log can end in a gap: its end is 92, yet nothing is at 91. A reader that waits for Next
// to reach End would hang there. But an empty answer proves nothing: a broker in trouble gives those
// too, and passing over its records would lose them. So gapAnswers of them over gapTime only start a
// search for the log's last batch. The gap counts if the broker serves that batch with nothing after
// it, and holds the offset locally. Even then only Next moves: fetching stays where it was, and records
// that turn up after all are an error.
const (
	gapAnswers = 5
	gapTime    = time.Second
	// The search makes up to gapFetches requests, each for gapBytes.
	gapFetches, gapBytes = 128, 8 << 20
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
	if p.empties%gapAnswers == 0 && time.Since(p.emptySince) >= gapTime && p.leader != nil && !p.proving {
		p.proving = true
		leader, a := p.leader.id, partitionFetch{part: p, topicID: p.TopicID, FetchRequestTopicPartition: kmsg.NewFetchRequestTopicPartition()}
		a.Partition, a.FetchOffset, a.PartitionMaxBytes, a.CurrentLeaderEpoch = p.Partition, p.Offset, gapBytes, p.leaderEpoch
		c.running.Go(func() {
			gap := c.endsBefore(leader, a) && c.isLocal(leader, p, a.FetchOffset)
			c.mu.Lock()
			defer c.mu.Unlock()
			if p.proving = false; p.empties == 0 || p.Offset != a.FetchOffset || p.emptyEnd != end {
				return
			}
			if p.gap = gap; !gap && time.Since(c.warnedAt) > warnInterval {
				c.warnedAt = time.Now()
				c.log.Warn("the broker answers with no records before the log's end; waiting for them", "topic", p.Topic, "partition", p.Partition, "offset", p.Offset, "end", end)
			}
		})
	}
	return p.next
}

// endsBefore reports whether the leader shows a batch before a's offset to be its log's last.
func (c *Consumer) endsBefore(leader int32, a partitionFetch) bool {
	offset, back := a.FetchOffset, int64(1)
	a.FetchOffset--
	for i := 0; i < gapFetches && a.FetchOffset >= 0; i++ {
		one := []partitionFetch{a}
		req := c.request(one, 0)
		req.MaxBytes = gapBytes
		resp, err := req.RequestWith(c.ctx, c.clients[catchUp].Broker(int(leader)))
		if err != nil {
			return false
		}
		c.match(one, resp)
		switch got, s := one[0], one[0].span; {
		case got.err != nil || got.answer == nil || s.next > offset:
			return false
		case s.next > a.FetchOffset && !s.cut && s.largest == int64(len(got.answer.RecordBatches)):
			return true
		case s.next > a.FetchOffset+1:
			a.FetchOffset = s.next - 1
		case s.next > a.FetchOffset: // What follows that batch did not fit, or has another epoch.
			a.FetchOffset = s.next
		case a.FetchOffset <= max(got.answer.LogStartOffset, 0):
			return false
		default:
			back *= 2
			a.FetchOffset = max(offset-back, got.answer.LogStartOffset, 0)
		}
	}
	return false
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
	err = codes.Err(kmsg.ListOffsets, answer.ErrorCode)
	if resp.Version < sinceVersion || errors.Is(err, kerr.UnsupportedVersion) {
		return true // from before remote storage
	}
	return err == nil && answer.Offset <= offset
}
