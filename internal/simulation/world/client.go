package main

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
)

// client is a plain franz-go client, which no fault of the network touches.
type client struct {
	*kgo.Client
	cluster *broker.Cluster
}

func (w *world) newClient(opts ...kgo.Opt) *client {
	dial := func(_ context.Context, _, addr string) (net.Conn, error) {
		return w.connect(nodeAt(addr), nil), nil
	}
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(broker.Addresses...), kgo.Dialer(dial), kgo.DisableClientMetrics(),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))...)
	must(err)
	return &client{c, w.cluster}
}

// write sends each record only once the one before is in its log.
func (c *client) write(records ...check.Record) {
	for _, r := range records {
		record := &kgo.Record{Topic: r.Topic, Key: []byte(r.Key), Value: []byte(r.Value), Timestamp: time.UnixMilli(r.Time)}
		must(c.ProduceSync(context.Background(), record).FirstErr())
	}
}

// read returns a partition's committed records from an offset on, and where they end.
func (c *client) read(topic string, partition int32, from int64) (records []check.Record, next int64) {
	for next = from; ; {
		info := c.cluster.PartitionInfo(topic, partition)
		if next = max(next, info.LogStartOffset); next >= info.LastStableOffset {
			return records, next
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, next, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.IsolationLevel = 1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: c.cluster.TopicInfo(topic).TopicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		resp, err := req.RequestWith(context.Background(), c.Broker(int(info.Leader)))
		must(err)
		answer := &resp.Topics[0].Partitions[0]
		if answer.ErrorCode == kerr.OffsetOutOfRange.Code { // The app has just purged it.
			continue
		}
		var got kgo.FetchPartition
		got, next = kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: next, IsolationLevel: kgo.ReadCommitted()}, answer, kgo.DefaultDecompressor(), nil)
		must(got.Err)
		for _, r := range got.Records {
			records = append(records, check.Record{Topic: topic, Key: string(r.Key), Value: string(r.Value)})
		}
	}
}

// reader gathers the committed records of some topics.
type reader struct {
	client  *client
	next    map[string][]int64 // by topic and partition
	records []check.Record
}

func (c *client) newReader(topics []string) *reader {
	r := &reader{client: c, next: map[string][]int64{}}
	for _, topic := range topics {
		r.next[topic] = make([]int64, len(c.cluster.PartitionInfos(topic)))
	}
	return r
}

// readOn returns all records so far.
func (r *reader) readOn() []check.Record {
	for topic, next := range r.next {
		for p := range next {
			var records []check.Record
			records, next[p] = r.client.read(topic, int32(p), next[p])
			r.records = append(r.records, records...)
		}
	}
	return r.records
}
