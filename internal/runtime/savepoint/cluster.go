package savepoint

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Cluster is how a save or a restore reaches Kafka.
type Cluster struct {
	manifest.Access
	// Config names the app. A restore also takes the settings of its producer and its new topics from there.
	Config *config.Config
	// Timeout bounds the time that may pass with no progress.
	Timeout time.Duration
	// Progress hears how much of a stage is done. Several goroutines call it at once.
	Progress func(stage string, done, total int64)
}

func (c Cluster) applicationID() string { return c.Config.Streams().String(config.ApplicationID) }

// watch returns a context that ends once moved has not been called for the timeout.
func (c Cluster) watch(ctx context.Context) (_ context.Context, moved, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(c.Timeout, func() { cancel(fmt.Errorf("nothing has moved for %s, which is the --timeout", c.Timeout)) })
	return ctx, func() { timer.Reset(c.Timeout) }, func() {
		timer.Stop()
		cancel(nil)
	}
}

func at(topic string, partition int32) record.TopicPartition {
	return record.TopicPartition{Topic: topic, Partition: partition}
}

func partitionsOf(topic string, n int32) []record.TopicPartition {
	tps := make([]record.TopicPartition, n)
	for p := range n {
		tps[p] = at(topic, p)
	}
	return tps
}
