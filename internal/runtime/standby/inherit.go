package standby

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

const (
	// copyBytes is how much of a table's input one commit copies.
	copyBytes = 4 << 20
	// heirLogInterval is the time between two notes that a router waits.
	heirLogInterval = 10 * time.Second
)

// awaitHeirs holds a router back until the tasks that it writes to have taken over their commits.
func (r *Replica) awaitHeirs(ctx context.Context) error {
	c, noted := r.env.Cluster, time.Now()
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		var missing []record.TopicPartition
		err := r.ask(ctx, func(ctx context.Context) (err error) {
			missing, err = c.MissingHeirs(ctx, r.ready.Plan, r.id)
			return err
		})
		if err != nil || len(missing) == 0 {
			return err
		}
		if time.Since(noted) > heirLogInterval {
			noted = time.Now()
			c.Env.Logger.Info("a router waits for the tasks that it writes to, which have yet to start", "task", r.id.String(), "partitions", missing)
		}
		if !await.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// copyTables prepares the routed topics that take an input's place as a store's changelog. Each gets
// the records that the task has processed, and the task's first commit there comes after them.
func (r *Replica) copyTables(ctx context.Context) error {
	start := &r.ready.Start
	for _, spec := range r.specs() {
		to := record.TopicPartition{Topic: r.ready.Plan.Changelog(r.env.Cluster.ApplicationID, spec), Partition: r.id.Partition}
		last, inherited := start.Inherited[to]
		if !inherited || r.id.Partition >= r.ready.Plan.Partitions[spec.SourceTopic] {
			continue
		}
		err := r.copyProcessed(ctx, record.TopicPartition{Topic: spec.SourceTopic, Partition: to.Partition}, to, last)
		if err == nil {
			err = r.ask(ctx, func(ctx context.Context) error {
				ends, err := r.env.Cluster.Ends(ctx, []record.TopicPartition{to})
				first := task.Inherited(last, to.Topic, ends[to])
				if stamp := commit.StampOf(start.Commits[to]); stamp.Cluster != 0 {
					first = commit.WithStamp(first, stamp)
				}
				start.Commits[to], start.Last[to] = first, first
				return err
			})
		}
		if err != nil {
			return fmt.Errorf("copying the input of the store %s to %s: %w", spec.Name, to, err)
		}
	}
	return nil
}

// copyProcessed copies the rows before a commit. It repeats that commit, so that the group fences each write.
func (r *Replica) copyProcessed(ctx context.Context, from, to record.TopicPartition, last record.Commit) error {
	var starts map[record.TopicPartition]int64
	var topics map[string]admin.Topic
	err := r.ask(ctx, func(ctx context.Context) (err error) {
		if starts, _, err = r.env.Cluster.Extent(ctx, []record.TopicPartition{from}); err == nil {
			topics, err = r.env.Cluster.Admin.Topics(ctx, from.Topic)
		}
		return err
	})
	if now, known := topics[from.Topic]; known && commit.StampOf(last).Remade(from.Topic, now.ID) {
		return nil // The commit is of another log. Routers read this one from its start.
	}
	for next := starts[from]; err == nil && next < last.Offset; {
		output := (&commit.Buffers{MemoryBytes: 2 * copyBytes}).New()
		var added error
		err = r.ask(ctx, func(ctx context.Context) error {
			offset := next
			next = last.Offset
			return r.env.Inputs.Scan(ctx, from, offset, last.Offset, func(row *record.Record) bool {
				if row.Offset >= last.Offset || output.Bytes() >= copyBytes {
					next = row.Offset
					return false
				}
				if row.Key != nil {
					added = output.Add([]record.Outgoing{{TopicPartition: to, Key: row.Key, Value: row.Value, Headers: row.Headers, Time: row.Time}})
				}
				return added == nil
			})
		})
		if err = cmp.Or(err, added); err == nil {
			err = r.env.Commit(&commit.Batch{Output: output, Offsets: commit.Offsets{from: last}})
			r.env.Advanced()
		}
		output.Release()
	}
	return failure.IfRetriable(err)
}
