package state_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// tables keeps the input in a table of each name.
func (s *shop) tables(names ...string) *streams.Topology {
	return s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		for _, name := range names {
			in.ToTable(name)
		}
	})
}

func (s *shop) windows(w streams.Windows) *streams.Topology {
	return s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		streams.WindowBy(in.GroupByKey(), w).Count("counts")
	})
}

// manifest returns the top-level fields of the last one written.
func (s *shop) manifest() (fields map[string]json.RawMessage) {
	for _, r := range s.ReadAll(s.t, manifest.Topic(s.id)) {
		if string(r.Key) == "manifest" {
			fields = nil
			require.NoError(s.t, json.Unmarshal(r.Value, &fields))
		}
	}
	return fields
}

func TestAnEmptyDiskGetsTheSameUpgradeCheck(t *testing.T) {
	t.Parallel()
	type release = func(*shop) *streams.Topology
	windows := func(w streams.Windows) release { return func(s *shop) *streams.Topology { return s.windows(w) } }
	table := func(raw bool, opts ...streams.Option) release {
		return func(s *shop) *streams.Topology {
			b := streams.NewBuilder()
			if raw {
				streams.FromTable(b, serde.NewTopic(s.in, serde.String(), serde.Bytes()), opts...)
			} else {
				streams.FromTable(b, apptest.TextTopic(s.in), opts...)
			}
			return apptest.Build(s.t, b)
		}
	}
	join := func(window time.Duration) release {
		return func(s *shop) *streams.Topology {
			return s.build(func(b *streams.Builder, in streams.Stream[string, string]) {
				streams.JoinStreams(in, streams.From(b, apptest.TextTopic(s.out)), "j", streams.JoinWindow{After: window}, func(_, l, _ string) (string, error) { return l, nil })
			})
		}
	}
	minutes, versioned := windows(streams.Tumbling(time.Minute, 0)), streams.Versioned(time.Hour)
	for name, c := range map[string]struct {
		before, after release
		want          string
	}{
		"window":              {minutes, windows(streams.Tumbling(time.Hour, 0)), "was window(size=1m0s), and is now window(size=1h0m0s)"},
		"session":             {windows(streams.Sessions(time.Minute, 0)), minutes, "was session"},
		"join":                {join(time.Minute), func(s *shop) *streams.Topology { return s.tables("j-this-join-store") }, "is now key-value"},
		"versioned":           {table(false, versioned), table(true, versioned), "had the value type string"},
		"in memory":           {table(false, streams.InMemory()), table(true, streams.InMemory()), "had the value type string"},
		"no changelog":        {table(false, streams.WithoutChangelog()), table(true, streams.WithoutChangelog()), "had the value type string"},
		"source as changelog": {table(false, streams.SourceAsChangelog()), table(true, streams.SourceAsChangelog()), "had the value type string"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, disk := newShop(t, kafkatest.Embedded(t)), config.Map{config.StateDir: t.TempDir()}
			s.send(1)
			s.instance(c.before(s), disk).ToEnd()
			onOldDisk := s.refusal(c.after(s), disk)
			assert.Contains(t, onOldDisk, c.want)
			assert.Equal(t, onOldDisk, s.refusal(c.after(s)))
			s.expire()
			assert.Equal(t, onOldDisk, s.refusal(c.after(s)))
			assert.Zero(t, s.instance(c.before(s), disk).ToEnd().Processed, "a refusal changes nothing")
		})
	}
}

type shopWord string

// renamedKeys is counting, after the key's Go type has got a name.
func (s *shop) renamedKeys() *streams.Topology {
	keys := serde.Funcs(func(dst []byte, k shopWord) ([]byte, error) { return append(dst, k...), nil }, func(data []byte) (shopWord, error) { return shopWord(data), nil })
	b := streams.NewBuilder(streams.DefaultSerde(keys))
	words := streams.GroupBy(streams.From(b, apptest.TextTopic(s.in)), func(_, v string) shopWord { return shopWord(v) })
	words.Count("counts").To(serde.NewTopic(s.out, keys, serde.Int64()))
	return apptest.Build(s.t, b)
}

func TestAnOldDiskFollowsAChangeMadeElsewhere(t *testing.T) {
	t.Parallel()
	s, disk := newShop(t, kafkatest.Embedded(t)), config.Map{config.StateDir: t.TempDir()}
	s.send(3)
	s.instance(s.counting("counts"), disk).ToEnd()
	s.instance(s.renamedKeys(), streams.RenamedType("string", "state_test.shopWord")).ToEnd()

	s.send(1)
	var replayed atomic.Int64
	s.instance(s.renamedKeys(), disk, streams.OnRestore(func(r streams.Restore) { replayed.Add(r.Records) })).ToEnd()
	s.awaitCount("w", 4)
	assert.Zero(t, replayed.Load(), "the copy is kept")
	assert.Contains(t, s.refusal(s.counting("counts")), "RenamedType")
}

func TestARefusedInstanceChangesNoDescription(t *testing.T) {
	t.Parallel()
	s, disk := newShop(t, kafkatest.Embedded(t)), config.Map{config.StateDir: t.TempDir()}
	s.send(3)
	s.instance(s.counting("counts"), disk).ToEnd()
	running, before := s.instance(s.counting("counts")).Start().AwaitRunning(), s.manifest()

	// A time to live would have the local copy discarded.
	other := s.build(func(_ *streams.Builder, in streams.Stream[string, string]) {
		in.GroupByKey().Count("counts", streams.TimeToLive(time.Hour))
	})
	assert.Contains(t, s.refusal(other, disk), "conflicts with that of the running ones")
	assert.Contains(t, s.refusal(s.renamedKeys()), "would misread")
	s.send(1)
	s.awaitCount("w", 4)
	running.Stop()
	assert.Equal(t, before, s.manifest())
	app := s.instance(s.counting("counts"), disk)
	app.ToEnd()
	assert.NotRegexp(t, "has changed|discarded", app.Log.String())
}

func TestANewStoreIsAllowedByName(t *testing.T) {
	t.Parallel()
	allow := streams.AllowEmptyState
	lose := func(s *shop) { s.deleteTopic(s.id + "-b-changelog") }
	for name, c := range map[string]struct {
		meanwhile func(*shop)
		stores    []string
		// culprit is refused with that message, unless it is named, or unnamed is set and no store is.
		culprit, want string
		unnamed       bool
	}{
		"added":   {stores: []string{"a", "b", "c"}, culprit: "c", want: "c-changelog is missing", unnamed: true},
		"expired": {meanwhile: (*shop).expire, stores: []string{"a", "b", "c"}, culprit: "c", want: "c-changelog is missing", unnamed: true},
		"created in advance": {
			meanwhile: func(s *shop) { s.CreateExactTopic(s.t, s.id+"-c-changelog", 1, "cleanup.policy=compact") },
			stores:    []string{"a", "b", "c"}, culprit: "c", want: "c-changelog is new", unnamed: true,
		},
		"renamed": {stores: []string{"a", "c"}, culprit: "c", want: "if it was called b"},
		"lost":    {meanwhile: lose, stores: []string{"a", "b"}, culprit: "b", want: "b-changelog is missing"},
		"back after an absence": {
			meanwhile: func(s *shop) { s.send(1); s.instance(s.tables("a")).ToEnd() },
			stores:    []string{"a", "b"}, culprit: "b", want: "the store b would silently lack records",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, kafkatest.Embedded(t))
			s.send(1)
			s.instance(s.tables("a", "b")).ToEnd()
			if c.meanwhile != nil {
				c.meanwhile(s)
			}
			after, refused, allowed := s.tables(c.stores...), []streams.Option{{}, allow("a"), allow()}, allow(c.culprit)
			if c.unnamed {
				refused, allowed = refused[:2], allow()
			}
			for _, option := range refused {
				refusal := s.refusal(after, option)
				assert.Contains(t, refusal, c.want)
				assert.Contains(t, refusal, fmt.Sprintf("streams.AllowEmptyState(%q)", c.culprit))
			}
			for _, option := range []streams.Option{allowed, {}} { // It is needed only once.
				s.send(1)
				assert.EqualValues(t, 1, s.instance(after, option).ToEnd().Processed)
			}
		})
	}
}

func TestAllowEmptyStateChecksItsNames(t *testing.T) {
	t.Parallel()
	cfg, err := config.New(config.Map{config.ApplicationID: "app", config.BootstrapServers: "localhost:1"})
	require.NoError(t, err)
	s := &shop{t: t, in: "in"}
	_, err = streams.New(s.tables("a"), cfg, streams.AllowEmptyState("a", "b"))
	assert.ErrorContains(t, err, `AllowEmptyState names "b"`)
}

func TestRecordsThatWaitInADroppedTopicStopTheApp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		after     func(*shop) *streams.Topology
		meanwhile func(*shop)
	}{
		"renamed":   {after: func(s *shop) *streams.Topology { return s.counting("counts", streams.RepartitionName("other")) }},
		"combined":  {after: func(s *shop) *streams.Topology { return s.counting("counts", streams.Combine()) }},
		"removed":   {after: (*shop).copying},
		"expired":   {after: (*shop).copying, meanwhile: (*shop).expire},
		"no record": {after: (*shop).copying, meanwhile: func(s *shop) { s.deleteTopic(manifest.Topic(s.id)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(t *testing.T, cluster *kafkatest.Cluster) {
				s := newShop(t, cluster)
				topic := s.id + "-counts-repartition"
				s.send(3)
				s.instance(s.counting("counts")).ToEnd()
				s.Produce(t, apptest.Records(topic, "w=w")...) // as if the app had stopped just after writing it
				if c.meanwhile != nil {
					c.meanwhile(s)
				}
				for range 2 {
					assert.Contains(t, s.refusal(c.after(s)), "records wait in the repartition topic "+topic)
				}
				s.send(1)
				s.instance(s.counting("counts")).ToEnd()
				s.awaitCount("w", 5)

				// What is left is a transaction that was aborted.
				aborted := s.Client(t, kgo.TransactionalID(s.Name("aborted")))
				require.NoError(t, aborted.BeginTransaction())
				require.NoError(t, aborted.ProduceSync(t.Context(), apptest.Records(topic, "w=w")...).FirstErr())
				require.NoError(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
				s.send(1)
				assert.EqualValues(t, 1, s.instance(c.after(s)).ToEnd().Processed)
			}
			if name == "renamed" {
				kafkatest.Each(t, run)
			} else {
				run(t, kafkatest.Embedded(t))
			}
		})
	}
}

// Later releases and tools read these bytes.
func TestTheManifestsFormat(t *testing.T) {
	t.Parallel()
	s := newShop(t, kafkatest.Embedded(t))
	write := func(text string) {
		s.ProduceAt(t, &kgo.Record{Topic: manifest.Topic(s.id), Key: []byte("manifest"), Value: []byte(text)})
	}
	s.CreateExactTopic(t, s.id+"-freshet.manifest-changelog", 2, "cleanup.policy=delete", "retention.ms=604800000")
	write(`{"version":2}`)
	assert.Contains(t, s.refusal(s.copying()), "has version 2, from a newer release")
	write(`{"version":1,"topics":7}`)
	assert.Contains(t, s.refusal(s.copying()), "cannot be read")

	write(`{"version":1,"later":{"a":1},"topics":{"old":{"store":"s"}}}`)
	topology := s.counting("counts")
	s.send(2)
	s.instance(topology).ToEnd()
	configs, err := s.admin.DescribeTopicConfigs(t.Context(), manifest.Topic(s.id))
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "cleanup.policy" && c.MaybeValue() == "compact" }))
	fields := s.manifest()
	var description string
	var stores map[string]string
	require.NoError(t, json.Unmarshal(fields["topology"], &description))
	require.NoError(t, json.Unmarshal(fields["stores"], &stores))
	assert.Equal(t, topology.Describe(), description)
	assert.Contains(t, stores["counts"], "store counts: key-value, key string, value int64")
	delete(fields, "topology")
	delete(fields, "stores")
	rest, err := json.Marshal(fields)
	require.NoError(t, err)
	assert.JSONEq(t, fmt.Sprintf(`{"version":1, "later":{"a":1}, "inputs":{%q:1}, "guarantee":"exactly_once_v2",
		"outline":{"subs":[{"inputs":[{"topic":%[1]q}]}, {"inputs":[{"topic":"%[2]s-counts-repartition", "role":"repartition"}],
			"stores":[{"name":"counts", "kind":"key-value", "changelog":"%[2]s-counts-changelog", "input":"%[2]s-counts-repartition"}]}]},
		"topics":{"old":{"store":"s"}, "%[2]s-counts-changelog":{"store":"counts"}, "%[2]s-counts-repartition":{}}}`, s.in, s.id), string(rest))

	positions := map[string]string{}
	for _, r := range s.ReadAll(t, manifest.Topic(s.id)) {
		if r.Partition == 1 {
			positions[string(r.Key)] = string(r.Value)
		}
	}
	commits, err := s.admin.FetchOffsets(t.Context(), s.id)
	require.NoError(t, err)
	commit := commits[s.in][0]
	assert.JSONEq(t, fmt.Sprintf(`{"offset":2, "epoch":%d, "metadata":%q}`, commit.LeaderEpoch, commit.Metadata), positions[s.in+"/0"])
}
