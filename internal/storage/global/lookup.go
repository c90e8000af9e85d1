package global

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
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

	last := errNoAnswer
	var missingSince time.Time
	for ctx.Err() == nil {
		err := try(ctx, client)
		pause := max(b.view.Duration(config.RetryBackoffMs), time.Millisecond)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			continue
		case errors.Is(err, errNoTopic):
			if missingSince.IsZero() {
				missingSince = time.Now()
			} else if time.Since(missingSince) >= creationGrace {
				return err
			}
			pause = creationGrace / 4
		case !conn.Retriable(err):
			return conn.Explain(err)
		}
		last = err
		await.Sleep(ctx, pause)
	}
	switch {
	case parent.Err() != nil:
		return parent.Err()
	case errors.Is(last, errNoTopic):
		return last
	}
	return &timedOut{last: conn.Explain(last)}
}

func describe(ctx context.Context, client *kgo.Client, topic string) (*kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 {
		return nil, fmt.Errorf("the broker described %d topics when asked for one", len(resp.Topics))
	}
	t := &resp.Topics[0]
	switch err := kerr.ErrorForCode(t.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, errNoTopic
	case err != nil:
		return nil, err
	case len(t.Partitions) == 0:
		return nil, kerr.LeaderNotAvailable
	}
	return t, nil
}

func (b brokers) partitions(ctx context.Context, topic string) (info topicInfo, err error) {
	err = b.attempt(ctx, func(ctx context.Context, client *kgo.Client) error {
		t, err := describe(ctx, client, topic)
		if err == nil {
			info = topicInfo{t.TopicID, int32(len(t.Partitions))}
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
	for _, p := range t.Partitions {
		if p.Leader >= 0 && uint(p.Partition) < uint(len(offsets)) && offsets[p.Partition] < 0 {
			ask := kmsg.NewListOffsetsRequestTopicPartition()
			ask.Partition, ask.CurrentLeaderEpoch, ask.Timestamp = p.Partition, p.LeaderEpoch, int64(which)
			byLeader[p.Leader] = append(byLeader[p.Leader], ask)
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
				switch err := kerr.ErrorForCode(p.ErrorCode); {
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
