package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Partition is a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Offsets has an offset for each partition.
type Offsets map[Partition]int64

// Observer looks at an app through the cluster alone.
type Observer struct {
	// Admin is closed by Close.
	Admin          *kadm.Client
	brokers, group string
}

// NewObserver watches the app with that application.id.
func NewObserver(brokers, group string) (*Observer, error) {
	client, err := NewClient(brokers)
	if err != nil {
		return nil, err
	}
	return &Observer{kadm.NewClient(client), brokers, group}, nil
}

// NewClient returns a plain client that finds new leaders quickly.
func NewClient(brokers string, opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.MetadataMinAge(200*time.Millisecond), kgo.DisableClientMetrics())...)
}

// Close closes the client.
func (o *Observer) Close() { o.Admin.Close() }

// Changelog names a store's topic.
func (o *Observer) Changelog(store string) string { return o.group + "-" + store + "-changelog" }

// Ends returns the high watermarks of the topics, or with none named, of all.
func (o *Observer) Ends(ctx context.Context, topics ...string) (Offsets, error) {
	listed, err := o.Admin.ListEndOffsets(ctx, topics...)
	ends := Offsets{}
	listed.Each(func(l kadm.ListedOffset) { ends[Partition{l.Topic, l.Partition}] = l.Offset })
	return ends, errors.Join(err, listed.Error())
}

// Behind returns how far the app's commits are from ends, for the partitions of inputs and of
// repartition topics that have not reached them.
func (o *Observer) Behind(ctx context.Context, ends Offsets, inputs []string) (Offsets, error) {
	commits, err := o.Admin.FetchOffsets(ctx, o.group)
	behind := Offsets{}
	for p, end := range ends {
		internal := strings.HasPrefix(p.Topic, o.group+"-") && !strings.HasSuffix(p.Topic, "-changelog")
		if c, _ := commits.Lookup(p.Topic, p.Number); (internal || slices.Contains(inputs, p.Topic)) && max(c.At, 0) < end {
			behind[p] = end - max(c.At, 0)
		}
	}
	return behind, errors.Join(err, commits.Error())
}

// Read returns the committed records below ends, by topic. It waits for open transactions.
func (o *Observer) Read(ctx context.Context, ends Offsets, topics []string) (map[string][]*kgo.Record, error) {
	client, err := NewClient(o.brokers, kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	left := Offsets{}
	for p, end := range ends {
		if end > 0 && slices.Contains(topics, p.Topic) {
			left[p] = end
		}
	}
	records := map[string][]*kgo.Record{}
	for len(left) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("reading up to %v: %w", left, err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records[r.Topic] = append(records[r.Topic], r)
			}
			if p := (Partition{r.Topic, r.Partition}); r.Offset+1 >= left[p] {
				delete(left, p)
			}
		}
	}
	return records, nil
}
