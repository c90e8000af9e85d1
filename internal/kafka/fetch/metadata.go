package fetch

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/kafka/codes"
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
		case <-c.needLeader:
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
	topics, parts := c.subscribed()
	if len(parts) == 0 {
		return true
	}
	metadata, err := conn.FetchMetadata(c.ctx, c.clients[catchUp], conn.MetadataQuery{Topics: topics})
	if c.ctx.Err() != nil {
		return true
	}

	var deliveries []pendingDelivery
	settled := true
	c.mu.Lock()
	for _, p := range parts {
		if p.stopped || p.backingOff {
			continue
		}
		var final bool
		cause := err
		if err == nil {
			cause = c.locate(p, metadata.Topics[p.Topic])
			final = cause != nil && !retriableCode(cause)
		} else if p.leader == nil {
			final = p.refused(err)
		}
		if final {
			deliveries = append(deliveries, c.fail(p, cause))
		} else if p.leader == nil {
			c.logRetry(p, cause)
			settled = false
		}
	}
	c.mu.Unlock()
	deliver(deliveries)
	return settled
}

// subscribed lists the partitions that are neither stopped nor backing off, and their topics.
func (c *Consumer) subscribed() (topics []string, parts []*partition) {
	asked := map[string]bool{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for tp, p := range c.parts {
		if p.stopped || p.backingOff {
			continue
		}
		parts = append(parts, p)
		if !asked[tp.Topic] {
			asked[tp.Topic] = true
			topics = append(topics, tp.Topic)
		}
	}
	return topics, parts
}

// locate gives p its leader, or says why it has none. The caller holds mu.
func (c *Consumer) locate(p *partition, t conn.TopicMetadata) error {
	var noID [16]byte
	found, exists := t.Leaders[p.Partition]
	switch {
	case t.Err != nil:
		return t.Err
	case p.TopicID != noID && t.ID != noID && t.ID != p.TopicID:
		return ErrRecreated
	case !exists:
		return kerr.UnknownTopicOrPartition
	case found.Broker < 0:
		return kerr.LeaderNotAvailable
	case found.Epoch >= 0 && found.Epoch < p.Epoch.Wire():
		return fmt.Errorf("stale metadata: %w", kerr.FencedLeaderEpoch)
	}
	if t.ID != noID {
		p.TopicID = t.ID
	}
	if p.following && found.Broker == p.leaderID && found.Epoch == p.leaderEpoch {
		return nil
	}
	p.leaderID, p.leaderEpoch, p.following = found.Broker, found.Epoch, false
	if l := c.leader(found.Broker); l != p.leader {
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
func retriableCode(err error) bool { return codes.CallsFor(err, codes.Retry, codes.Refresh) }
