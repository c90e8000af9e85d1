package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// leaderAge bounds how long a broker that does not know of its successor is taken for the leader.
const leaderAge = 3 * time.Second

// ConfirmedOffsets is Offsets, raised to what a fetch at each of them shows. It needs the Read ACL.
//
// Neither answer is enough alone. A listing names no leader epoch, so a deposed leader can give one.
// A fetch is fenced by the epoch, but a new leader answers it while its high watermark still lags.
func (c *Client) ConfirmedOffsets(ctx context.Context, which Which, tps []record.TopicPartition) (offsets map[record.TopicPartition]int64, err error) {
	topics, _ := conn.ByTopic(tps)
	if offsets, err = c.Offsets(ctx, which, tps); err != nil {
		return nil, err
	}
	var failure error
	unconfirmed := c.retry(ctx, "confirm offsets of "+list(topics), func() error {
		if failure != nil {
			if offsets, err = c.Offsets(ctx, which, tps); err != nil {
				return nil //nolint:nilerr // The listing has had its own retries.
			}
		}
		if failure = c.confirm(ctx, which, offsets); failure != nil {
			c.leaders.forget()
		}
		return failure
	})
	if unconfirmed != nil {
		return nil, unconfirmed
	}
	return offsets, err
}

// confirm fetches from each leader, and raises offsets.
func (c *Client) confirm(ctx context.Context, which Which, offsets map[record.TopicPartition]int64) error {
	tps := slices.Collect(maps.Keys(offsets))
	leaders, err := c.leaders.find(ctx, c.kafka, tps)
	if err != nil {
		return err
	}
	byBroker := map[int32][]record.TopicPartition{}
	for tp, l := range leaders {
		byBroker[l.Broker] = append(byBroker[l.Broker], tp)
	}
	var fetches errgroup.Group
	var mu sync.Mutex
	listed := maps.Clone(offsets)
	for broker, led := range byBroker {
		fetches.Go(func() error {
			// A broker may leave out the partitions that follow a batch.
			for len(led) > 0 {
				req := smallestFetch(led, leaders, listed)
				if which == StableEnd {
					req.IsolationLevel = readCommitted
				}
				resp, err := req.RequestWith(ctx, c.kafka.Broker(int(broker)))
				if err != nil {
					return err
				}
				shown, err := offsetsIn(resp, req, which)
				if err != nil {
					return err
				}
				mu.Lock()
				for tp, offset := range shown {
					offsets[tp] = max(offsets[tp], offset)
				}
				mu.Unlock()
				asked := len(led)
				if led = slices.DeleteFunc(led, func(tp record.TopicPartition) bool { _, ok := shown[tp]; return ok }); len(led) == asked {
					return fmt.Errorf("%s: %w in the broker's answer", led[0], errNotYet)
				}
			}
			return nil
		})
	}
	return fetches.Wait()
}

func smallestFetch(tps []record.TopicPartition, leaders map[record.TopicPartition]leader, at map[record.TopicPartition]int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.MaxBytes = -1, -1, 1<<30 // The partitions' limits keep it to one batch.
	topics, partitions := conn.ByTopic(tps)
	for _, topic := range topics {
		t := kmsg.FetchRequestTopic{Topic: topic}
		for _, partition := range partitions[topic] {
			tp, p := record.TopicPartition{Topic: topic, Partition: partition}, kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = partition, at[tp], leaders[tp].Epoch, 1
			t.TopicID, t.Partitions = leaders[tp].topicID, append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

func offsetsIn(resp *kmsg.FetchResponse, req *kmsg.FetchRequest, which Which) (map[record.TopicPartition]int64, error) {
	failed := failures{request: kmsg.Fetch}
	failed.ok("fetch", resp.ErrorCode, nil)
	names, offsets := map[[16]byte]string{}, map[record.TopicPartition]int64{}
	for _, t := range req.Topics {
		names[t.TopicID] = t.Topic
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			tp := record.TopicPartition{Topic: cmp.Or(t.Topic, names[t.TopicID]), Partition: p.Partition}
			if p.ErrorCode == kerr.OffsetOutOfRange.Code {
				return nil, fmt.Errorf("%s: the listed offset is %w one that its log has", tp, errNotYet)
			}
			if failed.ok(tp.String(), p.ErrorCode, nil) {
				offsets[tp] = [...]int64{Start: p.LogStartOffset, End: p.HighWatermark, StableEnd: p.LastStableOffset}[which]
			}
		}
	}
	return offsets, failed.err
}

type leader struct {
	conn.Leader
	topicID [16]byte
	asOf    time.Time
}

// leaderCache has the latest leader that any broker has named for each partition.
type leaderCache struct {
	mu    sync.Mutex
	known map[record.TopicPartition]leader
}

func (l *leaderCache) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known = nil
}

func (l *leaderCache) find(ctx context.Context, from kmsg.Requestor, tps []record.TopicPartition) (map[record.TopicPartition]leader, error) {
	found, fresh := make(map[record.TopicPartition]leader, len(tps)), true
	l.mu.Lock()
	for _, tp := range tps {
		found[tp] = l.known[tp]
		fresh = fresh && time.Since(found[tp].asOf) < leaderAge
	}
	l.mu.Unlock()
	if fresh {
		return found, nil
	}
	topics, _ := conn.ByTopic(tps)
	metadata, err := conn.FetchMetadata(ctx, from, conn.MetadataQuery{Topics: topics})
	if err != nil {
		return nil, err
	}
	for tp, old := range found {
		t, err := metadata.Topic(tp.Topic)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tp, err)
		}
		named, exists := t.Leaders[tp.Partition]
		if !old.asOf.IsZero() && old.topicID == t.ID && old.Epoch > named.Epoch {
			named = old.Leader
		} else if !exists || named.Broker < 0 {
			return nil, fmt.Errorf("%s has %w a leader", tp, errNotYet)
		}
		found[tp] = leader{named, t.ID, time.Now()}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known == nil {
		l.known = map[record.TopicPartition]leader{}
	}
	maps.Copy(l.known, found)
	return found, nil
}
