package active

import (
	"cmp"
	"context"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

func (t *Task) send(records []record.Outgoing) error {
	if err := t.awaitWritable(records); err != nil {
		return err
	}
	if t.env.Buffers == nil {
		t.watchdog.stop()
		defer t.watchdog.start()
		return t.env.Send(t.env.Context, records)
	}
	if t.output == nil {
		t.output = t.env.Buffers.New()
	}
	t.env.Destinations.Place(records)
	return cmp.Or(context.Cause(t.env.Context), t.output.Add(records))
}

func (t *Task) partitions(topic string) (int32, error) {
	if n := t.restored.Plan.Partitions[topic]; n > 0 && t.env.Internal[topic] {
		return n, nil
	}
	t.watchdog.stop()
	defer t.watchdog.start()
	n, err := t.env.Partitions(t.env.Context, topic)
	return n, failure.UnlessPermanent(err)
}
