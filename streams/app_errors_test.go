package streams_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams"
)

// committedOffset returns the app's commit for partition 0 of a topic, or 0.
func committedOffset(t *testing.T, c *kafkatest.Cluster, topic string) (offset int64) {
	admin := kadm.NewClient(c.Client(t))
	require.Eventually(t, func() bool {
		offsets, err := admin.FetchOffsets(kadm.RequireStable(t.Context()), c.Name("app"))
		o, _ := offsets.Lookup(topic, 0)
		offset = max(0, o.At)
		return (err == nil && o.Err == nil) || errors.Is(err, kerr.GroupIDNotFound)
	}, patience, 20*time.Millisecond)
	return offset
}

// fussy copies values, and fails in a different way for each of four of them.
func fussy(t *testing.T, in, out string) *streams.Topology {
	values := serde.Funcs(func(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }, func(data []byte) (string, error) {
		if string(data) == "garbage" {
			return "", errors.New("not a word")
		}
		return string(data), nil
	})
	b := streams.NewBuilder()
	streams.MapValues(streams.From(b, serde.NewTopic(in, serde.String(), values)), func(_, v string) (string, error) {
		switch v {
		case "panic":
			panic("boom")
		case "huge":
			return strings.Repeat("x", 2<<20), nil
		case "large":
			return strings.Repeat("x", 20_000), nil
		}
		return v, nil
	}, streams.Named("fussy")).To(textTopic(out))
	return build(t, b)
}

func TestABadRecordStopsTheAppUncommitted(t *testing.T) {
	t.Parallel()
	for value, stage := range map[string]string{"garbage": "decode", "panic": "processing", "huge": "produce", "large": "produce"} {
		t.Run(value, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1, "max.message.bytes=10000")
				c.Produce(t, records(in, "k=good", "k=good", "k="+value, "k=good")...)
				app := newInstance(t, c, fussy(t, in, out)).start()
				var failure *streams.RecordError
				require.ErrorAs(t, app.wait(), &failure)
				assert.Equal(t, streams.Position{Topic: in, Partition: 0, Offset: 2}, failure.Position)
				assert.Equal(t, stage, failure.Stage)
				assert.Contains(t, failure.Error(), "topic "+in+", partition 0, offset 2")
				assert.Equal(t, streams.Failed, app.Phase())
				assert.LessOrEqual(t, committedOffset(t, c, in), int64(2))
			})
		})
	}
}

func TestBadRecordsGoToTheDeadLetterTopicOnce(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, dead := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1, "max.message.bytes=10000"), c.CreateTopic(t, "dead", 1)
		input := records(in, "a=good", "b=garbage", "c=panic", "d=huge", "e=large", "f=good")
		input[1].Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}}
		c.Produce(t, input...)
		totals := newInstance(t, c, fussy(t, in, out), exactlyOnce, config.Map{config.ErrorsDeadLetterQueueTopicName: dead}).toEnd()
		assert.Equal(t, map[string]int64{"dead_lettered": 4}, totals.Dropped)
		assert.Equal(t, []string{"a=good", "f=good"}, topicPairs(t, c, out))
		require.Equal(t, []string{"b=garbage", "c=panic", "d=huge", "e=large"}, topicPairs(t, c, dead))
		var headers []string
		for _, h := range c.ReadAll(t, dead)[0].Headers {
			if !strings.HasSuffix(h.Key, "stacktrace") && !strings.HasSuffix(h.Key, "exception") {
				headers = append(headers, h.Key+"="+string(h.Value))
			}
		}
		assert.Equal(t, []string{
			"trace=7", "__streams.errors.message=decoding the value: not a word", "__streams.errors.topic=" + in,
			"__streams.errors.partition=0", "__streams.errors.offset=1",
		}, headers)
	})
}

// Kafka refuses a whole batch for one null key in a compacted topic, and says so only afterwards.
func TestOnlyTheCulpritOfARefusedBatchIsSkipped(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1, "cleanup.policy=compact")
		if c.Fake != nil {
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.InvalidRecord, Count: -1, When: func(r kmsg.Request) bool {
				return bytes.Contains(r.AppendTo(nil), []byte("keyless"))
			}})
		}
		c.Produce(t, records(in, "a=1", "b=2", "null=keyless", "c=3", "null=keyless", "d=4")...)
		totals := newInstance(t, c, fussy(t, in, out), exactlyOnce, config.Map{config.ErrorsProducePolicy: config.PolicySkip}).toEnd()
		assert.Equal(t, []string{"a=1", "b=2", "c=3", "d=4"}, topicPairs(t, c, out))
		assert.Equal(t, map[string]int64{"skipped": 2}, totals.Dropped)
	})
}

func TestAChangelogFailureIsNeverSkipped(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in := c.CreateTopic(t, "in", 1)
		c.Produce(t, records(in, "k="+strings.Repeat("x", 20_000))...)
		b := streams.NewBuilder()
		streams.From(b, textTopic(in)).ToTable("t", streams.ChangelogConfig(map[string]string{"max.message.bytes": "10000"}))
		err := newInstance(t, c, build(t, b), config.Map{config.ErrorsProducePolicy: config.PolicySkip}).start().wait()
		require.ErrorContains(t, err, "a changelog record was refused")
		assert.Zero(t, committedOffset(t, c, in))
	})
}

func TestAnOutageIsNotAPoisonRecord(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out, dead := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), c.CreateTopic(t, "dead", 1)
	schemas := registrytest.Start(t)
	type user struct {
		Name string `avro:"name"`
	}
	users := func(moreFields string) serde.Serde[user] {
		client, err := registry.New(must(config.NewProducer(config.Map{config.BootstrapServers: c.Addr(), config.SchemaRegistryURL: schemas.URL()})), registry.Retries(1, time.Millisecond))
		require.NoError(t, err)
		return must(registry.Avro[user](client, `{"type":"record","name":"User",`+moreFields+`"fields":[{"name":"name","type":"string"}]}`))
	}
	encode := func(s serde.Serde[user], name string) string {
		return "k=" + string(must(s.Append(&serde.Context{Context: t.Context(), Topic: in}, nil, user{name})))
	}
	known, uncached := users(""), encode(users(`"aliases":["Person"],`), "carol")
	b := streams.NewBuilder()
	streams.MapValues(streams.From(b, serde.NewTopic(in, serde.String(), users(""))), func(_ string, u user) (string, error) { return u.Name, nil }).To(textTopic(out))
	app := newInstance(t, c, build(t, b), exactlyOnce, config.Map{config.ErrorsDeadLetterQueueTopicName: dead}).start()

	c.Produce(t, records(in, encode(known, "ann"), "k=garbage", encode(known, "bob"))...)
	app.await("the first three", func() bool { return app.Totals().Processed == 3 })
	schemas.Fail(503)
	c.Produce(t, records(in, uncached)...)
	app.awaitLog("going back to the last commit")
	schemas.Recover()
	app.await("the record that met the outage", func() bool { return app.Totals().Processed == 4 })

	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: dead, Err: kerr.TopicAuthorizationFailed, Count: -1})
	c.Produce(t, records(in, "k=more garbage")...)
	require.ErrorIs(t, app.wait(), kerr.TopicAuthorizationFailed)
	assert.Equal(t, []string{"k=ann", "k=bob", "k=carol"}, topicPairs(t, c, out))
	assert.Equal(t, []string{"k=garbage"}, topicPairs(t, c, dead))
	assert.Equal(t, int64(4), committedOffset(t, c, in))
}

func TestAnOutageThatLastsEndsTheApp(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	b := streams.NewBuilder()
	streams.From(b, textTopic(in)).ForEach(func(_, _ string) error {
		return serde.Outage(errors.New("the database is down"))
	})
	err := newInstance(t, c, build(t, b), config.Map{config.TaskTimeoutMs: 1000, config.ErrorsProcessingPolicy: config.PolicySkip}).start().wait()
	require.ErrorContains(t, err, "task.timeout.ms=1000")
	assert.Zero(t, committedOffset(t, c, in))
}

func TestMistakesInTheSetUpAreNamed(t *testing.T) {
	t.Parallel()
	failure := func(t *testing.T, c *kafkatest.Cluster, topology *streams.Topology, extras ...any) error {
		return newInstance(t, c, topology, extras...).start().wait()
	}
	for name, test := range map[string]func(*testing.T, *kafkatest.Cluster){
		"missing input": func(t *testing.T, c *kafkatest.Cluster) {
			require.ErrorContains(t, failure(t, c, fussy(t, c.Name("nope"), c.CreateTopic(t, "out", 1))), "input topic "+c.Name("nope")+" does not exist")
		},
		"missing output": func(t *testing.T, c *kafkatest.Cluster) {
			require.ErrorContains(t, failure(t, c, fussy(t, c.CreateTopic(t, "in", 1), c.Name("nope"))), "output topic "+c.Name("nope")+" does not exist")
		},
		"unequal partitions": func(t *testing.T, c *kafkatest.Cluster) {
			left, right := c.CreateTopic(t, "left", 2), c.CreateTopic(t, "right", 3)
			b := streams.NewBuilder()
			streams.Join(streams.From(b, textTopic(left)), streams.FromTable(b, textTopic(right), streams.StoreName("r")), "j", func(_, l, _ string) (string, error) { return l, nil })
			require.ErrorContains(t, failure(t, c, build(t, b)), fmt.Sprintf("%s has 2, %s has 3", left, right))
		},
		"locked directory": func(t *testing.T, c *kafkatest.Cluster) {
			topology, dir := newTally(t, c, 1).topology(), config.Map{config.StateDir: t.TempDir()}
			newInstance(t, c, topology, dir).start().awaitRunning()
			require.ErrorContains(t, failure(t, c, topology, dir), "state.dir")
		},
		"unwritable directory": func(t *testing.T, c *kafkatest.Cluster) {
			file := filepath.Join(t.TempDir(), "file")
			require.NoError(t, os.WriteFile(file, nil, 0o600))
			require.ErrorContains(t, failure(t, c, newTally(t, c, 1).topology(), config.Map{config.StateDir: file}), file)
		},
		"renamed store": func(t *testing.T, c *kafkatest.Cluster) {
			in := c.CreateTopic(t, "in", 1)
			named := func(store string) *streams.Topology {
				b := streams.NewBuilder()
				streams.From(b, textTopic(in)).ToTable(store)
				return build(t, b)
			}
			c.Produce(t, records(in, "k=v")...)
			newInstance(t, c, named("old")).toEnd()
			app := newInstance(t, c, named("new"))
			require.ErrorContains(t, app.start().wait(), "the store new would silently start empty")
			assert.Contains(t, app.log.String(), c.Name("app")+"-old-changelog")
			allowed := newInstance(t, c, named("new"), streams.AllowEmptyState("new"))
			allowed.toEnd()
			assert.Contains(t, allowed.log.String(), "the store old is gone")
			assert.NotContains(t, allowed.log.String(), "pass streams.AllowEmptyState")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, test)
		})
	}
}

func TestAcksZeroIsRefusedWithInternalTopics(t *testing.T) {
	t.Parallel()
	b := streams.NewBuilder()
	streams.FromTable(b, textTopic("in"))
	_, err := streams.New(build(t, b), must(config.New(config.Map{config.ApplicationID: "a", config.BootstrapServers: "127.0.0.1:1", config.Acks: 0})), streams.InMemory())
	require.ErrorContains(t, err, "acks=0 could silently lose records of the internal topic a-in-changelog")
	require.ErrorContains(t, err, "the option InMemory has no meaning here")
}

func TestAStuckCallbackIsNamed(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	release := make(chan struct{})
	defer close(release)
	b := streams.NewBuilder()
	streams.From(b, textTopic(in)).Peek(func(_, _ string) { <-release }).ToTable("t")
	topology := build(t, b)
	err := newInstance(t, c, topology, config.Map{config.MaxPollIntervalMs: 1000}).start().wait()
	require.ErrorContains(t, err, "max.poll.interval.ms=1000")
	require.ErrorContains(t, err, in+"/0")
	assert.Zero(t, committedOffset(t, c, in))
}

func TestAStopIsBoundedEvenIfACallbackIsNot(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	c.Produce(t, records(in, "k=v")...)
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	b := streams.NewBuilder()
	streams.From(b, textTopic(in)).Peek(func(_, _ string) { close(entered); <-release })
	app := newInstance(t, c, build(t, b), streams.StopTimeout(100*time.Millisecond)).start()
	<-entered
	app.cancel()
	require.ErrorContains(t, app.wait(), "a callback is stuck")
}
