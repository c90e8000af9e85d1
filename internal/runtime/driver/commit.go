package driver

import (
	"context"
	"maps"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/commit"
)

// memoryCluster is the driver's topics and offsets, as a committer's producer and group. Nothing in
// it is ever in flight, and no generation ends.
type memoryCluster struct {
	append  func(record.Outgoing) error
	commits commit.Offsets
}

func (c memoryCluster) Send(_ context.Context, records []record.Outgoing, _ func(produce.Result)) error {
	for _, r := range records {
		if err := c.append(owned(r)); err != nil {
			return err
		}
	}
	return nil
}

func (c memoryCluster) SendBatch(ctx context.Context, b *produce.Batch, done func(produce.Result)) error {
	return b.Drain(func(records []record.Outgoing) error { return c.Send(ctx, records, done) })
}

func (memoryCluster) Flush(context.Context) error { return nil }

func (memoryCluster) Identity() group.Identity { return group.Identity{} }

func (memoryCluster) AwaitNewer(context.Context, int32) (group.Identity, error) {
	return group.Identity{}, group.ErrStopped
}

func (c memoryCluster) Commit(_ context.Context, _ group.Identity, offsets commit.Offsets) error {
	maps.Copy(c.commits, offsets)
	return nil
}

func (d *Driver) newCommitter() *commit.Committer {
	cluster := memoryCluster{d.append, d.commits}
	return commit.New(commit.Options{Settings: d.Settings, Producer: cluster, Group: cluster, Disk: d.DB})
}

func (d *Driver) commit(t *running) error {
	batch, err := commit.Seal(t.Task, t.stores)
	if batch == nil {
		return err
	}
	if err := d.publish(t); err != nil {
		return err
	}
	if d.Shuffle != nil {
		t.dropped = map[string]int64{}
		t.Status().AddDropped(t.dropped)
	}
	return d.committer.Commit(d.ctx, batch)
}

func (d *Driver) commitEach() error {
	for _, t := range d.tasks {
		if err := d.commit(t); err != nil {
			return err
		}
	}
	return nil
}
