package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

// purgeWarningInterval is the least time between two warnings that purges fail.
const purgeWarningInterval = 10 * time.Minute

// Purger deletes what commits have made needless, from the app's own topics alone: the consumed
// records of repartition topics, and the expired records of changelogs.
type Purger struct {
	cluster                  *Cluster
	repartitions, changelogs map[string]bool
	// read lists the topics that the app's sources read.
	read []string

	mu           sync.Mutex
	wanted, done map[record.TopicPartition]purge
	warned       time.Time
}

// purge is the offset before which records may go. For a changelog it also has the topic's id.
type purge struct {
	offset  int64
	topicID [16]byte
}

// NewPurger returns a purger that knows of no commit yet.
func (c *Cluster) NewPurger() *Purger {
	p := &Purger{
		cluster: c, repartitions: map[string]bool{}, changelogs: map[string]bool{}, read: c.Graph.InputTopics(c.ApplicationID),
		wanted: map[record.TopicPartition]purge{}, done: map[record.TopicPartition]purge{},
	}
	for _, t := range internalTopics(c.Graph, c.ApplicationID) {
		// Brokers purge no topic that the user has made compacted only.
		if c.topicConfig(t).deletes() {
			p.repartitions[t.name], p.changelogs[t.name] = t.source != nil, t.store != nil
		}
	}
	return p
}

// SetPlan adds the topics through which a plan routes inputs.
func (p *Purger) SetPlan(plan *graph.Plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range routedTopics(plan) {
		p.repartitions[t.name] = p.cluster.topicConfig(t).deletes()
	}
}

// Committed takes a batch that has been committed.
func (p *Purger) Committed(b *commit.Batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tp, c := range b.Offsets {
		if p.repartitions[tp.Topic] {
			p.wanted[tp] = purge{offset: c.Offset}
		}
	}
	for _, w := range b.Writes {
		if p.changelogs[w.Changelog.Topic] {
			p.wanted[w.Changelog] = purge{w.Floor.Kept, w.Checkpoint.TopicID}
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

// Purge deletes what commits have allowed so far. A failure is logged, and the next call tries again.
func (p *Purger) Purge(ctx context.Context) {
	p.mu.Lock()
	due := maps.Clone(p.wanted)
	maps.DeleteFunc(due, func(tp record.TopicPartition, to purge) bool { return to.offset <= 0 || to == p.done[tp] })
	p.mu.Unlock()
	if len(due) == 0 {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, p.cluster.Timeout)
	defer cancel()
	below, err := p.limit(bounded, due)
	if err == nil {
		err = p.send(bounded, below)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		for tp, offset := range below {
			p.done[tp] = purge{offset, due[tp].topicID}
		}
	case ctx.Err() == nil && time.Since(p.warned) >= purgeWarningInterval:
		p.warned = time.Now()
		p.cluster.Env.Logger.Warn("could not purge internal topics, which grow until a purge succeeds", "error", err)
	}
}

// limit leaves out changelogs that have been made again, and spares what the app itself has yet to
// read of the others.
func (p *Purger) limit(ctx context.Context, due map[record.TopicPartition]purge) (map[record.TopicPartition]int64, error) {
	var changelogs []string
	var read []record.TopicPartition
	for tp := range due {
		if p.changelogs[tp.Topic] {
			if changelogs = append(changelogs, tp.Topic); slices.Contains(p.read, tp.Topic) {
				read = append(read, tp)
			}
		}
	}
	slices.Sort(changelogs)
	topics, err := p.cluster.Admin.Topics(ctx, slices.Compact(changelogs)...)
	if err != nil {
		return nil, err
	}
	commits, err := p.cluster.Committed(ctx, false, read)
	below := map[record.TopicPartition]int64{}
	for tp, to := range due {
		if topics[tp.Topic].ID == to.topicID {
			below[tp] = to.offset
		}
	}
	for _, tp := range read {
		below[tp] = min(below[tp], commits[tp].Offset)
	}
	return below, err
}

// send takes an offset outside its log for done. Trying it again could only delete later records.
func (p *Purger) send(ctx context.Context, below map[record.TopicPartition]int64) error {
	err := p.cluster.Admin.Purge(ctx, below)
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		return err
	}
	var errs []error
	for tp, offset := range below {
		if err := p.cluster.Admin.Purge(ctx, map[record.TopicPartition]int64{tp: offset}); !errors.Is(err, kerr.OffsetOutOfRange) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
