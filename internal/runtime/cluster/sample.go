package cluster

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

const (
	// A partition's sample ends at either size.
	sampleRecords  = 256
	sampleKeyBytes = 32 << 10
	// sampleTime keeps a partition that is slow to answer from holding up the others' tasks.
	sampleTime = 5 * time.Second
)

// probePlacement judges the next records of every partition whose keys must meet another topic's. A
// task sees only its own partitions, and could commit a miss before the task that has the misplaced
// row has read it. Partitions that cannot be read now are left to their tasks' own checks.
func (c *Cluster) probePlacement(ctx context.Context, clientID string, memoryBytes int64) error {
	if !slices.ContainsFunc(c.Graph.Nodes, func(n *graph.Node) bool { return n.Source != nil && n.Source.Probe != nil }) {
		return nil
	}
	counts, err := c.partitionCounts(ctx)
	if err != nil {
		return err
	}
	plan, err := c.fit(counts, c.peekManifest(ctx, counts, clientID))
	if err != nil {
		return nil //nolint:nilerr // The leader reports it.
	}
	inputs := slices.DeleteFunc(slices.Concat(plan.Inputs...), func(in graph.Input) bool {
		return in.Node.Source.Probe == nil || in.From != "" || in.Node.Routes != nil || plan.Partitions[in.Topic] < 2
	})
	if len(inputs) == 0 {
		return nil
	}
	samples, err := c.sample(ctx, plan, inputs, clientID, memoryBytes)
	if err != nil && ctx.Err() == nil {
		c.Env.Logger.Warn("could not sample all input partitions; their keys' places are checked as they are processed", "error", err)
	}
	for _, in := range inputs {
		var sample []graph.Keyed
		for _, tp := range partitionsOf(in.Topic, plan.Partitions[in.Topic]) {
			if s := samples[tp]; s != nil {
				sample = append(sample, s.keys...)
			}
		}
		if err := in.Node.Source.Probe(ctx, c.ApplicationID, plan, sample); err != nil {
			return cmp.Or(c.checkInputs(ctx, plan), err)
		}
	}
	return nil
}

// sample reads the first keys that the inputs' tasks will. With an error it returns what it has.
func (c *Cluster) sample(ctx context.Context, plan *graph.Plan, inputs []graph.Input, clientID string, memoryBytes int64) (map[record.TopicPartition]*keySample, error) {
	ctx, cancel := context.WithTimeout(ctx, min(sampleTime, c.Timeout/2))
	defer cancel()
	var tps []record.TopicPartition
	fromStart := map[string]bool{}
	for _, in := range inputs {
		tps = append(tps, partitionsOf(in.Topic, plan.Partitions[in.Topic])...)
		fromStart[in.Topic] = cmp.Or(in.Node.Source.Reset, c.Config.MainConsumer().String(config.AutoOffsetReset)) == "earliest"
	}
	commits, err := c.Committed(ctx, false, tps)
	if err != nil {
		return nil, err
	}
	starts, _, err := c.availableExtent(ctx, tps)
	if err != nil {
		return nil, err
	}
	ends, err := c.Admin.WhereLed(ctx, tps, c.readableEnds)
	if err != nil {
		return nil, err
	}
	consumer, err := fetch.New(c.Config.MainConsumer(), c.Env, clientID, memoryBytes)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	samples, done := map[record.TopicPartition]*keySample{}, make(chan struct{}, len(tps))
	for _, tp := range tps {
		commit, committed := commits[tp]
		if from := max(commit.Offset, starts[tp]); from < ends[tp] && (committed || fromStart[tp.Topic]) {
			samples[tp] = &keySample{TopicPartition: tp, end: ends[tp], finish: sync.OnceFunc(func() { done <- struct{}{} })}
			consumer.Add(fetch.Subscription{TopicPartition: tp, Offset: from, Deliver: samples[tp].take})
		}
	}
	for range len(samples) {
		select {
		case <-done:
		case <-ctx.Done():
			return samples, ctx.Err()
		}
	}
	return samples, nil
}

// keySample collects one partition's keys. It may be read once the consumer is closed.
type keySample struct {
	record.TopicPartition
	end           int64
	finish        func()
	keys          []graph.Keyed
	records, size int
}

func (s *keySample) full() bool { return s.records >= sampleRecords || s.size >= sampleKeyBytes }

func (s *keySample) add(chunk record.Chunk) {
	for r := new(record.Record); chunk != nil && !s.full(); s.records++ {
		if ok, err := chunk.Next(r); !ok || err != nil {
			break
		}
		if s.size += len(r.Key); r.Key != nil {
			s.keys = append(s.keys, graph.Keyed{Position: record.Position{TopicPartition: s.TopicPartition, Offset: r.Offset}, Key: bytes.Clone(r.Key)})
		}
	}
}

func (s *keySample) take(d fetch.Delivery) {
	s.add(d.Chunk)
	// A full sample keeps its chunk's credit, so that little more is fetched.
	if d.Chunk != nil && !s.full() {
		d.Chunk.Release()
	}
	if s.full() || d.Err != nil || d.Next >= s.end {
		s.finish()
	}
}
