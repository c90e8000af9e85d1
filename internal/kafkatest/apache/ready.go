package apache

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// readyTimeout is many times what a start takes, for overloaded machines.
const readyTimeout = 4 * time.Minute

// await waits until each running node lists all of them as brokers and, if inSync,
// as in-sync replicas of their partitions.
func (c *Cluster) await(ctx context.Context, inSync bool) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		var running []int32
		for _, n := range c.nodes {
			ok, err := n.state()
			if err != nil {
				return err
			}
			if ok {
				running = append(running, int32(n.id))
			}
		}
		var waitingFor int
		var reason error
		for _, id := range running {
			waitingFor = int(id)
			if reason = probe(ctx, c.NodeAddr(waitingFor), running, inSync); reason != nil {
				break
			}
		}
		if reason == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for node %d: %w: %w. Its log ends:\n%s", waitingFor, ctx.Err(), reason, c.Log(waitingFor))
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func probe(ctx context.Context, addr string, running []int32, inSync bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	for _, id := range running {
		if !slices.ContainsFunc(resp.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id }) {
			return fmt.Errorf("it does not list node %d", id)
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if inSync && slices.Contains(p.Replicas, id) && (p.Leader < 0 || !slices.Contains(p.ISR, id)) {
					return fmt.Errorf("node %d is not in sync for %s-%d", id, *t.Topic, p.Partition)
				}
			}
		}
	}
	return nil
}
