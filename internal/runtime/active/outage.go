package active

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

// leaderPoll is how often a task that waits for a partition looks whether it is back.
const leaderPoll = 50 * time.Millisecond

// Destinations is what tasks need to know of the topics that they write, from a [produce.Producer].
type Destinations interface {
	Exists(ctx context.Context, topic string) (bool, error)
	Unwritable([]record.Outgoing) error
	Place([]record.Outgoing)
}

// awaitWritable keeps the task, and so its batch, out of commits while records are bound for a partition
// that cannot take them. All tasks share a commit, which would wait for that partition.
func (t *Task) awaitWritable(records []record.Outgoing) (err error) {
	e := t.env
	if err = e.Destinations.Unwritable(records); err == nil {
		return nil
	}
	t.watchdog.stop()
	defer t.watchdog.start()
	e.Logger.Warn("a task waits until its output can be written; the others go on", "task", t.ID().String(), "cause", err)
	t.slot.Block(func() {
		for began := time.Now(); err != nil && time.Since(began) < e.OutageTimeout && await.Sleep(e.Context, leaderPoll); {
			err = e.Destinations.Unwritable(records)
		}
	})
	if err != nil {
		return cmp.Or(context.Cause(e.Context), failure.Transient(fmt.Errorf("task %s could not write for %s: %w", t.ID(), e.OutageTimeout, err)))
	}
	e.Logger.Info("a task can write its output again", "task", t.ID().String())
	return nil
}

// awaitChangelogs does the same for a sealed batch's writes.
func (t *Task) awaitChangelogs(b *commit.Batch) error {
	for _, w := range b.Writes {
		if w.Log.Len() > 0 {
			if err := t.awaitWritable([]record.Outgoing{{TopicPartition: w.Changelog}}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Task) topicExists(topic string) (bool, error) {
	t.watchdog.stop()
	defer t.watchdog.start()
	exists, err := t.env.Destinations.Exists(t.env.Context, topic)
	return exists, failure.UnlessPermanent(err)
}
