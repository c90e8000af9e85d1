package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// leaderCheck is how often a listing that has not returned looks for partitions without a leader.
const leaderCheck = 250 * time.Millisecond

// Listing asks for an offset of each partition, and waits for them all.
type Listing = func(context.Context, []record.TopicPartition) (map[record.TopicPartition]int64, error)

// WhereLed makes a listing of those of tps that have a leader. The others, and those that are missing,
// are absent from the result.
func (c *Client) WhereLed(ctx context.Context, tps []record.TopicPartition, listing Listing) (map[record.TopicPartition]int64, error) {
	asked := tps
	if c.sawLeaderless.Load() {
		asked = c.led(ctx, tps)
	}
	for {
		attempt, cancel := context.WithCancel(ctx)
		fewer, all := make(chan []record.TopicPartition, 1), asked
		watch := time.AfterFunc(leaderCheck, func() {
			for ok := true; ok; ok = await.Sleep(attempt, leaderCheck) {
				check, done := uncancelled(attempt)
				led := c.led(check, all)
				if done(); len(led) < len(all) {
					fewer <- led
					cancel()
					return
				}
			}
		})
		offsets, err := listing(attempt, asked)
		watch.Stop()
		if cancel(); err == nil || len(fewer) == 0 || ctx.Err() != nil {
			c.sawLeaderless.Store(len(asked) < len(tps))
			return offsets, err
		}
		asked = <-fewer
	}
}

// led leaves out the partitions that a broker says have no leader. If none answers, the listing will say why.
func (c *Client) led(ctx context.Context, tps []record.TopicPartition) []record.TopicPartition {
	topics, _ := conn.ByTopic(tps)
	metadata, err := conn.FetchMetadata(ctx, c.kafka, conn.MetadataQuery{Topics: topics})
	if err != nil {
		return tps
	}
	return slices.DeleteFunc(slices.Clone(tps), func(tp record.TopicPartition) bool {
		t := metadata.Topics[tp.Topic]
		leader, exists := t.Leaders[tp.Partition]
		return errors.Is(t.Err, kerr.UnknownTopicOrPartition) || exists && leader.Broker < 0
	})
}

// Trouble names a partition that has no leader, and one that has a replica out of sync, among all that
// this client may see. It asks once. Each is nil if there is none, or no answer.
func (c *Client) Trouble(ctx context.Context) (leaderless, degraded error) {
	view, _ := describe(ctx, c.kafka, nil)
	return view.leaderless, view.degraded
}
