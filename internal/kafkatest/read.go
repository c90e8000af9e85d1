package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ReadAll returns a topic's committed records, ordered by partition and offset.
// It stops at each partition's last stable offset rather than wait for an open
// transaction. Kafka shows a transaction a moment after its commit returns, so
// poll for such records.
func (c *Cluster) ReadAll(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	client := c.newClient(t)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	var records []*kgo.Record
	require.NoError(t, retry(ctx, func() error {
		records = nil
		id, partitions, err := locate(ctx, client, topic)
		if err != nil {
			return err
		}
		for _, p := range partitions {
			read, err := readPartition(ctx, client, topic, id, p)
			if err != nil {
				return fmt.Errorf("partition %d: %w", p.index, err)
			}
			records = append(records, read...)
		}
		return nil
	}), "read topic %s", topic)
	return records
}

type partition struct {
	index, leader int32
	start         int64
}

// locate returns a topic's ID and partitions, in order. It asks each leader for
// the start offset, so success also means that the leaders are serving.
func locate(ctx context.Context, client *kgo.Client, topic string) (id [16]byte, partitions []partition, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return id, nil, err
	}
	info := resp.Topics[0]
	if err := kerr.ErrorForCode(info.ErrorCode); err != nil {
		return id, nil, err
	}
	for _, p := range info.Partitions {
		if p.Leader < 0 {
			return id, nil, kerr.LeaderNotAvailable
		}
		start, err := startOffset(ctx, client.Broker(int(p.Leader)), topic, p.Partition)
		if err != nil {
			return id, nil, err
		}
		partitions = append(partitions, partition{p.Partition, p.Leader, start})
	}
	slices.SortFunc(partitions, func(a, b partition) int { return cmp.Compare(a.index, b.index) })
	return info.TopicID, partitions, nil
}

func startOffset(ctx context.Context, leader *kgo.Broker, topic string, index int32) (int64, error) {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.Timestamp = index, -2
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// readPartition uses raw fetches, since a consumer cannot tell that it has
// reached an end made of markers or aborted records.
func readPartition(ctx context.Context, client *kgo.Client, topic string, id [16]byte, p partition) ([]*kgo.Record, error) {
	var records []*kgo.Record
	for offset, end := p.start, int64(-1); end < 0 || offset < end; {
		want := kmsg.NewFetchRequestTopicPartition()
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = p.index, offset, 8<<20
		req := kmsg.NewPtrFetchRequest()
		req.IsolationLevel = 1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		resp, err := req.RequestWith(ctx, client.Broker(int(p.leader)))
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
			return nil, fmt.Errorf("no answer for offset %d", offset)
		}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
			Topic: topic, Partition: p.index, Offset: offset, IsolationLevel: kgo.ReadCommitted(),
		}, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if errors.Is(got.Err, kerr.OffsetOutOfRange) { // worth a retry from the new start
			return nil, fmt.Errorf("offset %d was purged during the read", offset)
		}
		if got.Err != nil {
			return nil, got.Err
		}
		if end < 0 {
			end = got.LastStableOffset
		}
		if next <= offset && offset < end {
			return nil, fmt.Errorf("no progress at offset %d of %d", offset, end)
		}
		records, offset = append(records, got.Records...), next
	}
	return records, nil
}
