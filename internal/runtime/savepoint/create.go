package savepoint

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// fetchBytes bounds what a save holds undecoded.
const fetchBytes = 16 << 20

// saver is one save. It copies the logs first and chooses the cut last, since compaction and purging
// leave a log whole only as of its end. If they pass what is left to copy after the cut, it chooses a later one.
type saver struct {
	Cluster
	*Savepoint
	record    *manifest.Client
	consumer  *fetch.Consumer
	cluster   lineage.ID
	topics    map[string]admin.Topic
	positions commit.Offsets
	logs      []*log

	moved                func()
	numbers, done, total atomic.Int64
}

// Create saves a running or stopped app into a place that holds no savepoint yet.
func Create(ctx context.Context, c Cluster, place Place) (_ *Savepoint, err error) {
	s := &saver{Cluster: c, Savepoint: &Savepoint{ID: strings.ToLower(rand.Text()[:10]), ApplicationID: c.applicationID(), place: place}}
	ctx, moved, stop := c.watch(ctx)
	defer stop()
	s.moved, s.record = moved, manifest.NewClient(c.Access, s.ApplicationID)
	if err := s.checkUnused(ctx); err != nil {
		return nil, err
	}
	if err := s.describe(ctx); err != nil {
		return nil, err
	}
	if s.consumer, err = fetch.New(c.Reader, c.Env, c.ClientID, fetchBytes); err != nil {
		return nil, err
	}
	defer s.consumer.Close()
	if err := s.copyAll(ctx); err != nil {
		s.discard(ctx)
		return nil, err
	}
	index, err := s.encode()
	if err == nil {
		err = place.Put(ctx, indexName, index)
	}
	if err != nil {
		return nil, fmt.Errorf("writing %s in %s: %w", indexName, place, err)
	}
	return s.Savepoint, nil
}

func (s *saver) checkUnused(ctx context.Context) error {
	switch _, err := s.place.Get(ctx, indexName); {
	case err == nil:
		return fmt.Errorf("%s holds a savepoint already: choose another place", s.place)
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("looking into %s: %w", s.place, err)
	}
	return nil
}

// describe finds out what there is to save.
func (s *saver) describe(ctx context.Context) (err error) {
	name := manifest.Topic(s.ApplicationID)
	found, err := s.Admin.Topics(ctx, name)
	if t := found[name]; err == nil && t.Partitions >= manifest.Partitions {
		if s.Manifest, err = s.record.Read(ctx); err == nil {
			s.positions, err = s.record.Positions(ctx)
		}
		s.cluster = lineage.ClusterID(t.Cluster)
	}
	if err = errors.Join(err, s.Manifest.CheckWhole()); err != nil {
		return err
	}
	if s.Manifest == nil || s.Manifest.Outline == nil {
		return fmt.Errorf("the app %q has not recorded what it is made of: check its id, or run it once with this release", s.ApplicationID)
	}
	var names []string
	var logs []log
	for _, sub := range s.Manifest.Outline.Subs {
		var reads []string
		for _, in := range sub.Inputs {
			if names = append(names, in.Topic); in.Role != graph.Outside {
				logs = append(logs, log{TopicPartition: at(in.Topic, 0), optional: !in.Internal()})
			}
			if s.Manifest.Routings[in.Topic].Routers > 0 {
				names = append(names, graph.RoutedTopic(s.ApplicationID, in.Topic))
				table := slices.ContainsFunc(sub.Stores, func(store graph.StoreOutline) bool { return store.Source && store.Input == in.Topic })
				logs = append(logs, log{TopicPartition: at(names[len(names)-1], 0), table: table})
			}
			reads = append(reads, names[len(names)-1])
		}
		for _, store := range sub.Stores {
			if store.Changelog != "" {
				names, logs = append(names, store.Changelog), append(logs, log{TopicPartition: at(store.Changelog, 0), changelog: true, inputs: reads})
			}
		}
	}
	slices.Sort(names)
	if s.topics, err = s.Admin.Topics(ctx, slices.Compact(slices.Clone(names))...); err != nil {
		return err
	}
	for _, name := range slices.Compact(names) {
		t := s.topics[name]
		s.Topics = append(s.Topics, &Topic{Name: name, ID: hex.EncodeToString(t.ID[:]), Partitions: make([]Partition, t.Partitions)})
	}
	return s.addLogs(ctx, logs)
}

// keptConfigs are the settings that decide what a topic takes and keeps.
var keptConfigs = []string{
	"cleanup.policy", "retention.ms", "retention.bytes", "min.compaction.lag.ms", "delete.retention.ms", "max.message.bytes", "segment.bytes",
	"message.timestamp.type", "message.timestamp.after.max.ms", "message.timestamp.before.max.ms",
}

// addLogs adds each partition of the topics whose records are saved.
func (s *saver) addLogs(ctx context.Context, firsts []log) error {
	var names []string
	for _, l := range firsts {
		names = append(names, l.Topic)
	}
	configs, err := s.Admin.TopicConfigs(ctx, names...)
	if err != nil {
		return err
	}
	for _, l := range firsts {
		t := s.topics[l.Topic]
		if t.Partitions == 0 && !l.optional {
			return fmt.Errorf("the app's topic %s is missing, so its state is not whole", l.Topic)
		}
		l.id, l.configs = t.ID, configs[l.Topic]
		kept := maps.Clone(l.configs)
		maps.DeleteFunc(kept, func(key, _ string) bool { return !slices.Contains(keptConfigs, key) })
		s.Topic(l.Topic).Configs = kept
		for l.Partition = 0; l.Partition < t.Partitions; l.Partition++ {
			s.logs = append(s.logs, new(l))
		}
	}
	return nil
}

func (s *saver) partitions(changelogs bool) (tps []record.TopicPartition) {
	for _, l := range s.logs {
		if l.changelog == changelogs {
			tps = append(tps, l.TopicPartition)
		}
	}
	return tps
}

func (s *saver) copyAll(ctx context.Context) error {
	starts, err := s.Admin.Offsets(ctx, admin.Start, slices.Concat(s.partitions(true), s.partitions(false)))
	if err != nil {
		return err
	}
	for _, l := range s.logs {
		l.start, l.next = starts[l.TopicPartition], starts[l.TopicPartition]
	}
	c := new(cut)
	if c.ends, err = s.Admin.Offsets(ctx, admin.StableEnd, s.partitions(true)); err == nil {
		_, err = s.copyUpTo(ctx, c)
	}
	for whole := false; err == nil && !whole; {
		if c, err = s.findCut(ctx); err == nil {
			s.Created = time.Now().UTC().Truncate(time.Second)
			whole, err = s.copyUpTo(ctx, c)
		}
	}
	if err != nil {
		return err
	}
	if err := s.check(ctx, c); err != nil {
		return err
	}
	s.fill(c)
	return nil
}

// copyUpTo brings the logs that the cut has an end for up to it, and reports whether nothing was gone by then.
func (s *saver) copyUpTo(ctx context.Context, c *cut) (whole bool, err error) {
	var gaps atomic.Bool
	logs := slices.DeleteFunc(slices.Clone(s.logs), func(l *log) bool { _, listed := c.ends[l.TopicPartition]; return !listed })
	total := s.done.Load()
	for _, l := range logs {
		total += max(0, c.ends[l.TopicPartition]-max(l.next, l.firstNeeded(c)))
	}
	s.total.Store(total)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, l := range logs {
		group.Go(func() error {
			gap, err := s.bringUp(ctx, l, c)
			gaps.CompareAndSwap(false, gap)
			return err
		})
	}
	err = group.Wait()
	return !gaps.Load(), err
}

// check refuses a cut that the app itself could not go on from, or that is of another topology.
func (s *saver) check(ctx context.Context, c *cut) error {
	now, err := s.record.Read(ctx)
	if err != nil {
		return err
	}
	if !now.Equal(s.Manifest) {
		return errors.New("the app's topology or topics changed while it was being saved: save it again")
	}
	for _, l := range s.logs {
		if len(c.commits) == 0 && len(l.files) > 0 {
			return fmt.Errorf("the app has records in %s, but no offsets: say where it had got to with `freshet reset --keep-state`", l.Topic)
		}
		stamp := l.stamp(c)
		mark, marked := stamp.Changelog(l.Topic)
		if !marked {
			continue
		}
		mayMove := l.configs.CompactOnly() || l.configs != nil && (l.configs["retention.ms"] != "-1" || l.configs["retention.bytes"] != "-1")
		facts := lineage.Facts{
			Log:    lineage.Log{TopicID: l.id, Start: l.start, End: c.ends[l.TopicPartition], StartMayMove: mayMove},
			Commit: &lineage.Commit{Mark: mark, Foreign: stamp.Cluster != s.cluster},
		}
		if loss := lineage.Judge(facts).Loss; loss != "" {
			return fmt.Errorf("the changelog %s %s, so a savepoint would lack state", l.TopicPartition, loss)
		}
	}
	return s.checkUnused(ctx)
}

// fill completes the index.
func (s *saver) fill(c *cut) {
	for tp, last := range c.commits {
		t := s.Topic(tp.Topic)
		if t == nil {
			continue
		}
		if now, exists := s.topics[tp.Topic]; !exists || commit.StampOf(last).Remade(tp.Topic, now.ID) {
			t.ID = "" // The commit is of a topic that is gone.
		}
		for len(t.Partitions) <= int(tp.Partition) {
			t.Partitions = append(t.Partitions, Partition{})
		}
		t.Partitions[tp.Partition].Commit = &Commit{last.Offset, last.Epoch.Wire(), last.Metadata}
	}
	for _, l := range s.logs {
		p := &s.Topic(l.Topic).Partitions[l.Partition]
		p.End, p.Processed = c.ends[l.TopicPartition], l.processed
		for _, f := range l.files {
			p.Files = append(p.Files, f.File)
		}
	}
}

// discard removes what a failed save has written, as far as it quickly can.
func (s *saver) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for n := s.numbers.Load(); n > 0 && ctx.Err() == nil; n-- {
		_ = s.place.Remove(ctx, s.nameOf(n)) // Without an index it is only waste.
	}
}

func (s *saver) nameOf(number int64) string { return fmt.Sprintf("%s-%06d.zst", s.ID, number) }
