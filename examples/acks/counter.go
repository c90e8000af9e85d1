package main

import (
	"context"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// settle is how long a topic may stop growing before the missing records count as lost.
const settle = 10 * time.Second

// counter counts what a topic has really stored, which acks=0 never says. Waiting for it also keeps
// one level's backlog out of the next one's figures.
type counter struct {
	client     *admin.Client
	timeout    time.Duration
	partitions []record.TopicPartition
	before     int64
}

func newCounter(ctx context.Context, env *cli.Env, topic string) (*counter, error) {
	cfg, err := config.NewReader(env.Sources()...)
	if err != nil {
		return nil, err
	}
	c := &counter{timeout: cfg.Admin().Duration(config.DefaultAPITimeoutMs)}
	if c.client, err = admin.New(cfg.Admin(), conn.Env{Logger: env.Logger}, "acks-admin"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	topics, err := c.client.Topics(ctx, topic)
	if err == nil {
		for partition := range topics[topic].Partitions {
			c.partitions = append(c.partitions, record.TopicPartition{Topic: topic, Partition: partition})
		}
		c.before, err = c.added(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *counter) close() { c.client.Close() }

func (c *counter) added(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	ends, err := c.client.Offsets(ctx, admin.End, c.partitions)
	n := -c.before
	for _, end := range ends {
		n += end
	}
	return n, err
}

// await returns the count once it reaches want or stops growing.
func (c *counter) await(ctx context.Context, want int64) (int64, error) {
	var last int64
	for grew := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		n, err := c.added(ctx)
		if n > last {
			last, grew = n, time.Now()
		}
		if err != nil || n >= want || time.Since(grew) > settle {
			return n, err
		}
	}
}
