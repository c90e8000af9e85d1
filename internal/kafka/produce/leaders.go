package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// deletionGrace is how long brokers must deny a topic before its records fail. One may only be behind the others.
const deletionGrace = 10 * time.Second

// followLeaders reads the topics' metadata when it is stale, and every metadata.max.age.ms, until the
// session ends. It asks through the session's client, which thereby learns the brokers' addresses.
func (s *session) followLeaders() {
	p := s.p
	for ok := true; ok; ok = await.Sleep(s.ctx, min(p.backoff, p.metadataAge)+time.Millisecond) {
		select {
		case <-s.stale:
		case <-time.After(max(p.metadataAge, minBackoff)):
		case <-s.ctx.Done():
			return
		}
		topics := s.knownTopics()
		if len(topics) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(s.ctx, p.requestTimeout)
		metadata, err := conn.FetchMetadata(ctx, s.client, conn.MetadataQuery{Topics: slices.Sorted(maps.Keys(topics))})
		cancel()
		if err == nil {
			for name, t := range topics {
				m, err := metadata.Topic(name)
				s.update(t, m, err)
			}
		}
		await.Signal(s.wake) // A partition that still has no leader asks again.
	}
}

// OnBrokerDisconnect is the client's hook. With acks=0, a broker that no longer leads a partition says so
// only by closing the connection.
func (s *session) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) {
	if s.p.acks == 0 {
		await.Signal(s.stale)
	}
}

// update takes a topic's metadata, or the broker's error for it.
func (s *session) update(t *topic, m conn.TopicMetadata, err error) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	defer await.Signal(s.wake)
	switch missing := errors.Is(err, kerr.UnknownTopicOrPartition); {
	case missing && t.missingSince.IsZero():
		t.missingSince = time.Now()
	case missing && time.Since(t.missingSince) >= deletionGrace:
		s.abandon(t, fmt.Errorf("the topic has been deleted: %w", err))
	case err != nil:
	case m.ID != t.id && m.ID != [16]byte{} && t.id != [16]byte{}:
		s.abandon(t, fmt.Errorf("the topic has been deleted and made again: %w", kerr.UnknownTopicID))
	default:
		t.missingSince = time.Time{}
		t.setLeaders(m.Leaders)
	}
}

// abandon fails a topic's records for the rest of the session, and a transaction that may have written to it.
func (s *session) abandon(t *topic, cause error) {
	s.outdated.Store(true)
	for _, q := range t.queues {
		if q.broken = cause; s.p.txnID != "" && s.p.produced && s.p.failure == nil && q.sequence > 0 {
			s.p.failure = &RecordError{TopicPartition: q.name(), Err: cause}
		}
	}
}

// setLeaders never lowers the partition count, which only a broker that is behind would.
func (t *topic) setLeaders(leaders map[int32]conn.Leader) {
	for len(t.queues) < len(leaders) {
		t.queues = append(t.queues, &queue{topic: t, partition: int32(len(t.queues)), leader: -1, leaderEpoch: -1, end: -1})
	}
	var led []int32
	for _, q := range t.queues {
		if l, ok := leaders[q.partition]; ok {
			q.leader, q.leaderEpoch = l.Broker, l.Epoch
		}
		if q.leader >= 0 {
			led = append(led, q.partition)
		}
	}
	t.led.Store(&led)
	t.partitions.Store(int32(len(t.queues)))
}
