package producer_test

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/producer"
)

var hundred = strings.Repeat("x", 100)

func TestDefaultsOnTheWire(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		r.send(r.open(nil), strings.Repeat(hundred, 10))
		r.awaitSent(1) // without a flush: linger.ms is 0
		b := r.seen()[0]
		assert.EqualValues(t, -1, b.acks)
		assert.EqualValues(t, -1, b.ProducerID, "not idempotent")
		assert.Zero(t, b.Attributes, "neither compressed nor transactional")
		assert.Regexp(t, `^producer-\d+$`, b.clientID)
		assert.Zero(t, r.proxy.Count(kmsg.InitProducerID))
	})
}

func TestAcks(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		var values []string
		for i, c := range []struct {
			setting string
			wire    int16
			offset  int64
		}{{"all", -1, 0}, {"-1", -1, 1}, {"1", 1, 2}, {"0", 0, -1}} {
			receipt, err := r.open(config.Map{"acks": c.setting}).SendSync(t.Context(), r.record(c.setting))
			require.NoError(t, err)
			assert.Equal(t, c.offset, receipt.Offset)
			r.awaitSent(i + 1)
			assert.Equal(t, c.wire, r.seen()[i].acks)
			values = append(values, c.setting)
		}
		r.requireValues(values...)
	})
}

func TestAFullBatchGoesWhateverTheLinger(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"batch.size": 1100, "linger.ms": forever})
		for round := range 3 { // in the first, the producer does not know the topic yet
			for range 9 {
				r.send(p, hundred)
			}
			assert.Never(t, func() bool { return r.sent() > round*10 }, quiet/2, tick)
			r.send(p, hundred)
			r.awaitSent(round*10 + 10)
		}
		require.Len(t, r.seen(), 3)
		for _, b := range r.seen() {
			assert.InDelta(t, 1150, b.size, 50)
		}
	})
}

func TestAFullBatchGoesBehindASlowFirstOne(t *testing.T) {
	each(t, 1, func(_ *testing.T, r *rig) {
		p := r.open(config.Map{"batch.size": 100, "linger.ms": forever})
		r.once(proxy.Action{DelayReply: quiet}, kmsg.Produce)
		r.send(p, hundred)
		r.awaitSent(1)
		r.send(p, hundred)
		r.awaitSent(2)
	})
}

func TestBatchSizeZeroMeansNoBatching(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"batch.size": 0, "linger.ms": forever})
		values := numbers(50)
		r.send(p, values...)
		r.awaitSent(50)
		assert.Len(t, r.seen(), 50)
		r.requireValues(values...)
	})
}

func TestRecordSizeLimits(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"batch.size": 100, "linger.ms": forever, "max.request.size": 5000})
		const framing = 74 // of a batch with one record and no key
		largest := strings.Repeat("x", 5000-framing)
		r.send(p, largest)
		r.requireValues(largest)
		assert.LessOrEqual(t, r.seen()[0].size, 5000)

		err := p.Send(t.Context(), r.record(largest+"x"), nil)
		require.ErrorIs(t, err, producer.ErrRejected)
		require.ErrorContains(t, err, "max.request.size=5000")
		err = r.open(config.Map{"buffer.memory": 2000}).Send(t.Context(), r.record(largest), nil)
		require.ErrorContains(t, err, "buffer.memory=2000")
		assert.NoError(t, p.Close(t.Context()), "Send has reported the error already")
	})
}

func TestABurstStaysWithinTheTopicsLimit(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		r := newRig(t, c, 1, "max.message.bytes=4000")
		p := r.open(config.Map{"batch.size": 1000, "max.in.flight.requests.per.connection": 1})
		r.once(proxy.Action{DelayReply: quiet}, kmsg.Produce)
		for range 300 {
			r.send(p, hundred)
		}
		require.NoError(t, p.Flush(t.Context()))
		assert.Len(t, r.ReadAll(t, r.topic), 300)
		assert.ErrorContains(t, p.Send(t.Context(), r.record(strings.Repeat(hundred, 40)), nil), "max.message.bytes=4000")
	})
}

func TestLinger(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"linger.ms": 300})
		start := time.Now()
		r.send(p, "a")
		r.awaitSent(1)
		assert.GreaterOrEqual(t, r.seen()[0].at.Sub(start), 300*time.Millisecond)

		p = r.open(config.Map{"linger.ms": forever})
		r.send(p, "b", "c", "d")
		go func() { assert.NoError(t, p.Flush(t.Context())) }()
		r.awaitSent(4)
		assert.EqualValues(t, 3, r.seen()[1].NumRecords)
		require.NoError(t, p.Flush(t.Context()))

		synced := make(chan error)
		go func() {
			_, err := r.open(config.Map{"linger.ms": forever}).SendSync(t.Context(), r.record("e"))
			synced <- err
		}()
		require.NoError(t, receive(t, synced), "SendSync does not linger")
	})
}

func TestIdempotenceDecidesWhetherARetryRepeats(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		for _, on := range []bool{true, false} {
			p := r.open(config.Map{"enable.idempotence": on})
			r.once(proxy.Action{Reply: proxy.Drop}, kmsg.Produce)
			_, err := p.SendSync(t.Context(), r.record(fmt.Sprint(on)))
			require.NoError(t, err)
		}
		r.requireValues("true", "false", "false")
		require.Len(t, r.seen(), 4)
		assert.GreaterOrEqual(t, r.seen()[0].ProducerID, int64(0))
	})
}

func TestARefusedRequestNeitherReordersNorRepeats(t *testing.T) {
	t.Parallel()
	app := func(sources ...config.Source) (*config.Config, error) {
		return config.New(append(sources, config.Map{"application.id": "app", "linger.ms": 0})...)
	}
	for name, c := range map[string]struct {
		build    func(...config.Source) (*config.Config, error)
		settings config.Map
	}{
		"standalone":                 {config.NewProducer, nil},
		"standalone, five in flight": {config.NewProducer, config.Map{"max.in.flight.requests.per.connection": 5}},
		"app":                        {app, config.Map{"acks": 1}},
		"app, five in flight":        {app, config.Map{"enable.idempotence": false, "max.in.flight.requests.per.connection": 5}},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 1, func(t *testing.T, r *rig) {
				cfg, err := c.build(config.Map{"bootstrap.servers": r.proxy.Addr()}, c.settings)
				require.NoError(t, err)
				p, err := producer.New(cfg, producer.Logger(slog.New(slog.DiscardHandler)))
				require.NoError(t, err)
				r.refuseIf(func(request int) bool { return request%9 == 0 }, kerr.NotEnoughReplicas.Code)
				r.proxy.Apply(proxy.Action{DelayReply: tick}, kmsg.Produce) // so that sends overlap a request
				values := numbers(400)
				for i, v := range values {
					require.NoError(t, p.Send(t.Context(), producer.Record{Topic: r.topic, Key: []byte("k"), Value: []byte(v)}, nil))
					time.Sleep(time.Millisecond)
					if i%20 == 19 {
						require.NoError(t, p.Flush(t.Context())) // so that there are enough requests, however slow the broker
					}
				}
				require.NoError(t, p.Close(t.Context()))
				r.requireValues(values...)
				assert.Greater(t, r.sent(), len(values), "some requests were refused")
			})
		})
	}
}

func TestMaxInFlight(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings config.Map
		want     int
	}{
		{config.Map{}, 1},
		{config.Map{"retries": 0}, 5},
		{config.Map{"retries": 0, "max.in.flight.requests.per.connection": 3}, 3},
		{config.Map{"enable.idempotence": true}, 5},
		{config.Map{"enable.idempotence": true, "max.in.flight.requests.per.connection": 3}, 3},
		{config.Map{"enable.idempotence": true, "max.in.flight.requests.per.connection": 1}, 1},
	} {
		t.Run(fmt.Sprint(c.settings), func(t *testing.T) {
			each(t, 1, func(t *testing.T, r *rig) {
				p := r.open(c.settings)
				r.warm(p)
				r.proxy.Apply(proxy.Action{DelayReply: time.Hour}, kmsg.Produce)
				for i := range c.want {
					r.send(p, "in flight")
					r.awaitSent(i + 1)
				}
				r.send(p, "held")
				assert.Never(t, func() bool { return r.sent() > c.want }, quiet, tick)
			})
		})
	}
}

func TestMaxBlockOnAFullBuffer(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"buffer.memory": 9000, "max.block.ms": 200})
		r.warm(p)
		release := make(chan struct{})
		r.once(proxy.Action{OnReply: func(kmsg.Response) { <-release }}, kmsg.Produce)
		value := strings.Repeat(hundred, 20)
		r.send(p, value, value, value)

		start := time.Now()
		err := p.Send(t.Context(), r.record(value), nil)
		blocked := time.Since(start)
		close(release)
		require.ErrorIs(t, err, producer.ErrTimeout)
		require.ErrorContains(t, err, "buffer.memory=9000")
		require.ErrorContains(t, err, "max.block.ms=200")
		assert.GreaterOrEqual(t, blocked, 200*time.Millisecond)

		require.NoError(t, p.Flush(t.Context()), "the buffered records are unharmed")
		r.requireValues("warm", value, value, value)
	})
}

func TestAFullBufferEndsTheLinger(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"buffer.memory": 5000, "linger.ms": forever, "max.block.ms": testTimeout})
		values := numbers(40)
		r.send(p, values...)
		require.NoError(t, p.Close(t.Context()))
		r.requireValues(values...)
	})
}

func TestMaxBlockOnMissingMetadata(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		late := producer.Record{Topic: r.Name("late")}
		start := time.Now()
		err := r.open(config.Map{"max.block.ms": 200}).Send(t.Context(), late, nil)
		require.ErrorIs(t, err, producer.ErrTimeout)
		require.ErrorContains(t, err, late.Topic)
		assert.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond)

		p, sent := r.open(nil), make(chan error)
		go func() {
			_, err := p.SendSync(t.Context(), late)
			sent <- err
		}()
		time.Sleep(quiet / 2)
		r.CreateTopic(t, "late", 1)
		require.NoError(t, receive(t, sent))

		// With no time to wait, a send fails until the metadata has come in the background.
		r.warm(r.open(config.Map{"max.block.ms": 0}))
	})
}

func TestRetriesAndBackoff(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ retries, refusals, attempts int }{{0, 9, 1}, {2, 9, 3}, {2, 2, 3}, {math.MaxInt32, 4, 5}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			each(t, 1, func(t *testing.T, r *rig) {
				p := r.open(config.Map{"retries": c.retries, "retry.backoff.ms": 100})
				r.refuse(c.refusals, kerr.NotEnoughReplicas.Code)
				_, err := p.SendSync(t.Context(), r.record("v"))
				if c.refusals > c.retries {
					require.ErrorIs(t, err, kerr.NotEnoughReplicas)
				} else {
					require.NoError(t, err)
				}
				seen := r.seen()
				require.Len(t, seen, c.attempts)
				assert.GreaterOrEqual(t, seen[len(seen)-1].at.Sub(seen[0].at), time.Duration(c.attempts-1)*100*time.Millisecond)
			})
		})
	}
}

func TestDeliveryTimeout(t *testing.T) {
	t.Parallel()
	for _, idempotent := range []bool{false, true} {
		t.Run(fmt.Sprint("idempotent=", idempotent), func(t *testing.T) {
			each(t, 1, func(t *testing.T, r *rig) {
				p := r.open(config.Map{"delivery.timeout.ms": 400, "enable.idempotence": idempotent})
				heal := r.proxy.Apply(proxy.Action{Request: proxy.Hang}, kmsg.Produce)
				start := time.Now()
				_, err := p.SendSync(t.Context(), r.record("lost"))
				require.ErrorIs(t, err, producer.ErrTimeout)
				require.ErrorContains(t, err, "delivery.timeout.ms=400")
				assert.GreaterOrEqual(t, time.Since(start), 400*time.Millisecond)

				// The producer carries on, and a record's own age does not count.
				heal()
				old := r.record("old")
				old.Time = time.Now().Add(-time.Hour)
				require.Eventually(t, func() bool {
					_, err := p.SendSync(t.Context(), old)
					return err == nil
				}, testTimeout, tick)
				first := r.ReadAll(t, r.topic)[0]
				assert.Equal(t, "old", string(first.Value))
				assert.Equal(t, old.Time.UnixMilli(), first.Timestamp.UnixMilli())
			})
		})
	}
}

func TestClientID(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		_, err := r.open(config.Map{"client.id": "mine"}).SendSync(t.Context(), r.record("a"))
		require.NoError(t, err)
		p := r.begin(nil)
		r.send(p, "b")
		require.NoError(t, p.Commit(t.Context()))
		assert.Equal(t, "mine", r.seen()[0].clientID)
		assert.Equal(t, "producer-"+r.Name("txn"), r.seen()[1].clientID)
	})
}

func TestCompression(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		var values []string
		for code, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
			values = append(values, strings.Repeat(name, 500))
			_, err := r.open(config.Map{"compression.type": name}).SendSync(t.Context(), r.record(values[code]))
			require.NoError(t, err)
			assert.EqualValues(t, code, r.seen()[code].Attributes&7, name)
		}
		r.requireValues(values...)
	})
}

func numbers(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	return values
}
