package fetch

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// maxRefusals is how many requests in a row must fail for good before a subscription does.
// One is too few: franz-go's errors for a broker that has just left cannot all be recognised.
const maxRefusals = 3

// findLeaders asks for metadata when a partition has no leader, and every metadata.max.age.ms.
func (c *Consumer) findLeaders() {
	timer := time.NewTimer(c.metadataAge)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.lost:
		case <-timer.C:
		}
		if c.refresh() {
			timer.Reset(c.metadataAge)
		} else {
			timer.Reset(c.backoff)
		}
	}
}

// refresh makes one request, and reports whether it left no partition without a leader.
func (c *Consumer) refresh() bool {
	req, parts := c.metadataRequest()
	if len(parts) == 0 {
		return true
	}
	resp, err := req.RequestWith(c.ctx, c.clients[prompt])
	if c.ctx.Err() != nil {
		return true
	}
	var index metadata
	if err == nil {
		index = indexMetadata(resp)
	}

	var parcels []parcel
	settled := true
	c.mu.Lock()
	for _, p := range parts {
		if p.stopped || p.resting {
			continue
		}
		var final bool
		cause := err
		if err == nil {
			cause = c.locate(p, index)
			final = cause != nil && !retriableCode(cause)
		} else if p.leader == nil {
			final = p.refused(err)
		}
		if final {
			parcels = append(parcels, c.fail(p, cause))
		} else if p.leader == nil {
			c.logRetry(p, cause)
			settled = false
		}
	}
	c.mu.Unlock()
	deliver(parcels)
	return settled
}

func (c *Consumer) metadataRequest() (*kmsg.MetadataRequest, []*partition) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	var parts []*partition
	asked := map[string]bool{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for tp, p := range c.parts {
		if p.stopped || p.resting {
			continue
		}
		parts = append(parts, p)
		if !asked[tp.Topic] {
			asked[tp.Topic] = true
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &tp.Topic})
		}
	}
	return req, parts
}

// metadata is an answer by topic name.
type metadata map[string]topicMetadata

type topicMetadata struct {
	id    [16]byte
	err   error
	parts map[int32]*kmsg.MetadataResponseTopicPartition
}

func indexMetadata(resp *kmsg.MetadataResponse) metadata {
	index := metadata{}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		parts := make(map[int32]*kmsg.MetadataResponseTopicPartition, len(t.Partitions))
		for i := range t.Partitions {
			parts[t.Partitions[i].Partition] = &t.Partitions[i]
		}
		index[*t.Topic] = topicMetadata{t.TopicID, kerr.ErrorForCode(t.ErrorCode), parts}
	}
	return index
}

// locate gives p its leader, or says why it has none. The caller holds mu.
func (c *Consumer) locate(p *partition, index metadata) error {
	var noID [16]byte
	t := index[p.Topic]
	found := t.parts[p.Partition]
	switch {
	case t.err != nil:
		return t.err
	case p.TopicID != noID && t.id != noID && t.id != p.TopicID:
		return ErrRecreated
	case found == nil:
		return kerr.UnknownTopicOrPartition
	case found.Leader < 0:
		return kerr.LeaderNotAvailable
	case found.LeaderEpoch >= 0 && found.LeaderEpoch < p.lastEpoch:
		return fmt.Errorf("stale metadata: %w", kerr.FencedLeaderEpoch)
	}
	if t.id != noID {
		p.TopicID = t.id
	}
	p.leaderEpoch = found.LeaderEpoch
	if l := c.leader(found.Leader); l != p.leader {
		p.setLeader(l)
	}
	return nil
}

// refused notes a request that got no answer, and reports whether p should give up.
func (p *partition) refused(err error) bool {
	if conn.Retriable(err) {
		p.refusals = 0
		return false
	}
	p.refusals++
	return p.refusals >= maxRefusals
}

// retriableCode reports whether a partition's error may pass, given fresh metadata.
func retriableCode(err error) bool {
	switch {
	case errors.Is(err, kerr.CorruptMessage): // retriable only for a producer
		return false
	case errors.Is(err, kerr.UnknownServerError), errors.Is(err, kerr.InconsistentTopicID), errors.Is(err, kerr.UnknownTopicID):
		return true
	}
	return kerr.IsRetriable(err)
}
