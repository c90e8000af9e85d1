package producer_test

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

const (
	testTimeout = 30 * time.Second
	tick        = 5 * time.Millisecond
	// quiet is how long a test watches for something that must not happen.
	quiet = 200 * time.Millisecond
	// forever, as linger.ms, outlasts testTimeout.
	forever = 60000
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// rig is a topic, and a proxy that records what producers put on the wire.
type rig struct {
	*kafkatest.Cluster
	t     *testing.T
	proxy *kafkatest.Proxy
	topic string

	mu      sync.Mutex
	batches []batch
}

// batch is one partition's share of a Produce request.
type batch struct {
	kmsg.RecordBatch
	size      int
	partition int32
	acks      int16
	version   int16
	clientID  string
	at        time.Time
}

func newRig(t *testing.T, c *kafkatest.Cluster, partitions int, configs ...string) *rig {
	t.Helper()
	if c.Fake == nil {
		c = kafkatest.At(t, c.Addr()) // for names of its own
	}
	r := &rig{Cluster: c, t: t, proxy: kafkatest.NewProxy(t, c), topic: c.CreateTopic(t, "out", partitions, configs...)}
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		body, _ := req.Body.(*kmsg.ProduceRequest)
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, topic := range body.Topics {
			for _, p := range topic.Partitions {
				b := batch{size: len(p.Records), partition: p.Partition, acks: body.Acks, version: body.Version, clientID: req.ClientID, at: time.Now()}
				assert.NoError(t, b.ReadFrom(p.Records))
				r.batches = append(r.batches, b)
			}
		}
		return proxy.Action{}
	}, kmsg.Produce)
	return r
}

// each runs f on both brokers, beside other tests.
func each(t *testing.T, partitions int, f func(t *testing.T, r *rig)) {
	t.Helper()
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { f(t, newRig(t, c, partitions)) })
}

func open(t testing.TB, addr string, settings config.Map, opts ...producer.Option) *producer.Producer {
	t.Helper()
	cfg, err := config.NewProducer(config.Map{"bootstrap.servers": addr, "retry.backoff.ms": 20}, settings)
	require.NoError(t, err)
	p, err := producer.New(cfg, append([]producer.Option{producer.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return p
}

func (r *rig) open(settings config.Map, opts ...producer.Option) *producer.Producer {
	r.t.Helper()
	return open(r.t, r.proxy.Addr(), settings, opts...)
}

func (r *rig) record(value string) producer.Record {
	return producer.Record{Topic: r.topic, Value: []byte(value), Partition: serde.Some[int32](0)}
}

// send sends values to partition 0 without waiting.
func (r *rig) send(p *producer.Producer, values ...string) {
	r.t.Helper()
	for _, v := range values {
		require.NoError(r.t, p.Send(r.t.Context(), r.record(v), nil))
	}
}

// warm sends one record, "warm", and forgets its batch. It outlasts a short max.block.ms on a slow machine.
func (r *rig) warm(p *producer.Producer) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return p.Send(r.t.Context(), r.record("warm"), nil) == nil }, testTimeout, tick)
	require.NoError(r.t, p.Flush(r.t.Context()))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches = nil
}

func (r *rig) seen() []batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]batch(nil), r.batches...)
}

// sent counts the records that have been on the wire.
func (r *rig) sent() (n int) {
	for _, b := range r.seen() {
		n += int(b.NumRecords)
	}
	return n
}

func (r *rig) awaitSent(n int) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.sent() >= n }, testTimeout, tick)
}

// requireValues waits until the topic's committed values are exactly these.
func (r *rig) requireValues(want ...string) {
	r.t.Helper()
	var got []string
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); time.Sleep(tick) {
		got = nil
		for _, rec := range r.ReadAll(r.t, r.topic) {
			got = append(got, string(rec.Value))
		}
		if len(got) >= len(want) {
			break
		}
	}
	require.Equal(r.t, want, got)
}

// refuse answers the next n Produce requests with code, in the broker's place.
func (r *rig) refuse(n int, code int16) {
	r.refuseIf(func(request int) bool { return request <= n }, code)
}

// refuseIf is refuse for the requests that pick chooses. They count from 1.
func (r *rig) refuseIf(pick func(request int) bool, code int16) {
	var requests atomic.Int64
	r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
		if !pick(int(requests.Add(1))) {
			return proxy.Action{}
		}
		body, _ := req.Body.(*kmsg.ProduceRequest)
		resp, _ := body.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range body.Topics {
			answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, p := range topic.Partitions {
				partition := kmsg.NewProduceResponseTopicPartition()
				partition.Partition, partition.ErrorCode = p.Partition, code
				answer.Partitions = append(answer.Partitions, partition)
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return proxy.Action{Answer: resp}
	}, kmsg.Produce)
}

// once applies an action to the next request of a kind.
func (r *rig) once(a proxy.Action, key kmsg.Key) {
	var first sync.Once
	r.proxy.Intercept(func(*proxy.Request) (action proxy.Action) {
		first.Do(func() { action = a })
		return action
	}, key)
}

func soon(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), quiet)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(testTimeout):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}
