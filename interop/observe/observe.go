// Package observe follows apps from outside, through plain Kafka clients. It imports nothing of Freshet's.
package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Partition is a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// Offsets has an offset for each partition.
type Offsets map[Partition]int64

// Sum adds the offsets up.
func (o Offsets) Sum() (sum int64) {
	for _, offset := range o {
		sum += offset
	}
	return sum
}

// Observer looks at apps through the cluster alone.
type Observer struct {
	// Admin is closed by Close.
	Admin   *kadm.Client
	brokers string
}

// New watches a cluster.
func New(brokers string) (*Observer, error) {
	client, err := NewClient(brokers)
	if err != nil {
		return nil, err
	}
	return &Observer{kadm.NewClient(client), brokers}, nil
}

// NewClient returns a plain client that finds new leaders quickly.
func NewClient(brokers string, opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.MetadataMinAge(200*time.Millisecond), kgo.DisableClientMetrics())...)
}

// Close closes the client.
func (o *Observer) Close() { o.Admin.Close() }

// Ends returns the high watermarks of the topics, or with none named, of all.
func (o *Observer) Ends(ctx context.Context, topics ...string) (Offsets, error) {
	listed, err := o.Admin.ListEndOffsets(ctx, topics...)
	ends := Offsets{}
	listed.Each(func(l kadm.ListedOffset) { ends[Partition{l.Topic, l.Partition}] = l.Offset })
	return ends, errors.Join(err, listed.Error())
}

// Behind returns how far an app's commits are from ends, for the partitions of inputs and of
// repartition topics that have not reached them.
func (o *Observer) Behind(ctx context.Context, app string, ends Offsets, inputs []string) (Offsets, error) {
	commits, err := o.Admin.FetchOffsets(ctx, app)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	behind := Offsets{}
	for p, end := range ends {
		internal := strings.HasPrefix(p.Topic, app+"-") && !strings.HasSuffix(p.Topic, "-changelog")
		if c, _ := commits.Lookup(p.Topic, p.Number); (internal || slices.Contains(inputs, p.Topic)) && max(c.At, 0) < end {
			behind[p] = end - max(c.At, 0)
		}
	}
	return behind, errors.Join(err, commits.Error())
}

// Empty returns an error unless an app's group is known to have no members.
func (o *Observer) Empty(ctx context.Context, app string) error {
	// A description would not cover a group with group.protocol=streams.
	groups, err := o.Admin.ListGroups(ctx)
	if g := groups[app]; err == nil && g.State != "Empty" {
		return fmt.Errorf("the state of the group %s is %q", app, g.State)
	}
	return err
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
