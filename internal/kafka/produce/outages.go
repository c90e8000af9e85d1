package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// outage is what keeps a topic from being written, as of the last look at its metadata.
type outage struct {
	// partitions is 0 if the topic is missing.
	partitions int32
	// down says what each partition lacks that cannot be written.
	down map[int32]string
	// avoidable says that a record which may go anywhere will not go to those. It shuns only the leaderless.
	avoidable bool
}

// noteLeaders records a topic's metadata. The map of outages is replaced, never changed, and is nil while empty.
func (p *Producer) noteLeaders(ctx context.Context, name string, t conn.TopicMetadata, missing bool) {
	o := outage{partitions: int32(len(t.Leaders)), down: map[int32]string{}, avoidable: true}
	needed := sync.OnceValue(func() int {
		n, _ := p.describeSetting(ctx, kmsg.ConfigResourceTypeTopic, name, "min.insync.replicas") // If it cannot be read, none are.
		return n
	})
	for partition, l := range t.Leaders {
		if l.Broker < 0 {
			o.down[partition] = "has no leader"
		} else if p.acks < 0 && l.InSync < l.Replicas && l.InSync < needed() {
			o.down[partition] = fmt.Sprintf("has too few replicas in sync: %d, where min.insync.replicas=%d", l.InSync, needed())
			o.avoidable = false
		}
	}
	if o.avoidable = o.avoidable && len(o.down) < len(t.Leaders); missing {
		o = outage{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]outage{}
	if before := p.outages.Load(); before != nil {
		all = maps.Clone(*before)
	}
	if delete(all, name); missing || len(o.down) > 0 {
		all[name] = o
	}
	if len(all) == 0 {
		p.outages.Store(nil)
	} else {
		p.outages.Store(&all)
	}
}

// CheckLeaders asks once which partitions of the topics can be written, and likewise of those that were
// in trouble at the last look. Brokers that create topics on first use may create those that mayCreate allows.
func (p *Producer) CheckLeaders(ctx context.Context, topics []string, mayCreate func(topic string) bool) error {
	if known := p.outages.Load(); known != nil {
		topics = slices.AppendSeq(slices.Clip(topics), maps.Keys(*known))
	}
	if topics = slices.Compact(slices.Sorted(slices.Values(topics))); len(topics) == 0 {
		return nil
	}
	metadata, err := conn.FetchMetadata(ctx, p.control, conn.MetadataQuery{Topics: topics})
	for name, t := range metadata.Topics {
		missing := errors.Is(t.Err, kerr.UnknownTopicOrPartition)
		if p.noteLeaders(ctx, name, t, missing); missing && mayCreate(name) {
			_, _ = p.lookUp(ctx, name) // The next check sees what came of it.
		}
	}
	return err
}

// Outage says why a partition could not be written at the last look, or returns nil.
// record.AnyPartition stands for all of the topic's.
func (p *Producer) Outage(tp record.TopicPartition) error {
	known := p.outages.Load()
	if known == nil {
		return nil
	}
	switch o, troubled := (*known)[tp.Topic]; {
	case !troubled:
		return nil
	case o.partitions == 0:
		return fmt.Errorf("a broker does not know the topic %s", tp.Topic)
	case tp.Partition == record.AnyPartition:
		tp.Partition = slices.Min(slices.Collect(maps.Keys(o.down)))
	case o.down[tp.Partition] == "":
		return nil
	}
	return fmt.Errorf("%s %s", tp, (*known)[tp.Topic].down[tp.Partition])
}

// Unwritable returns the Outage of a partition that one of recs is bound for. It is free while there is none.
func (p *Producer) Unwritable(recs []record.Outgoing) error {
	known := p.outages.Load()
	for i := 0; known != nil && i < len(recs); i++ {
		r := &recs[i]
		o, troubled := (*known)[r.Topic]
		if !troubled {
			continue
		}
		to := r.TopicPartition
		switch {
		case to.Partition != record.AnyPartition, o.partitions == 0, p.partitioner != nil:
		case p.strategy == hashKeys && r.Key != nil:
			to.Partition = record.PartitionFor(r.Key, o.partitions)
		case p.strategy != roundRobin && p.batchSize > 0 && o.avoidable:
			continue
		}
		if err := p.Outage(to); err != nil {
			return err
		}
	}
	return nil
}

// Overdue lists the partitions that have a batch which is unsettled after that long.
func (p *Producer) Overdue(age time.Duration) (tps []record.TopicPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.session.Load().waiting {
		if len(q.batches) > 0 && time.Since(q.batches[0].created) > age {
			tps = append(tps, q.name())
		}
	}
	return tps
}
