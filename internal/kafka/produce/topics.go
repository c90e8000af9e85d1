package produce

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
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
	// splitter is nil unless the topic's own limit is unknown.
	splitter *splitter
	// partitions is the count that the session's client works with, or 0 before it has one.
	partitions     atomic.Int32
	changed        chan struct{} // signalled when partitions changes
	nextRoundRobin atomic.Uint32
	batching       // guarded by Producer.mu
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
	var n int32
	err := p.retry(ctx, fmt.Sprintf("find the partitions of topic %q", topic), func() (err error) {
		n, err = p.lookUp(ctx, topic)
		return err
	})
	return n, err
}

// lookUp asks a broker for a topic's partition count. Like Java's producer, it lets the broker
// create the topic if auto.create.topics.enable is on.
func (p *Producer) lookUp(ctx context.Context, name string) (int32, error) {
	metadata, err := conn.FetchMetadata(ctx, p.control, conn.MetadataQuery{Topics: []string{name}, Create: true})
	if err != nil {
		return 0, err
	}
	t, err := metadata.Topic(name)
	if err != nil {
		return 0, err
	}
	n := int32(len(t.Leaders))
	p.noteLeaders(ctx, name, t, false)
	p.counts.Store(name, partitionCount{n, time.Now()})
	return n, nil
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

// batchLimit is the client's hard limit on a topic's batches.
func (s *session) batchLimit(name string) int32 {
	limit := s.p.maxRequest
	if t := s.known(name); t != nil {
		limit = t.limit
	}
	return int32(max(limit, minBatchLimit))
}

// await returns a topic once the client knows that it has more than the given partition.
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
	n, err := s.p.lookUp(ctx, name)
	if err != nil {
		return err
	}
	t := s.known(name)
	if t == nil {
		limit, known := s.p.describeLimit(ctx, name)
		t = &topic{name: name, limit: limit, changed: make(chan struct{}, 1), batching: newBatching()}
		if !known && s.p.canSplit() {
			t.splitter = &splitter{session: s, topic: name, settled: make(chan struct{}, 1)}
		}
		s.mu.Lock()
		s.topics[name] = t
		s.mu.Unlock()
	}
	return s.loadIntoClient(ctx, t, n)
}

// loadIntoClient waits until the client knows n partitions of t. The client loads a topic only for a record,
// and shows its count only to a partitioner, so it is given records that the partitioner refuses.
//
// Real records must never be the ones that load a topic. The client sends those before it lists
// their partitions, and a commit in between would find none, abort, and report success.
func (s *session) loadIntoClient(ctx context.Context, t *topic, n int32) error {
	var refused atomic.Bool
	refused.Store(true)
	for {
		have := t.partitions.Load()
		if have >= n {
			return nil
		}
		if have > 0 {
			s.client.ForceMetadataRefresh()
		}
		if refused.Swap(false) {
			s.client.TryProduce(context.Background(), &kgo.Record{Topic: t.name, Partition: probe},
				func(*kgo.Record, error) { refused.Store(true) })
		}
		select {
		case <-t.changed:
		case <-time.After(2 * minBackoff):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
