package main

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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

// reader gathers the committed records of some topics, and the rows of the database.
type reader struct {
	client   *client
	next     map[string][]int64 // by topic and partition
	records  []check.Record
	database *database
}

func (c *client) newReader(topics []string, db *database) *reader {
	r := &reader{client: c, database: db, next: map[string][]int64{}}
	for _, topic := range topics {
		r.next[topic] = make([]int64, len(c.cluster.PartitionInfos(topic)))
	}
	return r
}

// readOn returns all records so far.
func (r *reader) readOn() []check.Record {
	for topic, next := range r.next {
		for p := range next {
			var records []*kgo.Record
			records, next[p] = r.client.cluster.Read(topic, int32(p), next[p])
			for _, got := range records {
				r.records = append(r.records, check.Record{Topic: topic, Key: string(got.Key), Value: string(got.Value)})
			}
		}
	}
	return slices.Concat(r.records, r.database.committed())
}
