package global

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// lookup asks a cluster about topics. Each call is one attempt: it keeps trying for
// default.api.timeout.ms, and then returns a *timedOut.
type lookup interface {
	partitions(ctx context.Context, topic string) (topicInfo, error)
	// offsets returns one offset for each of a topic's first n partitions.
	offsets(ctx context.Context, topic string, n int32, which bound) ([]int64, error)
}

type topicInfo struct {
	id         [16]byte
	partitions int32
}

// bound is an end of a log, as ListOffsets spells it.
type bound int64

const (
	logEnd   bound = -1 // the last stable offset under read_committed
	logStart bound = -2
)

// creationGrace is how long a topic may seem missing, as brokers learn of a new one with a delay.
const creationGrace = 200 * time.Millisecond

var (
	errNoTopic  = errors.New("the topic does not exist; create it first")
	errNoAnswer = errors.New("the broker did not answer")
)

// brokers is the lookup of a real cluster.
type brokers struct {
	view     config.View
	env      conn.Env
	clientID string
}

// attempt repeats try until it succeeds, fails for good or runs out of time. Each attempt has a
// client of its own, without retries: an old one would answer from its cache, or queue requests
// behind one that hangs.
func (b brokers) attempt(parent context.Context, try func(context.Context, *kgo.Client) error) error {
	client, err := conn.NewClient(b.view, b.env, b.clientID, kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(parent, b.view.Duration(config.DefaultAPITimeoutMs))
	defer cancel()

	var missingSince time.Time
	err = retry.Policy{
		Wait: max(b.view.Duration(config.RetryBackoffMs), time.Millisecond),
		WaitAfter: func(err error) time.Duration {
			if errors.Is(err, errNoTopic) {
				return creationGrace / 4
			}
			return 0
		},
		Retriable: func(err error) bool {
			if !errors.Is(err, errNoTopic) {
				return conn.Retriable(err)
			}
			if missingSince.IsZero() {
				missingSince = time.Now()
			}
			return time.Since(missingSince) < creationGrace
		},
	}.Do(ctx, func() error { return try(ctx, client) })
	switch interrupted, ok := errors.AsType[*retry.Interrupted](err); {
	case !ok:
		return conn.Explain(err)
	case parent.Err() != nil:
		return parent.Err()
	case errors.Is(interrupted.Last, errNoTopic):
		return interrupted.Last
	default:
		return &timedOut{last: conn.Explain(cmp.Or(interrupted.Last, errNoAnswer))}
	}
}

func describe(ctx context.Context, client *kgo.Client, topic string) (conn.TopicMetadata, error) {
	metadata, err := conn.FetchMetadata(ctx, client, conn.MetadataQuery{Topics: []string{topic}})
	if err != nil {
		return conn.TopicMetadata{}, err
	}
	t, err := metadata.Topic(topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = errNoTopic
	}
	return t, err
}

func (b brokers) partitions(ctx context.Context, topic string) (info topicInfo, err error) {
	err = b.attempt(ctx, func(ctx context.Context, client *kgo.Client) error {
		t, err := describe(ctx, client, topic)
		if err == nil {
			info = topicInfo{t.ID, int32(len(t.Leaders))}
		}
		return err
	})
	return info, err
}

func (b brokers) offsets(ctx context.Context, topic string, n int32, which bound) ([]int64, error) {
	offsets := make([]int64, n)
	for p := range offsets {
		offsets[p] = -1
	}
	err := b.attempt(ctx, func(ctx context.Context, client *kgo.Client) error {
		return b.fillOffsets(ctx, client, topic, which, offsets)
	})
	if late, ok := errors.AsType[*timedOut](err); ok {
		late.partitions = unknown(offsets)
	}
	return offsets, err
}

func unknown(offsets []int64) (partitions []int32) {
	for p, offset := range offsets {
		if offset < 0 {
			partitions = append(partitions, int32(p))
		}
	}
	return partitions
}

// fillOffsets asks all leaders at once for the offsets that are still negative.
func (b brokers) fillOffsets(ctx context.Context, client *kgo.Client, topic string, which bound, offsets []int64) error {
	t, err := describe(ctx, client, topic)
	if err != nil {
		return err
	}
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range unknown(offsets) {
		if leader, ok := t.Leaders[p]; ok && leader.Broker >= 0 {
			ask := kmsg.NewListOffsetsRequestTopicPartition()
			ask.Partition, ask.CurrentLeaderEpoch, ask.Timestamp = p, leader.Epoch, int64(which)
			byLeader[leader.Broker] = append(byLeader[leader.Broker], ask)
		}
	}
	var group errgroup.Group
	answers := make(chan []kmsg.ListOffsetsResponseTopic, len(byLeader))
	for leader, asks := range byLeader {
		req := kmsg.NewPtrListOffsetsRequest()
		req.ReplicaID = -1
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: asks}}
		if readsCommitted(b.view) {
			req.IsolationLevel = 1
		}
		group.Go(func() error {
			resp, err := req.RequestWith(ctx, client.Broker(int(leader)))
			if err == nil {
				answers <- resp.Topics
			}
			return err
		})
	}
	failure := group.Wait()
	close(answers)
	for topics := range answers {
		for _, t := range topics {
			for _, p := range t.Partitions {
				switch err := codes.Err(kmsg.ListOffsets, p.ErrorCode); {
				case err == nil && uint(p.Partition) < uint(len(offsets)):
					offsets[p.Partition] = p.Offset
				case err != nil && (failure == nil || !conn.Retriable(err)):
					failure = fmt.Errorf("partition %d: %w", p.Partition, err)
				}
			}
		}
	}
	if failure == nil && len(unknown(offsets)) > 0 {
		return kerr.LeaderNotAvailable
	}
	return failure
}

func readsCommitted(view config.View) bool {
	return view.String(config.IsolationLevel) == "read_committed"
}
