package offline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
)

// convincing is how many keys must fit a partitioner for that to be no chance.
const convincing = 32

// evidence has the partitioners that all the keys seen so far fit.
type evidence struct {
	fit  record.Partitioners
	seen int
}

func (e *evidence) add(key []byte, partition, count int32) {
	if e.seen++; e.fit != 0 {
		e.fit &= record.PartitionersFor(key, partition, count)
	}
}

// candidates returns where those partitioners put a key. Java's, if it is among them, decides alone.
func (e *evidence) candidates(key []byte, count int32) (partitions []int32) {
	if e.byDefault() {
		return []int32{record.PartitionFor(key, count)}
	}
	for rest := e.fit; rest != 0; rest &= rest - 1 {
		partitions = append(partitions, rest.Place(key, count))
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

func (e *evidence) byDefault() bool { return e.fit&record.PartitionerNamed("murmur2") != 0 }

// PlacedByDefault reports whether every row is where Java's partitioner puts its key, so that a row
// need not say where it belongs.
func (r *Rows) PlacedByDefault() bool { return r.keys.byDefault() }

// Place is the partition that a caller has chosen, among a count. The zero value is no choice.
type Place struct{ Partition, Of int32 }

// place returns the partition whose task gets a key's records.
func (e *Edit) place(key []byte, chosen Place) (int32, error) {
	count := e.Partitions()
	given := chosen.Of == count
	switch {
	case given && (chosen.Partition < 0 || chosen.Partition >= count):
		return 0, fmt.Errorf("the store has partitions 0 to %d, and no %d", count-1, chosen.Partition)
	case count == 1, e.spread == 1 && !given && !e.detail.Unhashed && e.keyed:
		return 0, nil
	case given && (e.rule.fit == 0 || e.rule.seen < convincing):
		return chosen.Partition, nil
	}
	partitions := e.rule.candidates(e.hashed(key), e.spread)
	if len(partitions) != 1 {
		partitions = e.holders(e.Inner(key), partitions)
	}
	switch {
	case given && slices.Contains(partitions, chosen.Partition):
		return chosen.Partition, nil
	case given:
		return 0, fmt.Errorf("it names partition %d, but the store's keys are placed by %s, which puts this one in %v: leave the partition out", chosen.Partition, e.rule.fit, partitions)
	case chosen.Of != 0 && e.rule.seen == 0:
		return 0, fmt.Errorf("it was placed among %d partitions by something other than Java's partitioner, and nothing shows where it belongs among the store's %d: "+
			"name its partition, or move the state with `freshet savepoint`", chosen.Of, count)
	case len(partitions) == 1:
		if fit := record.PartitionersFor(e.hashed(key), partitions[0], e.spread); e.rule.fit&^fit != 0 && e.rule.byDefault() && e.rule.seen < convincing && !e.warned {
			e.warned = true
			e.kafka.Env.Logger.Warn("too few keys show how the input's producers place them, so Java's partitioner is assumed; "+
				"for another, such as librdkafka's, name each key's partition", "store", e.Name)
		}
		return partitions[0], nil
	case e.rule.fit == 0 && len(partitions) > 1:
		return 0, fmt.Errorf("the partitions %v all have that key: %w", partitions, ErrUnplaced)
	}
	return 0, fmt.Errorf("nothing shows which partition the app's partitioner picks for that key: %w", ErrUnplaced)
}

// ErrUnplaced marks a row that its caller must place.
var ErrUnplaced = errors.New("name its partition")

// holders returns the partitions that have a key, or if none has it, the others given.
func (e *Edit) holders(key []byte, others []int32) (partitions []int32) {
	for _, p := range e.parts {
		for range e.scanPart(p, rangeOf(key), false) {
			partitions = append(partitions, p.ID().Partition)
			break
		}
	}
	if partitions == nil {
		return others
	}
	return partitions
}

// findRule works out how the store's keys are placed. If it has too few to tell, the latest keys of its
// input show how its producers place them.
func (e *Edit) findRule(ctx context.Context) error {
	if e.rule = e.keys; e.rule.fit == 0 || e.rule.seen >= convincing || e.spread == 1 || e.outline.Input == "" {
		return nil
	}
	if routed := e.rule.fit & record.PartitionerNamed(e.routing.Partitioner); routed != 0 {
		e.rule = evidence{routed, convincing}
		return nil
	} else if e.internal && e.rule.byDefault() {
		e.rule.seen = convincing // The app itself places them.
		return nil
	}
	sample, err := e.kafka.sample(ctx, e.outline.Input)
	if both := e.rule.fit & sample.fit; both != 0 || e.rule.seen == 0 {
		e.rule = evidence{both, e.rule.seen + sample.seen}
	}
	return err
}

// sample reads the last keys of a topic's partitions. Earlier ones may have been placed among fewer.
func (k *Kafka) sample(ctx context.Context, topic string) (evidence, error) {
	const perPartition = 16
	found := evidence{fit: record.AllPartitioners}
	count, err := k.Partitions(ctx, topic)
	for p := int32(0); err == nil && p < count && found.seen < 4*convincing; p++ {
		var log partitionLog
		if log, err = k.describe(ctx, record.TopicPartition{Topic: topic, Partition: p}); err != nil {
			break
		}
		log.Start = max(log.Start, log.End-perPartition)
		err = k.scan(ctx, log, false, func(r *record.Record) error {
			if r.Key != nil {
				found.add(r.Key, p, count)
			}
			return nil
		})
	}
	return found, err
}
