package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Which selects one of a partition's offsets.
type Which int

// The offsets that bound a partition.
const (
	Start     Which = iota // of the first record that is kept
	End                    // the high watermark
	StableEnd              // the last stable offset: where the first open transaction begins
)

// Special timestamps and isolation levels of ListOffsets.
const (
	earliest, latest               = -2, -1
	readUncommitted, readCommitted = 0, 1
)

// Offsets returns an offset for each of tps. A topic that is missing is waited for.
func (c *Client) Offsets(ctx context.Context, which Which, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	switch which {
	case Start:
		return c.listOffsets(ctx, earliest, readUncommitted, tps)
	case StableEnd:
		return c.listOffsets(ctx, latest, readCommitted, tps)
	default:
		return c.listOffsets(ctx, latest, readUncommitted, tps)
	}
}

// OffsetsAt returns, for each of tps, the offset of the first record whose timestamp is t or later,
// or -1 if there is none.
func (c *Client) OffsetsAt(ctx context.Context, t time.Time, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	return c.listOffsets(ctx, max(t.UnixMilli(), 0), readUncommitted, tps)
}

func (c *Client) listOffsets(ctx context.Context, timestamp int64, isolation int8, tps []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	offsets := make(map[record.TopicPartition]int64, len(tps))
	if len(tps) == 0 {
		return offsets, nil
	}
	topics, partitions := conn.ByTopic(tps)
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for _, topic := range topics {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, partition := range partitions[topic] {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = partition, timestamp
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	err := c.retry(ctx, "list offsets of "+list(topics), func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.ListOffsets}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if tp := (record.TopicPartition{Topic: t.Topic, Partition: p.Partition}); failed.ok(tp.String(), p.ErrorCode, nil) {
					offsets[tp] = p.Offset
				}
			}
		}
		for _, tp := range tps {
			if _, ok := offsets[tp]; !ok && failed.err == nil {
				return fmt.Errorf("%s: %w in the broker's answer", tp, errNotYet)
			}
		}
		return failed.err
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// Purge deletes each partition's records below the given offset.
func (c *Client) Purge(ctx context.Context, below map[record.TopicPartition]int64) error {
	topics, partitions := conn.ByTopic(slices.Collect(maps.Keys(below)))
	req := kmsg.NewPtrDeleteRecordsRequest()
	req.TimeoutMillis = brokerTimeoutMillis
	for _, topic := range topics {
		t := kmsg.DeleteRecordsRequestTopic{Topic: topic}
		for _, partition := range partitions[topic] {
			// Kafka takes -1 to mean everything, where a caller means that nothing is committed.
			if offset := below[record.TopicPartition{Topic: topic, Partition: partition}]; offset > 0 {
				t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: offset})
			}
		}
		if len(t.Partitions) > 0 {
			req.Topics = append(req.Topics, t)
		}
	}
	if len(req.Topics) == 0 {
		return nil
	}
	return c.retry(ctx, "purge records of "+list(topics), func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.DeleteRecords}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				failed.ok(record.TopicPartition{Topic: t.Topic, Partition: p.Partition}.String(), p.ErrorCode, nil)
			}
		}
		return failed.err
	})
}
