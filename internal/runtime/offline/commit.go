package offline

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// The transaction first takes the tasks' offsets, as they are, and only then checks that the app is
// stopped. A task reads its offsets before it ends a restore, and waits while a transaction holds
// them. So an instance that starts later sees all of the write or none of it.

// The transaction may take leastTransaction, and a second more for each bytesPerSecond. Brokers allow
// longestTransaction by default.
const (
	leastTransaction, longestTransaction = time.Minute, 15 * time.Minute
	bytesPerSecond                       = 256 << 10
)

// errChanged is for state that someone else has written since it was read.
var errChanged = errors.New("the app's state has changed since it was read: try again, with the app stopped")

// Commit writes the changes, all or none. The app must be stopped. The edit may go on afterwards.
func (e *Edit) Commit(ctx context.Context) error {
	if err := e.flush(); err != nil || e.records == 0 {
		return err
	}
	k := e.kafka
	err := k.RequireStopped(ctx)
	if err == nil && e.before != nil {
		err = e.before(ctx)
	}
	if err != nil {
		return err
	}
	t := &transaction{Edit: e, marks: map[int32]lineage.Mark{}}
	// With one id for all, a later write ends an earlier one that hangs or was killed.
	t.producer, err = produce.New(k.Producer, k.Env, produce.Options{
		ClientID: k.ClientID, ApplicationID: k.ID, TransactionalID: k.ID + "-freshet.state",
		TransactionTimeout: min(leastTransaction+time.Duration(e.bytes/bytesPerSecond)*time.Second, longestTransaction),
	})
	if err != nil {
		return err
	}
	defer t.producer.Close()
	switch err = t.run(ctx); {
	case errors.Is(err, produce.ErrOutcomeUnknown):
		return fmt.Errorf("all of the rows were written, or none; writing them again does no harm: %w", err)
	case err != nil:
		_ = k.within(context.WithoutCancel(ctx), t.producer.Abort) // Failing that, it times out.
		return fmt.Errorf("nothing was written: %w", err)
	}
	for partition, mark := range t.marks {
		w := e.writers[partition]
		w.next, w.written, w.added = mark.Offset, false, false
	}
	e.records, e.bytes, e.before = 0, 0, nil
	return e.outbox.Wipe()
}

// within bounds some calls by the timeout.
func (k *Kafka) within(ctx context.Context, calls func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	return calls(ctx)
}

// transaction is one attempt to commit an edit.
type transaction struct {
	*Edit
	producer *produce.Producer
	// commits and positions are those of the tasks whose partitions are written.
	commits, positions commit.Offsets
	// unheld is set if the group has no offset for one of those tasks, which therefore would not wait.
	unheld bool
	log    partitionLog // any of the changelog's
	marks  map[int32]lineage.Mark
}

func (t *transaction) run(ctx context.Context) error {
	k := t.kafka
	err := k.within(ctx, t.begin)
	if err == nil {
		err = t.checkChangelog(ctx)
	}
	if err == nil {
		err = t.send(ctx)
	}
	if err == nil {
		err = k.within(ctx, t.end)
	}
	return err
}

func (t *transaction) begin(ctx context.Context) error {
	k := t.kafka
	if err := t.producer.Init(ctx); err != nil {
		return err
	}
	s, err := k.standing(ctx, true)
	switch {
	case err != nil:
		return err
	case len(s.commits)+len(s.positions) == 0:
		return fmt.Errorf("app %q has no offsets, so nothing would say what input its state stands for: start it once, or seed it with streams.LoadStore", k.ID)
	}
	t.commits, t.positions = commit.Offsets{}, commit.Offsets{}
	commits, positions := t.byTask(s.commits), t.byTask(s.positions)
	for partition, w := range t.writers {
		if w.written {
			maps.Copy(t.commits, commits[int32(partition)])
			maps.Copy(t.positions, positions[int32(partition)])
			t.unheld = t.unheld || len(commits[int32(partition)]) == 0
		}
	}
	if err := t.producer.Begin(); err != nil {
		return err
	} else if err := t.sendOffsets(ctx, t.commits); err != nil {
		return err
	}
	if err := k.RequireStopped(ctx); err != nil {
		return err
	}
	// An instance may have come and gone since they were read.
	now, err := k.Admin.Committed(ctx, k.ID, false, slices.Collect(maps.Keys(t.commits)))
	if err == nil && !maps.Equal(now, t.commits) {
		return errChanged
	}
	return err
}

func (t *transaction) sendOffsets(ctx context.Context, commits commit.Offsets) error {
	if len(commits) == 0 {
		return nil
	}
	return t.producer.SendOffsets(ctx, produce.Group{ID: t.kafka.ID, Generation: -1}, commits)
}

// checkChangelog makes sure that the copy is still the store.
func (t *transaction) checkChangelog(ctx context.Context) error {
	count, err := t.kafka.Partitions(ctx, t.Topic)
	if err == nil && count != t.Partitions() {
		return errChanged
	}
	for partition, w := range t.writers {
		if err == nil && w.written {
			t.log, err = t.kafka.describe(ctx, record.TopicPartition{Topic: t.Topic, Partition: int32(partition)})
		}
		if err == nil && w.written {
			if t.log.Start = max(t.log.Start, w.next); t.log.End < w.next {
				return errChanged
			}
			err = t.kafka.scan(ctx, t.log, false, func(*record.Record) error { return errChanged })
		}
	}
	return err
}

// send passes the outbox to the producer, and notes where each partition's last record lands.
func (t *transaction) send(ctx context.Context) error {
	var held []record.Outgoing
	for local, stored := range t.outbox.Scan(nil, nil, false) {
		r, to := readRecord(bytes.Clone(stored)), record.TopicPartition{Topic: t.Topic, Partition: int32(binary.BigEndian.Uint32(local))}
		if err := t.sendOne(ctx, held, len(held) > 0 && held[0].TopicPartition != to); err != nil {
			return err
		}
		held = append(held[:0], record.Outgoing{TopicPartition: to, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time})
	}
	if err := t.outbox.Err(); err != nil {
		return err
	}
	return t.sendOne(ctx, held, true)
}

func (t *transaction) sendOne(ctx context.Context, one []record.Outgoing, last bool) error {
	if len(one) == 0 {
		return nil
	} else if !last {
		return t.producer.Send(ctx, one, nil)
	}
	result := t.producer.SendSync(ctx, one)
	t.marks[one[0].Partition] = lineage.Mark{Topic: lineage.TopicID(t.log.TopicID), Offset: result.LastOffset + 1, Last: lineage.Digest(one[0].Key, one[0].Value)}
	return result.Err
}

// end has the commits and their copies name the new records, so that a loss of those is noticed, and
// they are not taken for another program's.
func (t *transaction) end(ctx context.Context) error {
	commits, positions := commit.Offsets{}, commit.Offsets{}
	for tp, c := range t.commits {
		commits[tp] = t.restamp(tp, c)
	}
	for tp, p := range t.positions {
		// A copy that was already older than the state must go on showing that.
		mark, marked := commit.StampOf(p).Changelog(t.Topic)
		if current := p == t.commits[tp] || !marked || mark.Offset >= t.writers[tp.Partition].next; current {
			positions[tp] = t.restamp(tp, p)
		}
	}
	err := t.sendOffsets(ctx, commits)
	if err == nil && len(positions) > 0 {
		err = t.producer.Send(ctx, manifest.PositionRecords(t.kafka.ID, positions), nil)
	}
	// Whoever starts from now on finds the records in the changelog, and waits for their fate.
	if err == nil && t.unheld {
		err = t.kafka.RequireStopped(ctx)
	}
	if err == nil {
		err = t.producer.Commit(ctx)
	}
	return err
}

func (t *transaction) restamp(tp record.TopicPartition, c record.Commit) record.Commit {
	stamp := commit.StampOf(c)
	if t.outline.Table && t.writers[tp.Partition].added {
		// Or the app could take the new rows for ones whose tombstones it has missed.
		latest, entries := task.DecodeMetadata(c.Metadata)
		marked := map[string]int64{task.OtherRowsEntry(t.Name): 1}
		maps.Copy(marked, entries)
		if metadata := task.EncodeMetadata(latest, marked); len(metadata) <= task.MaxMetadata {
			c.Metadata = metadata
		}
	}
	if _, marked := stamp.Changelog(t.Topic); !marked || stamp.Cluster != t.log.cluster {
		return c
	}
	return commit.WithStamp(c, stamp.Merge(lineage.NewStamp(stamp.Cluster, "", [16]byte{}, map[string]lineage.Mark{t.Topic: t.marks[tp.Partition]})))
}
