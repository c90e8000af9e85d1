package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Topic describes a topic that exists.
type Topic struct {
	ID         [16]byte // changes when the topic is deleted and created again
	Partitions int32
	Cluster    string // the ID of the cluster that has it
}

// Spec describes a topic to create.
type Spec struct {
	Name        string
	Partitions  int32
	Replication int16 // -1 or 0 for the broker's default
	Configs     map[string]string
}

// Topics describes the named topics. Missing ones are absent, and are never created by asking.
func (c *Client) Topics(ctx context.Context, names ...string) (map[string]Topic, error) {
	if len(names) == 0 {
		return map[string]Topic{}, nil
	}
	return c.topics(ctx, "describe topics "+list(names), names)
}

// AllTopics describes every topic that this client may see, except Kafka's own.
func (c *Client) AllTopics(ctx context.Context) (map[string]Topic, error) {
	return c.topics(ctx, "list topics", nil)
}

func (c *Client) topics(ctx context.Context, what string, names []string) (map[string]Topic, error) {
	var view metadata
	err := c.retry(ctx, what, func() (err error) {
		if view, err = describe(ctx, c.kafka, names); err != nil {
			return err
		}
		return c.confirmAbsence(ctx, view, names)
	})
	return view.topics, err
}

// metadata is one broker's view of some topics.
type metadata struct {
	brokers []int32
	topics  map[string]Topic
	// These name a partition without a leader, and one with a replica that is not in sync.
	leaderless, degraded error
}

// describe asks for all topics if names is nil.
func describe(ctx context.Context, broker kmsg.Requestor, names []string) (metadata, error) {
	answer, err := conn.FetchMetadata(ctx, broker, conn.MetadataQuery{Topics: names, All: names == nil})
	if err != nil {
		return metadata{}, err
	}
	view := metadata{brokers: answer.Brokers, topics: make(map[string]Topic, len(answer.Topics))}
	failed := failures{request: kmsg.Metadata}
	for _, name := range slices.Sorted(maps.Keys(answer.Topics)) {
		switch t := answer.Topics[name]; {
		case errors.Is(t.Err, kerr.UnknownTopicOrPartition), names == nil && t.Internal:
		case t.Err != nil:
			failed.add("topic "+name, t.Err, nil)
		default:
			view.topics[name] = Topic{ID: t.ID, Partitions: int32(len(t.Leaders)), Cluster: answer.Cluster}
			for partition, leader := range t.Leaders {
				if leader.Broker < 0 {
					view.leaderless = fmt.Errorf("%s/%d: %w", name, partition, kerr.LeaderNotAvailable)
				} else if leader.InSync < leader.Replicas {
					view.degraded = fmt.Errorf("%s/%d has %d of its %d replicas in sync", name, partition, leader.InSync, leader.Replicas)
				}
			}
		}
	}
	if failed.err != nil {
		return metadata{}, failed.err
	}
	return view, nil
}

// Create creates the topics that are missing, and waits until each partition has a leader. It leaves
// an existing topic as it is, and needs no right to create it.
func (c *Client) Create(ctx context.Context, specs ...Spec) error {
	if len(specs) == 0 {
		return nil
	}
	byName := make(map[string]Spec, len(specs))
	for _, s := range specs {
		byName[s.Name] = s
	}
	names := slices.Sorted(maps.Keys(byName))
	return c.retry(ctx, "create topics "+list(names), func() error {
		view, err := describe(ctx, c.kafka, names)
		if err != nil {
			return err
		}
		req := kmsg.NewPtrCreateTopicsRequest()
		req.TimeoutMillis = brokerTimeoutMillis
		for _, name := range names {
			if _, exists := view.topics[name]; !exists {
				req.Topics = append(req.Topics, byName[name].request())
			}
		}
		if len(req.Topics) > 0 {
			return c.create(ctx, req)
		}
		if view.leaderless != nil {
			return view.leaderless
		}
		return c.everyBroker(ctx, view.brokers, names, func(name string, exists bool, _ Topic) error {
			if !exists {
				return fmt.Errorf("topic %s: %w known to every broker", name, errNotYet)
			}
			return nil
		})
	})
}

// create returns errNotYet at best, so that the next attempt looks at the result.
func (c *Client) create(ctx context.Context, req *kmsg.CreateTopicsRequest) error {
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	failed := failures{request: kmsg.CreateTopics}
	for _, t := range resp.Topics {
		failed.ok("topic "+t.Topic, t.ErrorCode, t.ErrorMessage)
	}
	if failed.err != nil {
		return failed.err
	}
	return fmt.Errorf("topic %s: created, but %w visible", req.Topics[0].Topic, errNotYet)
}

func (s Spec) request() kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: s.Name, NumPartitions: s.Partitions, ReplicationFactor: s.Replication}
	if s.Replication == 0 {
		t.ReplicationFactor = -1
	}
	for _, key := range slices.Sorted(maps.Keys(s.Configs)) {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: kmsg.StringPtr(s.Configs[key])})
	}
	return t
}

// everyBroker checks each broker's view of the topics. Brokers learn of a change one by one, and the
// caller's next question may go to any of them. One that does not answer is passed over.
func (c *Client) everyBroker(ctx context.Context, brokers []int32, names []string, check func(name string, exists bool, t Topic) error) error {
	results := make(chan error, len(brokers))
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, id := range brokers {
		go func() {
			var failure error
			if view, err := describe(ctx, c.kafka.Broker(int(id)), names); err == nil {
				for _, name := range names {
					if t, exists := view.topics[name]; failure == nil {
						failure = check(name, exists, t)
					}
				}
			}
			results <- failure
		}()
	}
	var failure error
	for range brokers {
		if err := <-results; err != nil {
			failure = err
		}
	}
	return failure
}

// DeleteTopics deletes topics, and waits until the brokers no longer show them. A missing one is fine.
func (c *Client) DeleteTopics(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	what := "delete topics " + list(names)
	var before metadata
	err := c.retry(ctx, what, func() (err error) {
		if before, err = describe(ctx, c.kafka, names); err != nil {
			return err
		}
		req := kmsg.NewPtrDeleteTopicsRequest()
		req.TimeoutMillis, req.TopicNames = brokerTimeoutMillis, names
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
		}
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.DeleteTopics}
		for _, t := range resp.Topics {
			subject := "topic"
			if t.Topic != nil {
				subject += " " + *t.Topic
			}
			failed.ok(subject, t.ErrorCode, t.ErrorMessage)
		}
		return failed.err
	})
	if err != nil {
		return err
	}
	return c.retry(ctx, what, func() error {
		return c.everyBroker(ctx, before.brokers, names, func(name string, exists bool, t Topic) error {
			if exists && t.ID == before.topics[name].ID {
				return fmt.Errorf("topic %s: %w gone from every broker", name, errNotYet)
			}
			return nil
		})
	})
}
