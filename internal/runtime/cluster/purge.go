package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
)

// Purger deletes the records of repartition topics that have been committed.
type Purger struct {
	cluster  *Cluster
	internal []string

	mu    sync.Mutex
	below map[record.TopicPartition]int64
}

// NewPurger returns a purger that knows of no commit yet.
func (c *Cluster) NewPurger() *Purger {
	return &Purger{cluster: c, internal: InternalTopics(c.Graph, c.ApplicationID), below: map[record.TopicPartition]int64{}}
}

// Committed takes the offsets of a commit.
func (p *Purger) Committed(offsets map[record.TopicPartition]record.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, c := range offsets {
		if slices.Contains(p.internal, tp.Topic) {
			p.below[tp] = c.Offset
		}
	}
}

// Run purges at each repartition.purge.interval.ms, until ctx ends.
func (p *Purger) Run(ctx context.Context) {
	interval := p.cluster.Config.Streams().Duration(config.RepartitionPurgeIntervalMs)
	for await.Sleep(ctx, max(interval, 100*time.Millisecond)) {
		p.Purge(ctx)
	}
}

// Purge deletes what has been committed since the last call. A failure is only logged.
func (p *Purger) Purge(ctx context.Context) {
	p.mu.Lock()
	below := p.below
	p.below = map[record.TopicPartition]int64{}
	p.mu.Unlock()
	if len(below) == 0 {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, p.cluster.Timeout)
	defer cancel()
	if err := p.cluster.Admin.Purge(bounded, below); err != nil && ctx.Err() == nil {
		p.cluster.Env.Logger.Warn("could not purge repartition topics, which grow until a purge succeeds", "error", err)
	}
}
