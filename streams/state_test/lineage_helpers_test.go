package state_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// recallKind is an app with one kind of store. It remembers the keys of one topic, and passes on each
// key of another that it remembers.
type recallKind struct {
	name, store string
	// logged says that the store has a changelog of its own, and expires that its rows do.
	logged, expires bool
	build           func(b *streams.Builder, told, asked string) streams.Stream[string, string]
}

func recallPair(_, question, _ string) (string, error) { return question, nil }

func recallByTable(opts ...streams.Option) func(*streams.Builder, string, string) streams.Stream[string, string] {
	return func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		table := streams.FromTable(b, apptest.TextTopic(told), append(opts, streams.StoreName("keys"))...)
		return streams.Join(streams.From(b, apptest.TextTopic(asked)), table, "lookup", recallPair)
	}
}

func recallByCount(windows streams.Windows) func(*streams.Builder, string, string) streams.Stream[string, string] {
	return func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		both := streams.From(b, apptest.TextTopic(told), streams.AlsoFrom(asked))
		twice := streams.WindowBy(both.GroupByKey(), windows).Count("keys").ToStream().Filter(func(_ streams.Windowed[string], n int64) bool { return n == 2 })
		return streams.Map(twice, func(k streams.Windowed[string], _ int64) (string, string, error) { return k.Key, "?", nil })
	}
}

var (
	recallTable     = recallKind{"key-value", "keys", true, false, recallByTable()}
	recallVersioned = recallKind{"versioned", "keys", true, false, recallByTable(streams.Versioned(time.Hour))}
	recallSource    = recallKind{"source", "keys", false, false, recallByTable(streams.SourceAsChangelog())}
	recallWindow    = recallKind{"window", "keys", true, true, recallByCount(streams.Tumbling(time.Hour, time.Hour))}
	recallSession   = recallKind{"session", "keys", true, true, recallByCount(streams.Sessions(time.Hour, time.Hour))}
	recallJoin      = recallKind{"join", "keys-other-join-store", true, true, func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		window := streams.JoinWindow{Before: time.Hour, After: time.Hour}
		return streams.JoinStreams(streams.From(b, apptest.TextTopic(asked)), streams.From(b, apptest.TextTopic(told)), "keys", window, recallPair)
	}}
	recallGlobal = recallKind{"global", "keys", false, false, func(b *streams.Builder, told, asked string) streams.Stream[string, string] {
		table := streams.FromGlobal(b, apptest.TextTopic(told), streams.StoreName("keys"))
		return streams.JoinGlobal(streams.From(b, apptest.TextTopic(asked)), table, func(k, _ string) (string, bool) { return k, true }, recallPair)
	}}
	recallKinds = []recallKind{recallTable, recallVersioned, recallSource, recallWindow, recallSession, recallJoin, recallGlobal}
)

// recall is one such app on a cluster.
type recall struct {
	recallKind
	t                *testing.T
	c                *kafkatest.Cluster
	admin            *kadm.Client
	told, asked, out string
	// now dates every record, so that they all share a window.
	now time.Time
	// restored counts the records that restores have applied.
	restored atomic.Int64
}

func newRecall(t *testing.T, c *kafkatest.Cluster, kind recallKind, toldConfigs ...string) *recall {
	return &recall{
		recallKind: kind, t: t, c: c, admin: kadm.NewClient(c.Client(t)), now: time.Now(),
		told: c.CreateTopic(t, "told", 1, toldConfigs...), asked: c.CreateTopic(t, "asked", 1), out: c.CreateTopic(t, "out", 1),
	}
}

// eachRecall runs f for each kind on the embedded broker, and for those in onKafka on the real one too.
func eachRecall(t *testing.T, kinds, onKafka []recallKind, f func(t *testing.T, c *kafkatest.Cluster, kind recallKind)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			f(t, kafkatest.Embedded(t), kind)
		})
	}
	for _, kind := range onKafka {
		t.Run(kind.name+" on kafka", func(t *testing.T) {
			t.Parallel()
			f(t, kafkatest.Kafka(t), kind)
		})
	}
}

func (r *recall) instance(extras ...any) *apptest.Instance {
	b := streams.NewBuilder()
	r.build(b, r.told, r.asked).To(apptest.TextTopic(r.out))
	count := streams.OnRestore(func(p streams.Restore) {
		if p.Done {
			r.restored.Add(p.Records)
		}
	})
	return apptest.New(r.t, r.c, apptest.Build(r.t, b), append([]any{count}, extras...)...)
}

func (r *recall) changelog() string {
	if r.logged {
		return r.c.Name("app") + "-" + r.store + "-changelog"
	}
	return r.told
}

func (r *recall) send(topic string, pairs ...string) {
	records := apptest.Records(topic, pairs...)
	for _, record := range records {
		record.Timestamp = r.now
	}
	r.c.Produce(r.t, records...)
}

func (r *recall) tell(pairs ...string) { r.send(r.told, pairs...) }

func (r *recall) ask(keys ...string) {
	var pairs []string
	for _, key := range keys {
		pairs = append(pairs, key+"=?")
	}
	r.send(r.asked, pairs...)
}

// answers lists the keys that were asked for and remembered.
func (r *recall) answers() (keys []string) {
	for _, record := range r.c.ReadAll(r.t, r.out) {
		keys = append(keys, string(record.Key))
	}
	slices.Sort(keys)
	return keys
}

func (r *recall) awaitAnswers(in *apptest.Instance, want ...string) {
	r.t.Helper()
	in.Await("the answers", func() bool { return len(r.answers()) >= len(want) })
	assert.Equal(r.t, want, r.answers())
}

// awaitCommitted waits until the app has committed all of a topic's first partition.
func (r *recall) awaitCommitted(in *apptest.Instance, topic string) {
	r.t.Helper()
	in.Await("a commit", func() bool {
		commits, err := r.admin.FetchOffsets(r.t.Context(), r.c.Name("app"))
		return err == nil && commits[topic][0].At == logEnd(r.t, r.admin, topic)
	})
}

func ownDisk(t *testing.T) config.Map { return config.Map{config.StateDir: t.TempDir()} }

func viaProxy(p *kafkatest.Proxy) config.Map { return config.Map{config.BootstrapServers: p.Addr()} }

func assertNotRebuilt(t *testing.T, instances ...*apptest.Instance) {
	t.Helper()
	for _, in := range instances {
		assert.NotRegexp(t, "rebuilding|reloading|going back|level=ERROR", in.Log.String())
	}
}

func logEnd(t *testing.T, admin *kadm.Client, topic string) int64 {
	ends, err := admin.ListEndOffsets(t.Context(), topic)
	require.NoError(t, errors.Join(err, ends.Error()))
	return ends[topic][0].Offset
}

// deleteUpTo does what retention does to a topic's first partition.
func deleteUpTo(t *testing.T, admin *kadm.Client, topic string, offset int64) {
	deleted, err := admin.DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: offset}}})
	require.NoError(t, errors.Join(err, deleted.Error()))
}

// remakeTopic deletes a topic of one partition and creates it again.
func remakeTopic(t *testing.T, c *kafkatest.Cluster, topic string, configs ...string) {
	admin := kadm.NewClient(c.Client(t))
	_, err := admin.DeleteTopic(t.Context(), topic)
	require.NoError(t, err)
	c.CreateExactTopic(t, topic, 1, configs...)
}

// editFetches lets f change each answer for a topic, which must have one partition.
func editFetches(t *testing.T, c *kafkatest.Cluster, p *kafkatest.Proxy, topic string, f func(kmsg.FetchRequestTopicPartition, *kmsg.FetchResponseTopicPartition)) (stop func()) {
	topics, err := kadm.NewClient(c.Client(t)).ListTopics(t.Context(), topic)
	require.NoError(t, err)
	id := [16]byte(topics[topic].ID)
	return p.Intercept(func(r *proxy.Request) proxy.Action {
		asked := r.Body.(*kmsg.FetchRequest).Topics
		i := slices.IndexFunc(asked, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == id })
		return proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, answer := range resp.(*kmsg.FetchResponse).Topics {
				if i >= 0 && answer.TopicID == id {
					f(asked[i].Partitions[0], &answer.Partitions[0])
				}
			}
		}}
	}, kmsg.Fetch)
}

// staleEnds has listings say that the topics end at 0, or all do if none is named.
func staleEnds(p *kafkatest.Proxy, topics ...string) {
	p.Intercept(func(r *proxy.Request) proxy.Action {
		ends := r.Body.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == -1
		return proxy.Action{OnReply: func(resp kmsg.Response) {
			for _, topic := range resp.(*kmsg.ListOffsetsResponse).Topics {
				for i := range topic.Partitions {
					if ends && (topics == nil || slices.Contains(topics, topic.Topic)) {
						topic.Partitions[i].Offset = 0
					}
				}
			}
		}}
	}, kmsg.ListOffsets)
}

// mirrorTopic copies a topic's committed records, which takes its markers out and so changes its offsets.
func mirrorTopic(t *testing.T, from, to *kafkatest.Cluster, topic string, configs ...string) {
	to.CreateExactTopic(t, topic, 1, configs...)
	var copies []*kgo.Record
	for _, r := range from.ReadAll(t, topic) {
		copies = append(copies, &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
	}
	to.Produce(t, copies...)
}
