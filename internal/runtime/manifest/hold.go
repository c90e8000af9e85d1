package manifest

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
)

// A savepoint needs a moment at which no instance is committing, and proves for itself that it has found
// one. A busy app may have none, so the tool asks it to hold its commits. Nothing is lost if it does not.

const holdKey = "hold"

const (
	// HoldNotice is how long an instance that commits may take to hear of a first request. It hears of later ones at once.
	HoldNotice = time.Second
	// LongestHold bounds each request.
	LongestHold = 16 * time.Second
	// attention is how long an instance listens after a request.
	attention = 3 * LongestHold
)

type holdRequest struct {
	Millis int64 `json:"ms"`
}

// RequestHold asks every instance to start no commit for a while. It replaces any earlier request, so 0 ends one.
func (c *Client) RequestHold(ctx context.Context, d time.Duration) error {
	value, _ := json.Marshal(holdRequest{d.Milliseconds()}) // no field can fail
	return c.write(ctx, &kgo.Record{Partition: manifestPartition, Key: []byte(holdKey), Value: value})
}

// Holds is an instance's side of those requests. It asks for news only while the instance commits.
type Holds struct {
	client          *Client
	active, changed chan struct{}
	until           atomic.Pointer[time.Time]
}

// Holds returns one that hears nothing until it is run. The client may be nil.
func (c *Client) Holds() *Holds {
	h := &Holds{client: c, active: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	h.until.Store(new(time.Time))
	return h
}

// Wait returns once no hold is asked for, or ctx has ended. One goroutine calls it, before each commit.
func (h *Holds) Wait(ctx context.Context) {
	for left := time.Until(*h.until.Load()); left > 0 && ctx.Err() == nil; left = time.Until(*h.until.Load()) {
		select {
		case <-time.After(left):
		case <-h.changed:
		case <-ctx.Done():
		}
	}
}

// Committed says that the instance is busy, and so may be in a savepoint's way.
func (h *Holds) Committed() { await.Signal(h.active) }

// Run looks for requests until ctx ends. After a failure it looks again later.
func (h *Holds) Run(ctx context.Context) {
	for next := int64(-1); h.client != nil; {
		select {
		case <-h.active:
		case <-ctx.Done():
			return
		}
		if !await.Sleep(ctx, HoldNotice) {
			return
		}
		tp := record.TopicPartition{Topic: h.client.topic, Partition: manifestPartition}
		call, cancel := context.WithTimeout(ctx, HoldNotice/2)
		ends, err := h.client.access.Admin.Offsets(call, admin.End, []record.TopicPartition{tp})
		if cancel(); err != nil {
			continue
		}
		if end := ends[tp]; next >= 0 && end > next {
			next = max(end, h.follow(ctx, tp, next, end))
		} else {
			next = end
		}
	}
}

// follow reads from an offset to end, and on for as long as requests come. It returns where it has stopped.
func (h *Holds) follow(ctx context.Context, tp record.TopicPartition, next, end int64) int64 {
	a := h.client.access
	consumer, err := fetch.New(a.Reader, a.Env, a.ClientID, fetchBytes)
	if err != nil {
		return next
	}
	defer consumer.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(attention, cancel)
	defer silence.Stop()
	var asked bool
	_ = consumer.Read(ctx, fetch.Subscription{TopicPartition: tp, Offset: next}, func(d fetch.Delivery) bool {
		for r, ok := new(record.Record), d.Chunk != nil; ok; {
			var request holdRequest
			if ok, _ = d.Chunk.Next(r); ok && string(r.Key) == holdKey && json.Unmarshal(r.Value, &request) == nil {
				h.until.Store(new(time.Now().Add(time.Duration(min(request.Millis, LongestHold.Milliseconds())) * time.Millisecond)))
				await.Signal(h.changed)
				silence.Reset(attention)
				asked = true
			}
		}
		next = d.Next
		return asked || next < end
	})
	return next
}
