package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Nothing in Kafka says which partitioner wrote a topic, so the places of its keys must.

const (
	// sampledChangelogs is how many partitions of a changelog are looked into.
	sampledChangelogs = 16
	// One key in so many may be astray, as when it was written by hand.
	strayShare = 10
)

// windowSuffixes are the lengths that the changelogs of plain, windowed and session stores add to a key.
var windowSuffixes = []int{0, 12, 16}

// witnesses are samples of where a home's keys are.
type witnesses struct {
	home graph.Home
	// counts are the topics' now, and first those of the inputs when the app first read them.
	counts, first map[string]int32
	// inputs has the keys on either side of each commit, and changelogs the first ones, by topic.
	inputs, changelogs map[string][]graph.Keyed
	commits            commit.Offsets
	ends               map[record.TopicPartition]int64
}

func (c *Cluster) sampleHome(ctx context.Context, h graph.Home, counts map[string]int32, m *manifest.Manifest) (w *witnesses, err error) {
	w = &witnesses{home: h, counts: counts, first: m.Inputs, inputs: map[string][]graph.Keyed{}, changelogs: map[string][]graph.Keyed{}}
	var tps []record.TopicPartition
	for _, in := range h.Inputs {
		tps = append(tps, partitionsOf(in.Topic, counts[in.Topic])...)
	}
	if w.commits, err = c.Committed(ctx, false, tps); err != nil {
		return nil, err
	}
	inputs := len(tps)
	for _, spec := range h.Sub.Stores {
		if name := spec.Changelog(c.ApplicationID); spec.Logged() {
			tps = append(tps, partitionsOf(name, min(counts[name], sampledChangelogs))...)
		}
	}
	from, _, err := c.Extent(ctx, tps)
	if err == nil {
		w.ends, err = c.readableEnds(ctx, tps)
	}
	if err != nil {
		return nil, err
	}
	for tp, last := range w.commits {
		from[tp] = max(from[tp], min(last.Offset, w.ends[tp])-sampleRecords/2)
	}
	keys, err := c.readKeys(ctx, from, w.ends)
	for i, tp := range tps {
		if i < inputs {
			w.inputs[tp.Topic] = append(w.inputs[tp.Topic], keys[tp]...)
		} else {
			w.changelogs[tp.Topic] = append(w.changelogs[tp.Topic], keys[tp]...)
		}
	}
	return w, err
}

// readKeys samples each partition from an offset on. It waits for no transaction.
func (c *Cluster) readKeys(ctx context.Context, from, ends map[record.TopicPartition]int64) (map[record.TopicPartition][]graph.Keyed, error) {
	consumer, err := fetch.New(c.Config.MainConsumer(), c.Env, c.opened().clientID, scanBytes)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	var mu sync.Mutex
	var group errgroup.Group
	keys := map[record.TopicPartition][]graph.Keyed{}
	group.SetLimit(scans)
	for tp, offset := range from {
		if offset >= ends[tp] {
			continue
		}
		group.Go(func() error {
			s := keySample{TopicPartition: tp}
			err := consumer.Read(ctx, fetch.Subscription{TopicPartition: tp, Offset: offset}, func(d fetch.Delivery) bool {
				s.add(d.Chunk)
				return !s.full() && d.Next < ends[tp]
			})
			mu.Lock()
			defer mu.Unlock()
			keys[tp] = s.keys
			return err
		})
	}
	return keys, group.Wait()
}

// partitioner names the one that best explains the keys, whose state is in that many tasks. The name is
// empty if there are too few to tell, or if known is false, since they fit none.
func (w *witnesses) partitioner(ctx context.Context, tasks int32) (name string, known bool) {
	var best tally
	for _, candidate := range append(record.PartitionerIDs[:], graph.Windowed) {
		if t := w.tally(ctx, candidate, tasks); name == "" || t.hits > best.hits {
			name, best = candidate, t
		}
	}
	switch {
	case best.keys > 0 && !nearlyAll(best.explained, best.keys):
		return "", false
	case best.keys == 0 && !best.fitsStore:
		return "", true
	}
	return name, true
}

// tally is how well a partitioner explains the samples.
type tally struct {
	// Of the inputs' keys, explained fit some count that their topic may have had.
	keys, explained int
	// hits counts the keys, in changelogs too, that fit a count which it is known to have had.
	hits      int
	fitsStore bool
}

func nearlyAll(part, all int) bool { return (all-part)*strayShare <= all }

func (w *witnesses) tally(ctx context.Context, partitioner string, tasks int32) (t tally) {
	for _, in := range w.home.Inputs {
		place, count := in.Node.Source.Placer(ctx, in.Topic, partitioner), w.counts[in.Topic]
		if place == nil || in.Node.Source.NewPlacer != nil {
			continue
		}
		known := slices.DeleteFunc([]int32{tasks, count, w.first[in.Topic]}, func(n int32) bool { return n == 0 })
		for _, k := range distinct(w.inputs[in.Topic]) {
			fits := func(n int32) bool { p, _ := place(&record.Record{Key: k.Key}, n); return p == k.Partition }
			explained := slices.ContainsFunc(known, fits)
			if t.keys++; explained {
				t.hits++
			}
			for n := slices.Min(known) + 1; n < count && !explained; n++ {
				explained = fits(n)
			}
			if explained {
				t.explained++
			}
		}
	}
	hash := record.PartitionerNamed(partitioner)
	for _, keys := range w.changelogs {
		hits := storeHits(hash, distinct(keys), tasks)
		t.hits, t.fitsStore = t.hits+hits, t.fitsStore || hits > 0
	}
	return t
}

// storeHits counts a changelog's keys that lie where the hash puts them, if nearly all do. A store with
// other keys than its records' has hits by chance, and those must not outvote the real evidence.
func storeHits(hash record.Partitioners, keys []graph.Keyed, tasks int32) int {
	for _, n := range windowSuffixes {
		hits := 0
		for _, k := range keys {
			if hash != 0 && len(k.Key) >= n && hash.Place(k.Key[:len(k.Key)-n], tasks) == k.Partition {
				hits++
			}
		}
		if nearlyAll(hits, len(keys)) {
			return hits
		}
	}
	return 0
}

// distinct keeps one sighting of each key in each partition.
func distinct(keys []graph.Keyed) []graph.Keyed {
	type sighting struct {
		key       string
		partition int32
	}
	seen := map[sighting]graph.Keyed{}
	for _, k := range keys {
		seen[sighting{string(k.Key), k.Partition}] = k
	}
	return slices.Collect(maps.Values(seen))
}

// placedBy reports whether the partitioner gives each of an input's keys its partition's number, modulo n.
func (w *witnesses) placedBy(ctx context.Context, in graph.Input, partitioner string, n int32) bool {
	place := in.Node.Source.Placer(ctx, in.Topic, partitioner)
	return place == nil || !slices.ContainsFunc(w.inputs[in.Topic], func(k graph.Keyed) bool {
		p, err := place(&record.Record{Key: k.Key}, n)
		return err == nil && p != k.Partition%n
	})
}
