package manifest

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

// manifestKey is the manifest's key. Others in its partition are left to later releases.
const manifestKey = "manifest"

// fetchBytes bounds what a read holds undecoded.
const fetchBytes = 2 << 20

// Access is how a client reaches the cluster.
type Access struct {
	Admin *admin.Client
	// Reader is a consumer's settings. Writer may be any client's.
	Reader, Writer config.View
	Env            conn.Env
	ClientID       string
}

// Client reads and writes one app's record, whose topic must exist. It is used seldom, so each call
// makes connections of its own. It is safe for concurrent use.
type Client struct {
	access Access
	topic  string

	turn *semaphore.Weighted // guards the fields below it
	// asked numbers the calls of Positions. The last read began after the first answered of them.
	asked     atomic.Int64
	answered  int64
	positions map[record.TopicPartition]record.Commit
}

// NewClient does not connect.
func NewClient(access Access, applicationID string) *Client {
	return &Client{access: access, topic: Topic(applicationID), turn: semaphore.NewWeighted(1)}
}

// Read returns the manifest, or nil if none has been written.
func (c *Client) Read(ctx context.Context) (*Manifest, error) {
	values, err := c.load(ctx, manifestPartition)
	if err != nil || values[manifestKey] == nil {
		return nil, err
	}
	return decode(c.topic, values[manifestKey])
}

// Write replaces the manifest.
func (c *Client) Write(ctx context.Context, m *Manifest) error {
	return c.write(ctx, &kgo.Record{Partition: manifestPartition, Key: []byte(manifestKey), Value: m.encode()})
}

// TryWrite fails if the topic may not be written. It changes nothing.
func (c *Client) TryWrite(ctx context.Context) error {
	return c.write(ctx, &kgo.Record{Partition: manifestPartition, Key: []byte("probe")})
}

// Positions returns the copy of each partition's last commit. Calls that wait together share one
// read, and its result, which must not be changed.
func (c *Client) Positions(ctx context.Context) (map[record.TopicPartition]record.Commit, error) {
	number := c.asked.Add(1)
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("waiting to read %s: %w", c.topic, err)
	}
	defer c.turn.Release(1)
	if number <= c.answered {
		return c.positions, nil
	}
	waiting := c.asked.Load()
	values, err := c.load(ctx, positionsPartition)
	if err != nil {
		return nil, err
	}
	positions, err := decodePositions(c.topic, values)
	if err == nil {
		c.positions, c.answered = positions, waiting
	}
	return positions, err
}

// ClearPositions deletes the positions of some partitions.
func (c *Client) ClearPositions(ctx context.Context, tps []record.TopicPartition) error {
	var tombstones []*kgo.Record
	for _, tp := range tps {
		tombstones = append(tombstones, &kgo.Record{Partition: positionsPartition, Key: positionKey(tp)})
	}
	return c.write(ctx, tombstones...)
}

// SetPositions writes positions outside any transaction. The app must be stopped.
func (c *Client) SetPositions(ctx context.Context, commits map[record.TopicPartition]record.Commit) error {
	var records []*kgo.Record
	for _, r := range PositionRecords("", commits) {
		records = append(records, &kgo.Record{Partition: r.Partition, Key: r.Key, Value: r.Value})
	}
	return c.write(ctx, records...)
}

// load returns the last value of each key of a partition.
func (c *Client) load(ctx context.Context, partition int32) (map[string][]byte, error) {
	a, tp := c.access, record.TopicPartition{Topic: c.topic, Partition: partition}
	starts, err := a.Admin.Offsets(ctx, admin.Start, []record.TopicPartition{tp})
	if err != nil {
		return nil, err
	}
	ends, err := a.Admin.Offsets(ctx, admin.End, []record.TopicPartition{tp})
	if err != nil {
		return nil, err
	}
	consumer, err := fetch.New(a.Reader, a.Env, a.ClientID, fetchBytes)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	consumer.SetPartitionBytes(fetchBytes) // A limit that suits the app's input could cost a round trip for each commit.
	values := map[string][]byte{}
	return values, consumer.Scan(ctx, tp, starts[tp], ends[tp], func(r *record.Record) bool {
		if key := string(r.Key); r.Value == nil {
			delete(values, key)
		} else {
			values[key] = append(values[key][:0], r.Value...)
		}
		return true
	})
}

// write is outside any transaction, and free of the producer's limits and meters. A record that is
// sent twice does no harm.
func (c *Client) write(ctx context.Context, records ...*kgo.Record) error {
	a := c.access
	client, err := conn.NewClient(a.Writer, a.Env, a.ClientID,
		kgo.DefaultProduceTopic(c.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("writing to %s: %w", c.topic, cmp.Or(context.Cause(ctx), conn.Explain(err)))
	}
	return nil
}
