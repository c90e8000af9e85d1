package producer_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"os/exec"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/internal/racetest"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

var errBroken = errors.New("broken serde")

func brokenTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.Funcs(
		func([]byte, string) ([]byte, error) { return nil, errBroken },
		func([]byte) (string, error) { return "", errBroken }))
}

func TestRawRecords(t *testing.T) {
	each(t, 3, func(t *testing.T, r *rig) {
		p, at := r.open(config.Map{"linger.ms": forever}), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
		buffer := []byte("kvh")
		var receipts []producer.Receipt
		for _, rec := range []producer.Record{
			{Key: buffer[:1], Value: buffer[1:2], Time: at, Headers: []serde.Header{{Key: "h", Value: buffer[2:]}, {Key: "null"}, {Key: "", Value: []byte{}}}},
			{Key: []byte{}, Value: []byte{}},
			{},
		} {
			rec.Topic, rec.Partition = r.topic, serde.Some[int32](2)
			require.NoError(t, p.Send(t.Context(), rec, func(receipt producer.Receipt, err error) {
				assert.NoError(t, err)
				receipts = append(receipts, receipt)
			}))
		}
		copy(buffer, "XXX") // Send has copied it
		require.NoError(t, p.Flush(t.Context()))

		got := r.ReadAll(t, r.topic)
		require.Len(t, got, 3)
		require.Len(t, receipts, 3)
		for i, rec := range got {
			assert.Equal(t, producer.Receipt{Topic: r.topic, Partition: 2, Offset: int64(i), Time: time.UnixMilli(rec.Timestamp.UnixMilli())}, receipts[i])
		}
		assert.Equal(t, [][]byte{[]byte("k"), []byte("v"), {}, {}, nil, nil},
			[][]byte{got[0].Key, got[0].Value, got[1].Key, got[1].Value, got[2].Key, got[2].Value})
		assert.Equal(t, []kgo.RecordHeader{{Key: "h", Value: []byte("h")}, {Key: "null"}, {Key: "", Value: []byte{}}}, got[0].Headers)
		assert.True(t, at.Equal(got[0].Timestamp))
		assert.WithinDuration(t, time.Now(), got[1].Timestamp, testTimeout)
	})
}

func TestTypedRecords(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		ctx, p := t.Context(), r.open(nil)
		w := producer.To(p, serde.NewTopic(r.topic, serde.String(), serde.Nullable(serde.Int32())))
		require.NoError(t, w.Send(ctx, "a", serde.Some[int32](258), nil))
		require.NoError(t, w.Send(ctx, "", serde.None[int32](), nil))
		receipt, err := w.SendSync(ctx, "c", serde.Some[int32](1))
		require.NoError(t, err)
		assert.EqualValues(t, 2, receipt.Offset)
		rec, err := w.Encode(ctx, "d", serde.Some[int32](2), serde.Header{Key: "trace", Value: []byte("1")})
		require.NoError(t, err)
		_, err = p.SendSync(ctx, rec)
		require.NoError(t, err)

		got := r.ReadAll(t, r.topic)
		require.Len(t, got, 4)
		assert.Equal(t, [][]byte{[]byte("a"), {0, 0, 1, 2}, {}, nil}, [][]byte{got[0].Key, got[0].Value, got[1].Key, got[1].Value})
		assert.Equal(t, []kgo.RecordHeader{{Key: "trace", Value: []byte("1")}}, got[3].Headers)

		require.ErrorIs(t, producer.To(p, brokenTopic(r.topic)).Send(ctx, "k", "v", nil), errBroken)
		require.ErrorContains(t, producer.To(p, serde.Topic[string, string]{Name: r.topic}).Send(ctx, "k", "v", nil), "serde")
	})
}

func TestBadRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), 1)
	p := r.open(nil)
	for want, rec := range map[string]producer.Record{
		"no topic":    {},
		"is negative": {Topic: r.topic, Partition: serde.Some[int32](-1)},
		"before 1970": {Topic: r.topic, Time: time.UnixMilli(-1)},
		"year 2262":   {Topic: r.topic, Time: time.UnixMilli(time.Now().UnixMicro())},
	} {
		require.ErrorContains(t, p.Send(t.Context(), rec, func(producer.Receipt, error) { t.Error("called") }), want)
	}
	_, err := producer.New(nil)
	require.ErrorContains(t, err, "config.NewProducer")
}

func TestKafkaRejectsRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Kafka(t), 1, "cleanup.policy=compact")
	p := r.open(config.Map{"enable.idempotence": true})
	_, err := p.SendSync(t.Context(), r.record("no key"))
	require.ErrorIs(t, err, producer.ErrRejected)
	_, err = p.SendSync(t.Context(), producer.Record{Topic: r.topic, Key: []byte("k"), Time: time.Now().Add(3 * time.Hour)})
	require.ErrorIs(t, err, producer.ErrRejected)
	_, err = p.SendSync(t.Context(), producer.Record{Topic: "not a name"})
	require.ErrorIs(t, err, kerr.InvalidTopicException)
	_, err = p.SendSync(t.Context(), producer.Record{Topic: r.topic, Key: []byte("k"), Value: []byte("good")})
	require.NoError(t, err)
	r.requireValues("good")
}

func TestFlushAndCloseReportUnseenFailures(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		ctx, p := t.Context(), r.open(nil)
		r.refuse(2, kerr.InvalidRecord.Code)
		r.send(p, "refused")
		require.ErrorIs(t, p.Flush(ctx), producer.ErrRejected)
		require.NoError(t, p.Flush(ctx), "reported once")
		r.send(p, "refused")
		require.ErrorIs(t, p.Close(ctx), producer.ErrRejected)
		require.NoError(t, p.Close(ctx))
		require.ErrorIs(t, p.Send(ctx, r.record("late"), nil), producer.ErrClosed)
	})
}

func TestCloseGivesUpOnAHungBroker(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"enable.idempotence": true})
		r.proxy.Apply(proxy.Action{Request: proxy.Hang}, kmsg.Produce)
		outcomes := make(chan error, 2)
		require.NoError(t, p.Send(t.Context(), r.record("v"), func(_ producer.Receipt, err error) { outcomes <- err }))
		go func() { outcomes <- p.Send(t.Context(), producer.Record{Topic: r.Name("missing")}, nil) }()
		r.awaitSent(1)
		require.ErrorIs(t, p.Flush(soon(t)), context.DeadlineExceeded)
		require.ErrorIs(t, p.Close(soon(t)), context.DeadlineExceeded)
		require.ErrorIs(t, receive(t, outcomes), producer.ErrClosed)
		require.ErrorIs(t, receive(t, outcomes), producer.ErrClosed)
	})
}

func TestOrderSurvivesCutConnections(t *testing.T) {
	each(t, 4, func(t *testing.T, r *rig) {
		const count = 2000
		p := r.open(config.Map{"enable.idempotence": true, "batch.size": 500, "linger.ms": 5, "buffer.memory": 100000})
		var senders sync.WaitGroup
		for partition := range int32(4) {
			senders.Go(func() {
				for i, v := range numbers(count) {
					assert.NoError(t, p.Send(t.Context(), producer.Record{Topic: r.topic, Value: []byte(v), Partition: serde.Some(partition)}, nil))
					if i%700 == 699 {
						r.proxy.Cut()
					}
				}
			})
		}
		senders.Wait()
		require.NoError(t, p.Close(t.Context()))
		r.requireValues(slices.Repeat(numbers(count), 4)...)
	})
}

// All but the first of the cuts hit a new connection, which looks like a broker that wants a login.
func TestRecordsSurviveCutsBeforeAFirstReply(t *testing.T) {
	const cuts = 6
	cutRequests := func(r *rig, key kmsg.Key) (over func() bool) {
		var seen atomic.Int32
		r.proxy.Intercept(func(*proxy.Request) (a proxy.Action) {
			if seen.Add(1) <= cuts {
				a.Request = proxy.Drop
			}
			return a
		}, key)
		return func() bool { return seen.Load() > cuts }
	}
	settings := config.Map{"enable.idempotence": true, "retry.backoff.ms": 10, "linger.ms": 60_000, "metadata.max.age.ms": 10}
	t.Run("asking for an id", func(t *testing.T) {
		each(t, 1, func(t *testing.T, r *rig) {
			over := cutRequests(r, kmsg.InitProducerID)
			_, err := r.open(settings).SendSync(t.Context(), r.record("v"))
			require.NoError(t, err)
			require.True(t, over())
			r.requireValues("v")
		})
	})
	t.Run("refreshing metadata", func(t *testing.T) {
		each(t, 1, func(t *testing.T, r *rig) {
			p := r.open(settings)
			r.send(p, "v")
			require.Eventually(t, cutRequests(r, kmsg.Metadata), testTimeout, tick)
			require.NoError(t, p.Close(t.Context()))
			r.requireValues("v")
		})
	})
}

func TestARecreatedTopicTakesRecordsAgain(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"enable.idempotence": true})
		r.warm(p)
		_, err := kadm.NewClient(r.Client(t)).DeleteTopic(t.Context(), r.topic)
		require.NoError(t, err)
		r.CreateExactTopic(t, r.topic, 1)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := p.SendSync(t.Context(), r.record("again"))
			assert.NoError(c, err)
		}, testTimeout, tick)
		r.requireValues("again")
	})
}

func TestTLSAndSASLOptions(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil) // for its certificate
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	c := kafkatest.Embedded(t, kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates, MinVersion: tls.VersionTLS12}),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "user", "secret"), kfake.SeedTopics(1, "secure"))
	send := func(password string) error {
		p := open(t, c.Addr(), config.Map{"max.block.ms": testTimeout}, producer.TLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}),
			producer.SASL(scram.Auth{User: "user", Pass: password}.AsSha256Mechanism()))
		ctx := t.Context()
		if password != "secret" {
			ctx = soon(t)
		}
		_, err := p.SendSync(ctx, producer.Record{Topic: "secure"})
		return err
	}
	require.NoError(t, send("secret"))
	err := send("hunter2")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestTypedSendsAllocateNothing(t *testing.T) {
	racetest.SkipAllocations(t)
	c := kafkatest.Embedded(t, kfake.BlackholeProduce())
	p := open(t, c.Addr(), config.Map{"linger.ms": forever, "batch.size": 1 << 20})
	w := producer.To(p, serde.NewTopic(c.CreateTopic(t, "out", 1), serde.String(), serde.Int64()))
	const sends = 2000
	allocs := testing.AllocsPerRun(5, func() {
		for i := range int64(sends) {
			require.NoError(t, w.Send(t.Context(), "key", i, nil))
		}
		require.NoError(t, p.Flush(t.Context()))
	})
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	assert.Less(t, allocs/sends, 0.5)
}

func TestLinksNoStore(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "franz-go/pkg/kgo")
	for _, unwanted := range []string{"pebble", "kfake", "prometheus"} {
		assert.NotContains(t, string(out), unwanted)
	}
}
