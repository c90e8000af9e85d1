package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/interop/observe"
)

// start is the time of the first records. It is on the hour, and within a topic's retention.
var start = time.Now().Add(-3 * time.Hour).Truncate(time.Hour)

// input is a topic's contents.
type input struct {
	partitions int32
	write      func(ctx context.Context, broker, topic string) error
}

func number(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(i)) }

// keyed has n records, each with its own key and a millisecond after the last. change may alter each.
func keyed(partitions int32, n int, change func(i int, r *kgo.Record)) input {
	return input{partitions, func(ctx context.Context, broker, topic string) error {
		client, err := observe.NewClient(broker, kgo.DefaultProduceTopic(topic), kgo.MaxBufferedBytes(32<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
		if err != nil {
			return err
		}
		defer client.Close()
		outcome := kgo.AbortingFirstErrPromise(client)
		for i := range n {
			r := &kgo.Record{Key: number(i), Value: []byte("v"), Timestamp: start.Add(time.Duration(i) * time.Millisecond)}
			if change != nil {
				change(i, r)
			}
			client.Produce(ctx, r, outcome.Promise())
		}
		return outcome.Err()
	}}
}

// batched has one batch in each partition, of n records of that size, a second apart. The
// partitions take the codecs in turn.
func batched(partitions int32, n, size int, codecs ...kgo.CompressionCodec) input {
	return input{partitions, func(ctx context.Context, broker, topic string) error {
		client, err := observe.NewClient(broker)
		if err != nil {
			return err
		}
		defer client.Close()
		metadata := kmsg.NewPtrMetadataRequest()
		metadata.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		described, err := metadata.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		batches := make([][]byte, len(codecs))
		for i, codec := range codecs {
			if batches[i], err = encodeBatch(n, size, codec); err != nil {
				return err
			}
		}
		for _, p := range described.Topics[0].Partitions {
			req := kmsg.NewPtrProduceRequest()
			req.Acks, req.TimeoutMillis = -1, int32(patience.Milliseconds())
			req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: described.Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{
				{Partition: p.Partition, Records: batches[int(p.Partition)%len(batches)]},
			}}}
			resp, err := req.RequestWith(ctx, client.Broker(int(p.Leader)))
			if err == nil {
				err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

// encodeBatch builds a batch itself, since a client would limit its size before compression.
func encodeBatch(n, size int, codec kgo.CompressionCodec) ([]byte, error) {
	b := kmsg.RecordBatch{
		Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(n), LastOffsetDelta: int32(n - 1),
		FirstTimestamp: start.UnixMilli(), MaxTimestamp: start.UnixMilli() + int64(n-1)*1000,
	}
	value := bytes.Repeat([]byte("v"), size)
	for i := range n {
		r := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i) * 1000, Key: number(i % batchKeys), Value: value}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		return nil, err
	}
	if compressor != nil {
		var used kgo.CompressionCodecType
		b.Records, used = compressor.Compress(new(bytes.Buffer), b.Records)
		b.Attributes = int16(used)
	}
	const lengthEnd, checksumAt, checksumEnd = 12, 17, 21
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthEnd-4:], uint32(len(data)-lengthEnd))
	binary.BigEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return data, nil
}
