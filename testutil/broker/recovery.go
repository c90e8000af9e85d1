package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const recoveryTimeout = 10 * time.Minute

// settleTransactions repairs what kfake leaves undone after a crash. It treats
// open transactions as aborted but writes no markers, so readers would also hide
// their producers' later commits. And it would tell such a producer that its
// commit succeeded.
func (b *Broker) settleTransactions() error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.Dialer(b.listener.dialLocal),
		kgo.DisableClientMetrics(), kgo.RequestTimeoutOverhead(recoveryTimeout))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), recoveryTimeout)
	defer cancel()
	node := client.SeedBrokers()[0]

	producers, err := fenceProducers(ctx, node)
	if err != nil || producers == 0 {
		return err
	}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, node)
	if err != nil {
		return err
	}
	for _, t := range metadata.Topics {
		for _, p := range b.cluster.PartitionInfos(*t.Topic) {
			open, err := openTransactions(ctx, node, t, p.Partition, p.LogStartOffset, p.HighWatermark)
			for producer, epoch := range open {
				b.settings.logger.Warn("aborting a transaction that was open at the crash", "topic", *t.Topic, "partition", p.Partition)
				err = errors.Join(err, writeAbort(ctx, node, *t.Topic, p.Partition, producer, epoch))
			}
			if err != nil {
				return fmt.Errorf("topic %s, partition %d: %w", *t.Topic, p.Partition, err)
			}
		}
	}
	return nil
}

// fenceProducers fences every transactional producer, and returns how many there
// are. It bumps each epoch twice: a commit from one epoch back passes for a retry.
func fenceProducers(ctx context.Context, node *kgo.Broker) (int, error) {
	list, err := kmsg.NewPtrListTransactionsRequest().RequestWith(ctx, node)
	if err != nil {
		return 0, err
	}
	for _, txn := range list.TransactionStates {
		for range 2 {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = &txn.TransactionalID, 60_000
			resp, err := req.RequestWith(ctx, node)
			if err == nil {
				err = kerr.ErrorForCode(resp.ErrorCode)
			}
			if err != nil {
				return 0, fmt.Errorf("fence producer %q: %w", txn.TransactionalID, err)
			}
		}
	}
	return len(list.TransactionStates), kerr.ErrorForCode(list.ErrorCode)
}

// openTransactions returns the ID and epoch of each producer whose last
// transactional batch in a partition has no marker after it.
func openTransactions(ctx context.Context, node *kgo.Broker, t kmsg.MetadataResponseTopic, partition int32, offset, end int64) (map[int64]int16, error) {
	const transactional, control = 0x10, 0x20 // batch attributes
	open := make(map[int64]int16)
	for offset < end {
		want := kmsg.NewFetchRequestTopicPartition()
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = partition, offset, 8<<20
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: *t.Topic, TopicID: t.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		resp, err := req.RequestWith(ctx, node)
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions[0].RecordBatches) == 0 {
			return nil, fmt.Errorf("offset %d cannot be read, although the log ends at %d", offset, end)
		}
		for raw := resp.Topics[0].Partitions[0].RecordBatches; len(raw) > 0; {
			var batch kmsg.RecordBatch
			if err := batch.ReadFrom(raw); err != nil {
				return nil, fmt.Errorf("offset %d: %w", offset, err)
			}
			if batch.Attributes&control != 0 {
				delete(open, batch.ProducerID)
			} else if batch.Attributes&transactional != 0 {
				open[batch.ProducerID] = batch.ProducerEpoch
			}
			offset = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
			raw = raw[12+batch.Length:] // Length excludes itself and the offset
		}
	}
	return open, nil
}

func writeAbort(ctx context.Context, node *kgo.Broker, topic string, partition int32, producer int64, epoch int16) error {
	marker := kmsg.NewWriteTxnMarkersRequestMarker()
	marker.ProducerID, marker.ProducerEpoch = producer, epoch
	marker.Topics = []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{partition}}}
	req := kmsg.NewPtrWriteTxnMarkersRequest()
	req.Markers = append(req.Markers, marker)
	resp, err := req.RequestWith(ctx, node)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Markers[0].Topics[0].Partitions[0].ErrorCode)
}
