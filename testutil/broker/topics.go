package broker

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
)

// CreateTopic creates a topic. One that exists already is left as it is.
func (b *Broker) CreateTopic(name string, partitions int) error {
	if !record.LegalTopic(name) {
		return fmt.Errorf("create topic %q: a name is 1 to 249 letters, digits, dots, underscores and hyphens", name)
	}
	if partitions < 1 || partitions > maxPartitions {
		return fmt.Errorf("create topic %q: %d partitions is outside 1 to %d", name, partitions, maxPartitions)
	}
	err := b.use(func(c *kfake.Cluster) error { return c.CreateTopic(name, int32(partitions), nil) })
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %q: %w", name, err)
	}
	return nil
}

// createOnFirstUse stands in for kfake's own auto-creation, which does not save
// the new topic, so that an unclean restart loses all of its records.
func (b *Broker) createOnFirstUse(req *kmsg.MetadataRequest) {
	if req.Version >= 4 && !req.AllowAutoTopicCreation {
		return
	}
	for _, t := range req.Topics {
		if t.Topic == nil {
			continue
		}
		if err := b.CreateTopic(*t.Topic, b.settings.partitions); err != nil && !errors.Is(err, errClosed) {
			b.settings.logger.Warn("cannot create a topic on first use", "error", err)
		}
	}
}

// nameOf returns the name of the topic with this ID, or "" if there is none.
func (b *Broker) nameOf(id [16]byte) (name string) {
	if known, ok := b.names.Load(id); ok {
		return known.(string)
	}
	_ = b.use(func(c *kfake.Cluster) error { // a closed broker has no topics
		if info := c.TopicIDInfo(id); info != nil {
			name = info.Topic
			b.names.Store(id, name)
		}
		return nil
	})
	return name
}
