package produce

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// describeTimeout bounds an optional look at a setting of a topic or broker.
const describeTimeout = 2 * time.Second

// topic is what a session knows of one topic.
type topic struct {
	name string
	// limit is the largest batch: the lesser of max.request.size and the topic's max.message.bytes.
	limit int
	// limitKnown is false if the topic's own limit cannot be read. A partition then has one batch in flight at a time.
	limitKnown bool
	id         [16]byte
	// partitions is their count, and led lists those that have a leader.
	partitions     atomic.Int32
	led            atomic.Pointer[[]int32]
	nextRoundRobin atomic.Uint32
	// Records that may go anywhere go to one partition until they have filled a batch.
	stickyTurn  atomic.Uint32
	stickyBytes atomic.Int64

	// Producer.mu guards the rest.
	queues       []*queue // by partition
	fit          int      // the bytes that a batch of several records is kept to
	missingSince time.Time
}

// load is one attempt to learn a topic's partitions. It outlives callers that give up.
type load struct {
	done chan struct{}
	err  error
}

// partitionCount is a cached answer of Partitions.
type partitionCount struct {
	n  int32
	at time.Time
}

// Partitions returns a topic's partition count, at most metadata.max.age.ms old. It waits at most
// max.block.ms for a topic that is missing.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	if v, ok := p.counts.Load(topic); ok {
		if count, _ := v.(partitionCount); time.Since(count.at) < p.metadataAge {
			return count.n, nil
		}
	}
	ctx, cancel := p.bound(ctx, time.Now().Add(p.maxBlock))
	defer cancel()
	var found conn.TopicMetadata
	err := p.retry(ctx, fmt.Sprintf("find the partitions of topic %q", topic), func() (err error) {
		found, err = p.lookUp(ctx, topic)
		return err
	})
	return int32(len(found.Leaders)), err
}

// lookUp asks a broker for a topic's metadata. Like Java's producer, it lets the broker
// create the topic if auto.create.topics.enable is on.
func (p *Producer) lookUp(ctx context.Context, name string) (conn.TopicMetadata, error) {
	metadata, err := conn.FetchMetadata(ctx, p.control, conn.MetadataQuery{Topics: []string{name}, Create: true})
	if err != nil {
		return conn.TopicMetadata{}, err
	}
	t, err := metadata.Topic(name)
	if err != nil {
		return conn.TopicMetadata{}, err
	}
	p.noteLeaders(ctx, name, t, false)
	p.counts.Store(name, partitionCount{int32(len(t.Leaders)), time.Now()})
	return t, nil
}

// describeLimit returns the largest batch to build for a topic. Batches can outgrow batch.size, so
// they must be kept from outgrowing the topic's limit. Without the right to read it, the limit is ours alone.
func (p *Producer) describeLimit(ctx context.Context, name string) (limit int, known bool) {
	if limit, err := p.describeSetting(ctx, kmsg.ConfigResourceTypeTopic, name, "max.message.bytes"); err == nil {
		return min(limit, p.maxRequest), true
	}
	return p.maxRequest, false
}

// describeSetting reads a numeric setting of a topic or broker.
func (p *Producer) describeSetting(ctx context.Context, kind kmsg.ConfigResourceType, name, key string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: []string{key}}}
	resp, err := req.RequestWith(ctx, p.control)
	if err != nil {
		return 0, err
	}
	for _, resource := range resp.Resources {
		if err := codes.Err(kmsg.DescribeConfigs, resource.ErrorCode); err != nil {
			return 0, err
		}
		for _, c := range resource.Configs {
			if c.Name == key && c.Value != nil {
				return strconv.Atoi(*c.Value)
			}
		}
	}
	return 0, fmt.Errorf("the broker does not show %s", key)
}

func (s *session) known(name string) *topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[name]
}

func (s *session) knownTopics() map[string]*topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.topics)
}

// await returns a topic once it is known to have more than the given partition.
func (s *session) await(ctx context.Context, name string, partition int32) (*topic, error) {
	var t *topic
	err := s.p.retry(ctx, "wait for the topic's metadata", func() error {
		for {
			if t = s.known(name); t != nil && t.partitions.Load() > partition {
				return nil
			}
			l := s.startLoad(name)
			select {
			case <-l.done:
			case <-ctx.Done():
				return ctx.Err()
			}
			if s.ctx.Err() != nil {
				return context.Cause(s.ctx)
			}
			if l.err != nil {
				return l.err
			}
			if n := s.known(name).partitions.Load(); n <= partition {
				return fmt.Errorf("the topic has %d partitions: %w", n, kerr.UnknownTopicOrPartition)
			}
		}
	})
	return t, err
}

func (s *session) startLoad(name string) *load {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.loading[name]; l != nil {
		return l
	}
	l := &load{done: make(chan struct{})}
	s.loading[name] = l
	go func() {
		defer close(l.done)
		l.err = s.load(name)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.loading, name)
	}()
	return l
}

func (s *session) load(name string) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.p.requestTimeout)
	defer cancel()
	m, err := s.p.lookUp(ctx, name)
	if err != nil {
		return err
	}
	if t := s.known(name); t != nil {
		s.update(t, m, nil)
		return nil
	}
	t := &topic{name: name, id: m.ID}
	if t.limit, t.limitKnown = s.p.describeLimit(ctx, name); s.p.batchSize > 0 {
		t.fit = t.limit - lengthPrefix
	}
	t.stickyTurn.Store(rand.Uint32() >> 1)
	t.setLeaders(m.Leaders)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[name] = t
	return nil
}
