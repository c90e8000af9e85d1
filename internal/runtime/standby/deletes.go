package standby

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/lineage"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// A compacted topic keeps a tombstone only for a while, so a table that was stopped for longer never
// reads it. But the topic keeps the last record of every other key. So a row whose key is nowhere in
// the topic has been deleted, and the task is given that tombstone before its other input.

// gapSearch bounds the look for compacted offsets in a backlog. If it runs out, there may be some.
const gapSearch = 10 * time.Second

// findMissedDeletes sets Restored.Missed. The stores' replays have stopped.
func (r *Replica) findMissedDeletes(ctx context.Context) error {
	r.ready.Missed = map[record.TopicPartition]record.Chunk{}
	for _, s := range r.ready.Stores {
		from := record.TopicPartition{Topic: s.Spec.Table.Topic, Partition: r.id.Partition}
		at, direct := r.ready.Start.Commits[from]
		latest, _ := task.DecodeMetadata(at.Metadata)
		if s.Spec.Table.NewKeys == nil || !direct || r.hasOtherRows(s, from) || at.Offset == 0 || latest < 0 {
			continue
		}
		var suspect bool
		err := r.ask(ctx, func(ctx context.Context) (err error) {
			suspect, err = r.mayHaveMissedDeletes(ctx, from, latest)
			return err
		})
		deletes := &tombstones{offset: at.Offset - 1, time: latest}
		if err == nil && suspect {
			err = r.compareKeys(ctx, s, from, deletes)
		}
		if err != nil {
			return err
		}
		if deletes.count > 0 {
			r.env.Cluster.Env.Logger.Warn("deleting the rows whose tombstones were compacted out of the input before they were read",
				"store", s.Spec.Name, "topic", from.Topic, "partition", from.Partition, "rows", deletes.count)
			r.ready.Missed[from] = deletes
		}
	}
	return nil
}

// hasOtherRows reports whether the table may have rows that its input's log never had. Only the start
// that follows a change can tell, so it has the task's commits say so from then on.
func (r *Replica) hasOtherRows(s commit.Store, from record.TopicPartition) bool {
	start, name := &r.ready.Start, task.OtherRowsEntry(s.Spec.Name)
	at := start.Commits[from]
	latest, entries := task.DecodeMetadata(at.Metadata)
	if entries[name] > 0 {
		return true
	}
	last, committed := start.Last[from]
	stamp := commit.StampOf(last)
	moved := stamp.Cluster != 0 && stamp.Cluster != start.Origin.Cluster
	if !moved && !stamp.Remade(from.Topic, start.Origin.TopicIDs[from.Topic]) && !r.processorUses(s.Spec) && (committed || isEmpty(s)) {
		return false
	}
	marked := map[string]int64{name: 1}
	maps.Copy(marked, entries)
	at.Metadata = task.EncodeMetadata(latest, marked)
	start.Commits[from] = at
	return true
}

func isEmpty(s commit.Store) bool {
	for range s.Spec.NewFormat().Scan(s.Part, layout.All()) {
		return false
	}
	return true
}

// processorUses reports whether a user's code may have written rows that the input never had.
func (r *Replica) processorUses(spec *layout.Spec) bool {
	return slices.ContainsFunc(r.env.Cluster.Graph.Subs[r.id.Sub].Nodes, func(n *graph.Node) bool {
		return n.Processor && slices.Contains(n.Stores, spec)
	})
}

// mayHaveMissedDeletes reports whether compaction has removed records after the commit, and the last
// record before it, of the time latest, is older than a tombstone's life.
func (r *Replica) mayHaveMissedDeletes(ctx context.Context, from record.TopicPartition, latest int64) (removed bool, err error) {
	all, err := r.env.Cluster.Admin.TopicConfigs(ctx, from.Topic)
	configs := lineage.Configs(all[from.Topic])
	if err != nil || time.Now().UnixMilli()-latest < configs.TombstoneLife() || configs != nil && !strings.Contains(configs["cleanup.policy"], "compact") {
		return false, err
	}
	search, cancel := context.WithTimeout(ctx, min(gapSearch, r.env.Timeout/2))
	defer cancel()
	start, end := &r.ready.Start, int64(-1)
	err = r.env.Inputs.Read(search, fetch.Subscription{TopicPartition: from, TopicID: start.Origin.TopicIDs[from.Topic], Offset: start.Commits[from].Offset}, func(d fetch.Delivery) bool {
		if end < 0 {
			end = d.End
		}
		removed = d.Removed >= 0 && d.Start <= 0
		return !removed && d.Start <= 0 && d.Next < end
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return true, nil
	}
	return removed, err
}

// compareKeys adds the store's keys that the input lacks. It gathers the input's in a store of their own.
func (r *Replica) compareKeys(ctx context.Context, s commit.Store, from record.TopicPartition, deletes *tombstones) (err error) {
	seen, err := r.env.DB.Partition(state.ID{Store: "keys of " + s.Spec.Name, Partition: from.Partition}, false)
	if err == nil {
		err = seen.Wipe()
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, seen.Wipe()) }()
	seen.SetLogged(false)
	keys := keySet{s.Spec.Table.NewKeys(ctx, s.Spec.Changelog(r.env.Cluster.ApplicationID))}
	reading := r.env.Restorer.Start(replay.Job{
		Part: seen, Layout: keys, From: from, TopicID: r.ready.Start.Origin.TopicIDs[from.Topic],
		Commit: func(context.Context) (*lineage.Commit, error) { return nil, nil },
	})
	err = r.readKeys(ctx, storeCopy{spec: s.Spec, replay: reading}, from)
	if stopErr := reading.Stop(); err == nil {
		err = failure.IfRetriable(stopErr)
	}
	// A key's absence shows nothing once retention or a tool has deleted records too, or a key cannot be read.
	if _, unknown := seen.Get(unreadableKey); err != nil || unknown || reading.Progress().Start > 0 {
		return err
	}
	for row := range s.Spec.NewFormat().Scan(s.Part, layout.All()) {
		if _, present := seen.Get(keys.entry(row.Key)); present {
			continue
		}
		// A tombstone for a key that the serde spells otherwise would delete another row.
		if spelled, err := keys.spell(row.Key, nil); errors.Is(err, serde.ErrOutage) {
			return err
		} else if err == nil && slices.Equal(spelled, row.Key) {
			deletes.add(row.Key)
		}
	}
	return errors.Join(s.Part.Err(), seen.Err(), ctx.Err())
}

// readKeys reads the input to its end, and then to the end that it has by then: compaction may
// meanwhile have removed an unread record, in favour of one past the first end.
func (r *Replica) readKeys(ctx context.Context, keys storeCopy, from record.TopicPartition) error {
	err := r.catchUp(ctx, keys, r.ready.Start.Commits[from].Offset)
	var ends map[record.TopicPartition]int64
	if err == nil {
		err = r.ask(ctx, func(ctx context.Context) (err error) {
			ends, err = r.env.Cluster.Ends(ctx, []record.TopicPartition{from})
			return err
		})
	}
	if err == nil {
		err = r.catchUp(ctx, keys, ends[from])
	}
	if errors.Is(err, replay.ErrStalled) { // Another producer's transaction may be open.
		return failure.Transient(err)
	}
	return err
}

// unreadableKey is in a keySet that has met a key which could be any row's.
var unreadableKey = []byte{2}

// keySet is the layout of a store that has only the keys of a topic.
type keySet struct{ spell layout.KeySpelling }

func (keySet) entry(key []byte) []byte { return append([]byte{1}, key...) }

func (k keySet) Apply(p *state.Partition, r *record.Record) error {
	switch key, err := k.spell(r.Key, r.Headers); {
	case errors.Is(err, serde.ErrOutage):
		return err
	case err == nil:
		p.Put(k.entry(key), nil)
	case r.Key != nil && !errors.Is(err, task.ErrNullKey):
		p.Put(unreadableKey, nil)
	}
	return nil
}

// tombstones is a chunk of deletes. They all have the offset before the task's, and so do not move that.
type tombstones struct {
	keys         []byte // each after its length
	count        int
	offset, time int64
}

func (t *tombstones) add(key []byte) {
	t.keys, t.count = append(binary.BigEndian.AppendUint32(t.keys, uint32(len(key))), key...), t.count+1
}

func (t *tombstones) Next(r *record.Record) (bool, error) {
	if len(t.keys) == 0 {
		return false, nil
	}
	end := 4 + int(binary.BigEndian.Uint32(t.keys))
	*r, t.keys = record.Record{Key: t.keys[4:end:end], Time: t.time, Offset: t.offset}, t.keys[end:]
	return true, nil
}

func (t *tombstones) End() int64 { return t.offset + 1 }

func (*tombstones) Release() {}
