package monitor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

const (
	// A broker is unreachable once a ping has failed, or has had no answer for pingPatience. The ping
	// itself waits longer, so that a slow login can finish.
	pingPatience, pingTimeout = 2500 * time.Millisecond, 10 * time.Second
	// leadersLife is how long the list of leaders is trusted while they all answer.
	leadersLife = 10 * time.Second
	// bootstrap stands for bootstrap.servers, until leaders are known.
	bootstrap = -1
)

// brokerWatch pings the brokers that lead the app's partitions. The engine's clients cannot tell an
// outage so soon: they retry for long, and an idle one has nothing to ask.
type brokerWatch struct {
	mu       sync.Mutex
	brokers  map[int32]*broker
	listing  bool
	listedAt time.Time
}

type broker struct {
	address  string
	answered bool
	// asked is when the ping in flight began, and failed when the first of those that have failed in a row did.
	asked, failed time.Time
	cause         string
}

type brokerView struct {
	Address          string `json:"address"`
	UnreachableSince int64  `json:"unreachableSince,omitempty"`
	Cause            string `json:"cause"`
}

// run pings each second until ctx ends. topics returns the app's.
func (w *brokerWatch) run(ctx context.Context, client *admin.Client, seeds string, topics func() []string) {
	var asking sync.WaitGroup
	defer w.reset(nil)
	defer asking.Wait()
	w.reset(map[int32]*broker{bootstrap: {address: seeds}})
	every(ctx, sampleInterval, func(now time.Time) {
		w.mu.Lock()
		defer w.mu.Unlock()
		doubt := now.Sub(w.listedAt) >= leadersLife
		for id, b := range w.brokers {
			if doubt = doubt || id == bootstrap || !b.unreachableSince(now).IsZero(); b.asked.IsZero() {
				b.asked = now
				asking.Go(func() { w.ping(ctx, client, id, b) })
			}
		}
		if doubt && !w.listing {
			w.listing = true
			asking.Go(func() { w.list(ctx, client, topics()) })
		}
	})
}

func (w *brokerWatch) reset(brokers map[int32]*broker) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.brokers = brokers
}

func (w *brokerWatch) ping(ctx context.Context, client *admin.Client, id int32, b *broker) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	try := func() error {
		if id != bootstrap {
			return client.Ping(ctx, id)
		}
		_, err := client.Metadata(ctx, nil)
		return err
	}
	err := try()
	if err != nil {
		err = try() // The first may only have found that an idle connection was closed.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		b.answered, b.failed = true, time.Time{}
	} else {
		b.failed, b.cause = cmp.Or(b.failed, b.asked), causeOf(err)
	}
	b.asked = time.Time{}
}

// causeOf has none of an error's text, which only admitted requests may see.
func causeOf(err error) string {
	_, unnamed := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refuses connections"
	case unnamed:
		return "its name cannot be resolved"
	case errors.Is(err, context.DeadlineExceeded):
		return noAnswer
	}
	return "connections to it fail"
}

const noAnswer = "it does not answer"

func (w *brokerWatch) list(ctx context.Context, client *admin.Client, topics []string) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	metadata, err := client.Metadata(ctx, topics)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listing = false; err == nil {
		w.listedAt = time.Now()
		w.follow(metadata)
	}
}

// follow keeps a broker that has left the cluster only while some partition has no leader.
func (w *brokerWatch) follow(metadata conn.Metadata) {
	leaders, leaderless := map[int32]*broker{}, false
	for _, topic := range metadata.Topics {
		for _, leader := range topic.Leaders {
			address, listed := metadata.Addresses[leader.Broker]
			switch known := w.brokers[leader.Broker]; {
			case !listed:
				leaderless = true
			case known != nil && known.address == address:
				leaders[leader.Broker] = known
			case leaders[leader.Broker] == nil:
				leaders[leader.Broker] = &broker{address: address, answered: true}
			}
		}
	}
	addresses := slices.Collect(maps.Values(metadata.Addresses))
	for id, b := range w.brokers {
		// Its address may have gone to a broker with another ID.
		if _, listed := metadata.Addresses[id]; leaderless && !listed && id != bootstrap && !slices.Contains(addresses, b.address) {
			leaders[id] = b
		}
	}
	if len(leaders) > 0 {
		w.brokers = leaders
	}
}

func (b *broker) unreachableSince(now time.Time) time.Time {
	if b.failed.IsZero() && now.Sub(b.asked) >= pingPatience {
		return b.asked
	}
	return b.failed
}

// view lists the brokers, and reports whether any of them answers.
func (w *brokerWatch) view(now time.Time) (all []brokerView, connected bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(w.brokers)) {
		b := w.brokers[id]
		v := brokerView{Address: b.address}
		if since := b.unreachableSince(now); since.IsZero() {
			connected = connected || b.answered
		} else if v.UnreachableSince, v.Cause = since.UnixMilli(), b.cause; b.failed.IsZero() {
			v.Cause = noAnswer
		}
		all = append(all, v)
	}
	return all, connected
}
