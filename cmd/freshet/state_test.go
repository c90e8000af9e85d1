package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/text/encoding/unicode"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams"
)

// tryState runs a subcommand of state with that input, and returns its output as it is.
func (a *testApp) tryState(input string, args ...string) (string, error) {
	return a.stateWith(strings.NewReader(input), args...)
}

func (a *testApp) stateWith(input io.Reader, args ...string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(slices.Concat([]string{"state", args[0], "--brokers", a.Addr(), "--application-id", a.id}, args[1:]))
	root.SetIn(input)
	root.SetOut(&out)
	root.SetErr(a.t.Output())
	err := root.ExecuteContext(a.t.Context())
	return out.String(), err
}

func (a *testApp) state(args ...string) string {
	a.t.Helper()
	out, err := a.tryState("", args...)
	require.NoError(a.t, err, args)
	return out
}

func (a *testApp) putLines(store, lines string, args ...string) string {
	a.t.Helper()
	out, err := a.tryState(lines, append([]string{"put", store, "--file", "-", "--execute"}, args...)...)
	require.NoError(a.t, err, store)
	return out
}

func (a *testApp) run(topology *streams.Topology, extras ...any) {
	a.t.Helper()
	a.instanceOf(topology, extras...).ToEnd()
}

func TestAMendedRowReachesEveryDisk(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, old := newCounter(t, c), t.TempDir()
		changelog := a.id + "-counts-changelog"
		_, err := a.tryState("", "list")
		require.ErrorContains(t, err, "has no record of its stores")
		a.send(3)
		require.EqualValues(t, 3, a.count(old, 1))
		assert.Regexp(t, `counts +key-value +string \(String\) +int64 \(Int64\) +1 +`+changelog, a.state("list"))

		aborted := c.Client(t, kgo.TransactionalID(c.Name("aborted")))
		require.NoError(t, aborted.BeginTransaction())
		require.NoError(t, aborted.ProduceSync(t.Context(), &kgo.Record{Topic: changelog, Key: []byte("word"), Value: make([]byte, 8)}).FirstErr())
		require.NoError(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
		assert.Regexp(t, `word +0 +3 +40\n\nDry run`, a.state("put", "counts", "word", "40"))
		assert.Equal(t, "3\n", a.state("get", "counts", "word"))

		leave := a.join(soleMember{})
		_, err = a.tryState("", "put", "counts", "word", "40", "--execute")
		require.ErrorContains(t, err, "is running")
		leave()

		a.state("put", "counts", "word", "40", "--execute")
		assert.Equal(t, "40\n", a.state("get", "counts", "word"))
		logged := c.ReadAll(t, changelog)
		mark, _ := commit.StampOf(a.commits(a.id + "-counts-repartition")[0]).Changelog(changelog)
		assert.Equal(t, logged[len(logged)-1].Offset+1, mark.Offset, "the commit names the write")
		a.send(1)
		require.EqualValues(t, 41, a.count(old, 1))

		// The app's own copy of its offsets must not take a write for another program's, before or after the group goes.
		a.state("put", "counts", "other", "1", "--execute")
		a.expire()
		a.state("delete", "counts", "word", "--execute")
		_, err = a.tryState("", "get", "counts", "word")
		require.ErrorContains(t, err, `has no key "word"`)
		a.send(1)
		require.EqualValues(t, 1, a.count(t.TempDir(), 1))
		a.send(1)
		require.EqualValues(t, 2, a.count(old, 1))
	})
}

// readFunc is an input that runs a function when it is first read, and has nothing.
type readFunc func()

func (f readFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnAppThatStartsDuringAWriteWaitsForIt(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, dir := newCounter(t, c), t.TempDir()
		a.send(3)
		a.count(dir, 1)
		a.send(1)
		// Once the tool has its copy, an open transaction in the changelog holds the write up halfway.
		other, written := c.Client(t, kgo.TransactionalID(c.Name("other"))), make(chan error, 1)
		hold := readFunc(func() {
			assert.NoError(t, other.BeginTransaction())
			assert.NoError(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: a.id + "-counts-changelog", Key: []byte("word")}).FirstErr())
		})
		go func() {
			_, err := a.stateWith(io.MultiReader(hold, strings.NewReader(`{"key":"word","value":100}`)), "put", "counts", "--file", "-", "--execute")
			written <- err
		}()
		client := c.Client(t)
		require.Eventually(t, func() bool {
			fetch := kmsg.NewPtrOffsetFetchRequest()
			fetch.RequireStable, fetch.Group = true, a.id
			fetch.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: a.id + "-counts-repartition", Partitions: []int32{0}}}
			answer, err := fetch.RequestWith(t.Context(), client)
			return err == nil && len(answer.Topics) > 0 && answer.Topics[0].Partitions[0].ErrorCode == kerr.UnstableOffsetCommit.Code
		}, apptest.Patience, 10*time.Millisecond, "the write holds the task's offsets")

		app, ended := a.instance(dir, 1, nil), make(chan error, 1)
		go func() {
			_, err := app.RunToEnd(t.Context())
			ended <- err
		}()
		require.Eventually(t, func() bool { return app.Phase() == streams.Restoring }, apptest.Patience, 10*time.Millisecond)
		require.NoError(t, other.EndTransaction(t.Context(), kgo.TryAbort))
		want := "101\n"
		if err := <-written; err != nil { // The app can join just before the tool's last look at the group.
			require.ErrorContains(t, err, "nothing was written: app")
			want = "4\n"
		}
		require.NoError(t, <-ended)
		assert.Equal(t, want, a.state("get", "counts", "word"))
	})
}

type purchase struct {
	Shop  string   `json:"shop"`
	Cents uint64   `json:"cents,omitempty"`
	Tags  []string `json:"tags,omitempty"`
}

// everyKind keeps its input in every kind of store, and by every sort of serde.
func everyKind(t *testing.T, in, other, rows string) *streams.Topology {
	b, text := streams.NewBuilder(), func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	s, others := streams.From(b, text(in)), streams.From(b, text(other))
	last := func(_, _, next string) (string, error) { return next, nil }
	own := serde.Funcs(func(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }, func(data []byte) (string, error) { return string(data), nil })
	s.GroupByKey().Reduce("opaque", last, streams.ValueSerde(own))
	s.GroupByKey().Reduce("versions", last, streams.Versioned(time.Hour))
	s.GroupByKey().Reduce("expiring", last, streams.TimeToLive(1000*time.Hour)).Suppress("held", 1000*time.Hour)
	streams.MapValues(s, func(_, v string) (int64, error) { return 1<<63 - 1<<10 - int64(len(v)), nil }).ToTable("big")
	streams.MapValues(s, func(_, v string) (float64, error) { return 0.1 / float64(len(v)), nil }).ToTable("floats")
	streams.Map(s, func(k, v string) (purchase, purchase, error) {
		return purchase{Shop: k}, purchase{k, 1<<64 - 1, []string{"<a>\n"}}, nil
	}).
		ToTable("json", streams.KeySerde(serde.JSON[purchase]()), streams.ValueSerde(serde.JSON[purchase]()))
	streams.WindowBy(s.GroupByKey(), streams.Tumbling(time.Minute, 1000*time.Hour)).Count("minutes")
	streams.WindowBy(s.GroupByKey(), streams.Sessions(time.Second, 1000*time.Hour)).Count("sessions")
	streams.WindowBy(s.GroupByKey(), streams.Daily(time.UTC, 1000*time.Hour)).Count("days")
	s.Deduplicate("seen", 1000*time.Hour).SortByTime("sorted", 1000*time.Hour)
	streams.LeftJoinStreams(s, others, "pairs", streams.JoinWindow{After: 1000 * time.Hour}, func(_, l string, _ serde.Optional[string]) (string, error) { return l, nil })
	table := streams.FromTable(b, text(rows), streams.StoreName("source"), streams.SourceAsChangelog())
	streams.JoinForeignKey(s.ToTable("texts"), table, "fk", func(k, _ string) (string, bool) { return k, true }, func(_, l, _ string) (string, error) { return l, nil })
	timers := streams.NewTimers("timers", serde.String())
	streams.Process(s, "p", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		schedule, err := timers.Open(task, func(string, time.Time) error { return nil })
		return func(r streams.Record[string, string]) error { return schedule.Set(r.Key, r.Time.Add(1000*time.Hour)) }, err
	}, streams.UseTimers(timers))
	streams.TopN(streams.MapValues(s, func(_, v string) (streams.Ranked, error) { return streams.Ranked{Item: v, Score: float64(len(v))}, nil }).GroupByKey(), "top", 1)
	s.GroupByKey().Count("unlogged", streams.WithoutChangelog())
	return apptest.Build(t, b)
}

func (a *testApp) grow(topic string, partitions int) {
	a.t.Helper()
	_, err := kadm.NewClient(a.Client(a.t)).UpdatePartitions(a.t.Context(), partitions, topic)
	require.NoError(a.t, err)
	require.Eventually(a.t, func() bool {
		topics, err := a.admin.Topics(a.t.Context(), topic)
		return err == nil && int(topics[topic].Partitions) == partitions
	}, apptest.Patience, 10*time.Millisecond)
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestPutTakesBackWhatDumpWrites(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, clone := newTestApp(t, c, c.Name("shop")), newTestApp(t, c, c.Name("clone"))
		in, other, rows, empty := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "other", 2), c.CreateTopic(t, "rows", 2), c.CreateTopic(t, "empty", 2)
		base := time.Now().Add(-5 * time.Hour).Truncate(time.Minute).UTC()
		event := func(key, value string, minutes time.Duration) *kgo.Record {
			return &kgo.Record{Topic: in, Key: []byte(key), Value: []byte(value), Timestamp: base.Add(minutes * time.Minute), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0xff}}, {Key: "null"}}}
		}
		c.Produce(t, event("idle", "", 0), event("light", "one", 180), event("light", "two \"2\"\n", 181), event("\xff\x00", "\xfe", 182), event("", "é<", 183))
		c.Produce(t, apptest.Records(rows, "light=row", "gone=1", "gone=null")...)
		a.run(everyKind(t, in, other, rows))
		c.Produce(t, apptest.Records(rows, "light=unprocessed")...)
		cloned := everyKind(t, empty, other, c.CreateTopic(t, "no-rows", 2))
		clone.run(cloned)

		at := base.Add(181 * time.Minute).Format(time.RFC3339)
		for want, args := range map[string][]string{
			"two \"2\"\n": {"texts", "light"}, "9223372036854774776": {"big", "light"}, "0.0125": {"floats", "light"}, "row": {"source", "light"},
			`[{"Item":"é<","Score":3}]`: {"top", ""}, "w6k8": {"opaque", ""}, "1": {"minutes", "light", "--window", at}, "/g==": {"texts", "/wA=", "--base64", "key"},
			`{"shop":"light","cents":18446744073709551615,"tags":["<a>\n"]}`: {"json", `{ "cents":0, "Shop":"light" }`},
		} {
			assert.Equal(t, want+"\n", a.state(append([]string{"get"}, args...)...), args)
		}
		assert.Contains(t, a.state("get", "sessions", "light"), fmt.Sprintf(`{"key":"light","start":%q,"end":%[1]q,"value":1}`+"\n", at))
		assert.Contains(t, a.state("dump", "pairs-this-join-store"), `"headers":[{"key":"trace","value_base64":"/w=="},{"key":"null","value_base64":null}]`)
		assert.Contains(t, a.state("dump", "versions"), `"value":"one"`)
		assert.Len(t, sortedLines(a.state("dump", "source")), 1)
		_, err := a.tryState("", "dump", "unlogged")
		require.ErrorContains(t, err, "has no changelog")
		_, err = a.tryState("", "put", "source", "k", "v")
		require.ErrorContains(t, err, "write to that topic")

		var kinds []string
		for _, listed := range strings.Split(strings.TrimSpace(a.state("list")), "\n")[3:] {
			store := strings.Fields(listed)[0]
			if !strings.HasSuffix(listed, "-changelog") {
				continue
			}
			dump := a.state("dump", store)
			if dump == "" {
				continue
			}
			kinds = append(kinds, strings.Fields(listed)[1])
			assert.Contains(t, a.putLines(store, dump), "There is nothing to write", store)
			clone.putLines(store, dump, "--unchecked")
			assert.Equal(t, sortedLines(dump), sortedLines(clone.state("dump", store)), store)
		}
		assert.Subset(t, kinds, []string{
			"key-value", "versioned", "suppress", "window(size=1m0s)", "session", "window(day=UTC/+00:00:00)", "deduplicate", "sort", "join-window", "join-unmatched", "subscriptions", "timers(event",
		})

		// A key's only version is older than the history by now.
		clone.state("put", "versions", "idle", "mended", "--execute")
		clone.state("delete", "minutes", "light", "--execute")
		running := clone.instanceOf(cloned).Start().AwaitRunning()
		versions := streams.NewStore("versions", serde.String(), serde.String()).Query(running.App)
		for key, want := range map[string]string{"idle": "mended", "light": "one"} {
			got, _, err := versions.GetAsOf(t.Context(), key, base.Add(180*time.Minute))
			require.NoError(t, err)
			assert.Equal(t, want, got.Value)
		}
		assert.Len(t, sortedLines(clone.state("dump", "minutes")), 3, "a running app can be read")
	})
}

func TestAnOperatorsOwnStoreTakesAPlainKey(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a, in, other, rows := newTestApp(t, c, "shop"), c.CreateTopic(t, "in", 2), c.CreateTopic(t, "other", 2), c.CreateTopic(t, "rows", 2)
	const long = 1000 * time.Hour
	b, always := streams.NewBuilder(), func(_, _ string) bool { return true }
	s, table := streams.From(b, apptest.TextTopic(in)), streams.FromTable(b, apptest.TextTopic(rows), streams.StoreName("rows"), streams.Versioned(long))
	streams.Detect(s, "pattern", streams.NewPattern("first", always).Next("second", always).Within(long))
	s.Deduplicate("seen", long).SortByTime("sorted", long)
	streams.LeftJoinStreams(s, streams.From(b, apptest.TextTopic(other)), "pairs", streams.JoinWindow{After: long}, func(_, l string, _ serde.Optional[string]) (string, error) { return l, nil })
	texts := s.ToTable("texts")
	streams.JoinForeignKey(texts, table, "fk", func(k, _ string) (string, bool) { return k, true }, func(_, l, _ string) (string, error) { return l, nil })
	streams.Join(s, table, "j", func(_, l, _ string) (string, error) { return l, nil }, streams.JoinGrace(long))
	streams.CountDistinctOfTable(streams.GroupTableBy(texts, func(k, v string) (string, string, error) { return k, v, nil }), "distinct")
	topology := apptest.Build(t, b)
	// The last of these, in each partition, moves time past the others.
	for i, key := range []string{"light", "lighter", "late", "late"} {
		r := &kgo.Record{Topic: in, Partition: record.PartitionFor([]byte(key), 2), Key: []byte(key), Value: []byte("x"), Timestamp: time.Now().Add(time.Duration(i-60) * time.Minute)}
		if key == "late" {
			r.Key, r.Partition = fmt.Append(nil, key, i), int32(i%2)
		}
		c.ProduceAt(t, r)
	}
	a.run(topology)

	for store, want := range map[string]int{
		"pattern": 2, "seen": 1, "sorted": 1, "j-Buffer": 1, "pairs-this-join-store": 1, "pairs-left-shared-join-store": 1, "fk-subscription-store": 1, "distinct-members": 1,
	} {
		t.Run(store, func(t *testing.T) {
			out, err := a.tryState("", "get", store, "light")
			require.NoError(t, err)
			found, all := sortedLines(out), sortedLines(a.state("dump", store))
			require.Len(t, found, want)
			assert.Subset(t, all, found)
			assert.NotContains(t, a.state("get", store, "lighter"), found[0])
			for _, absent := range []string{"ligh", ""} {
				_, err = a.tryState("", "get", store, absent)
				require.ErrorContains(t, err, fmt.Sprintf("has no key %q", absent))
			}
			_, err = a.tryState("", "put", store, "light", "1")
			require.ErrorContains(t, err, "--base64 key")

			var first struct {
				Key string `json:"key_base64"`
			}
			require.NoError(t, json.Unmarshal([]byte(found[0]), &first))
			assert.Len(t, sortedLines(a.state("get", store, first.Key, "--base64", "key")), 1)
			if _, err = a.tryState("", "delete", store, "light", "--execute"); store == "pairs-this-join-store" {
				require.ErrorContains(t, err, "can only be added to")
				return
			}
			require.NoError(t, err)
			assert.ElementsMatch(t, all, append(sortedLines(a.state("dump", store)), found...))
		})
	}
	c.Produce(t, apptest.Records(in, "light=y")...)
	a.run(topology)
	assert.Len(t, sortedLines(a.state("get", "seen", "light")), 1, "the app goes on")
}

func TestOnlyAProcessorsSessionsHaveATime(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a, in := newTestApp(t, c, "shop"), c.CreateTopic(t, "in", 1)
	b, start := streams.NewBuilder(), time.Now().Add(-time.Hour).Truncate(time.Minute).UTC()
	s, own := streams.From(b, apptest.TextTopic(in)), streams.NewSessionStore("own", serde.String(), serde.String(), time.Hour)
	streams.WindowBy(s.GroupByKey(), streams.Sessions(time.Minute, time.Hour)).Count("visits")
	streams.Process(s, "p", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		sessions, err := own.Open(task)
		return func(r streams.Record[string, string]) error {
			return sessions.Put(streams.Windowed[string]{Key: r.Key, Start: start, End: start.Add(time.Minute)}, r.Value)
		}, err
	}, streams.UseStore(own))
	for _, seconds := range []time.Duration{0, 20, 10} {
		c.Produce(t, &kgo.Record{Topic: in, Key: []byte("light"), Value: []byte("x"), Timestamp: start.Add(seconds * time.Second)})
	}
	a.run(apptest.Build(t, b))

	at := func(seconds time.Duration) string { return start.Add(seconds * time.Second).Format(time.RFC3339) }
	assert.Contains(t, a.state("dump", "own"), fmt.Sprintf(`"time":%q`, at(10)))
	dump := a.state("dump", "visits")
	assert.JSONEq(t, fmt.Sprintf(`{"key":"light","start":%q,"end":%q,"value":3}`, at(0), at(20)), dump)
	assert.Contains(t, a.putLines("visits", dump), "There is nothing to write")
	a.putLines("visits", strings.Replace(dump, "light", "other", 1))
	logged := c.ReadAll(t, "shop-visits-changelog")
	assert.Equal(t, at(20), logged[len(logged)-1].Timestamp.UTC().Format(time.RFC3339), "the changelog's retention counts from the end")

	for store, value := range map[string]string{"visits": "1", "own": `"x"`} {
		_, err := a.tryState(fmt.Sprintf(`{"key":"k","start":%q,"end":"2999-01-01T00:00:00Z","value":%s}`, at(0), value), "put", store, "--file", "-", "--execute")
		assert.ErrorContains(t, err, "would make the store's other rows expire", store)
	}
}

func TestPutRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a, in, names := newTestApp(t, c, "shop"), c.CreateTopic(t, "in", 2), c.CreateTopic(t, "names", 2)
	b := streams.NewBuilder()
	streams.WindowBy(streams.FromTable(b, serde.NewTopic(in, serde.Int32(), serde.JSON[purchase]()), streams.StoreName("rows")).ToStream().GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("hours")
	streams.FromGlobal(b, serde.NewTopic(names, serde.String(), serde.JSON[purchase]()), streams.StoreName("names"))
	c.Produce(t, apptest.Records(names, `a={"shop": "x"}`, "b={}", "b=null")...)
	a.run(apptest.Build(t, b))
	assert.Contains(t, a.state("dump", "names"), `{"key":"a","value":{"shop": "x"},"time":`)
	assert.Len(t, sortedLines(a.state("dump", "names")), 1)

	const good = `{"key":1,"value":{"shop":"é"}}` + "\n"
	for bad, want := range map[string]string{
		`{"key":2,"value":{"cents":-1}}`:                 `could not decode the value: its field "cents" is ` + "`-1`, which is no uint64",
		`{"key":2,"value":{"tags":[1]}}`:                 `its field "tags[0]"`,
		`{"key":2,"value":{"cnets":1}}`:                  `no field "cnets"`,
		`{"key":2,"value":null}`:                         "the value is null",
		`{"key":2,"value_base64":"AAE="}`:                "could not decode the value",
		`{"key":4000000000,"value":{}}`:                  "is no int32",
		`{"key_base64":"AAE=","value":{}}`:               "could not decode the key",
		`{"key":2}`:                                      `needs either "value" or "value_base64"`,
		`{"key":2,"valeu":{}}`:                           `unknown field "valeu"`,
		`{"key":2,"value":{},"start":0}`:                 "has no windows",
		`{"key":2,"value":{},"time":"today"}`:            "neither Unix milliseconds",
		`{"key":2,"value":{},"partition":2}`:             "has partitions 0 to 1",
		`{"key":2,"value":{"shop":"` + "\xe9" + `"}}`:    "not UTF-8",
		`{"key":2,"value":{"shop":`:                      "ends within a row",
		`[{"key":2,"value":{}}]`:                         "an object of its own",
		"key,value":                                      "not JSON",
		`{"key":2,"value":{},"headers":[{"key":"one"}]}`: "keeps no headers",
	} {
		_, err := a.tryState(good+"\n"+bad, "put", "rows", "--file", "-", "--execute")
		require.ErrorContains(t, err, "nothing was written: the input, line 3: ", bad)
		assert.ErrorContains(t, err, want)
	}
	_, err := a.tryState("", "put", "hours", "1", "5", "--window", "2999-01-01T00:00:00Z", "--execute")
	require.ErrorContains(t, err, "would make the store's other rows expire")
	for want, args := range map[string][]string{
		"get takes STORE KEY": {"get", "rows"}, "then --, then": {"get", "rows", "-1"}, "is not a plain number": {"get", "rows", "1,000"},
	} {
		_, err := a.tryState("", args...)
		require.ErrorContains(t, err, want)
	}
	_, err = tool(t, "state", "gte")
	require.ErrorContains(t, err, `unknown command "gte"`)
	assert.Empty(t, c.ReadAll(t, "shop-rows-changelog"))

	clean := good + `{"key":2,"value":{"cents":7},"time":5}` + "\n"
	a.putLines("rows", clean)
	var pretty bytes.Buffer
	for line := range strings.Lines(clean) {
		require.NoError(t, json.Indent(&pretty, []byte(line), "", "  "))
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, saved := range []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n\r\n"), strings.TrimSpace(clean), utf16, pretty.String(),
		strings.Replace(clean, ":5}", `:"1970-01-01 00:00:00.005Z"}`, 1), strings.Replace(clean, ":5}", `:"1970-01-01T01:00:00.005+0100"}`, 1),
	} {
		file := filepath.Join(t.TempDir(), "rows.jsonl")
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		assert.Contains(t, a.state("put", "rows", "--file", file), "0 to add, 0 to change, 0 to delete, 2 as they are", saved)
	}
}

func TestAnAppGoesOnFromMendedWindowsAndSessions(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, in := newTestApp(t, c, c.Name("shop")), c.CreateTopic(t, "in", 3)
		b, start := streams.NewBuilder(), time.Now().Add(-2*time.Hour).Truncate(time.Hour).UTC()
		grouped := streams.From(b, serde.NewTopic(in, serde.String(), serde.String())).GroupByKey()
		hours := streams.WindowBy(grouped, streams.Tumbling(time.Hour, time.Hour)).Count("hours").Store()
		visits := streams.WindowBy(grouped, streams.Sessions(time.Minute, time.Hour)).Count("visits").Store()
		topology, settings := apptest.Build(t, b), config.Map{config.StateDir: t.TempDir()}
		sendAndRun := func(after time.Duration) {
			c.Produce(t, &kgo.Record{Topic: in, Key: []byte("light"), Value: []byte("x"), Timestamp: start.Add(after)})
			a.run(topology, settings)
		}
		window := func(length time.Duration) string {
			return start.Format(time.RFC3339) + "/" + start.Add(length).Format(time.RFC3339)
		}
		for store, end := range map[streams.Store[streams.Windowed[string], int64]]time.Time{hours: start.Add(time.Hour), visits: start} {
			seed, err := streams.LoadStore(t.Context(), a.instanceOf(topology).App, store)
			require.NoError(t, err)
			require.NoError(t, seed.Put(t.Context(), streams.Windowed[string]{Key: "light", Start: start, End: end}, 10))
			require.NoError(t, errors.Join(seed.Commit(t.Context()), seed.Close()))
		}
		sendAndRun(time.Second)
		for store, length := range map[string]time.Duration{"hours": time.Hour, "visits": time.Second} {
			assert.Equal(t, "11\n", a.state("get", store, "light", "--window", window(length)))
			a.state("put", store, "light", "20", "--window", window(length), "--execute")
		}
		sendAndRun(2 * time.Second)
		for store, length := range map[string]time.Duration{"hours": time.Hour, "visits": 2 * time.Second} {
			assert.Equal(t, "21\n", a.state("get", store, "light", "--window", window(length)))
			assert.Len(t, sortedLines(a.state("dump", store)), 1)
		}
	})
}

func TestSchemaRegistryValuesAreShownAndMended(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, showAndMendSchemaRegistryValues)
}

func showAndMendSchemaRegistryValues(t *testing.T, c *kafkatest.Cluster) {
	type user struct {
		Name string `avro:"name" json:"name"`
	}
	url := registrytest.Start(t).URL()
	a, in := newTestApp(t, c, c.Name("shop")), c.CreateTopic(t, "in", 1)
	cfg, err := config.NewProducer(config.Map{config.BootstrapServers: c.Addr(), config.SchemaRegistryURL: url})
	require.NoError(t, err)
	client, err := registry.New(cfg)
	require.NoError(t, err)
	asAvro, err := registry.Avro[user](client, "")
	require.NoError(t, err)
	asJSON, err := registry.JSONSchema[user](client, `{"type":"object"}`)
	require.NoError(t, err)
	b := streams.NewBuilder()
	users := streams.MapValues(streams.From(b, serde.NewTopic(in, serde.String(), serde.String())), func(_, name string) (user, error) { return user{name}, nil })
	stores := []streams.Store[string, user]{users.ToTable("avro", streams.ValueSerde(asAvro)).Store(), users.ToTable("json", streams.ValueSerde(asJSON)).Store()}
	c.Produce(t, apptest.Records(in, "a=Ada")...)
	app := a.instanceOf(apptest.Build(t, b))
	app.ToEnd()

	assert.Contains(t, a.state("dump", "avro"), "value_base64")
	for _, store := range stores {
		setting := "--set=schema.registry.url=" + url
		value := strings.TrimSpace(a.state("get", store.Name(), "a", setting))
		assert.Regexp(t, `^{"schema_id":\d+,"data":{"name":"Ada"}}$`, value)
		_, err := a.tryState("", "put", store.Name(), "a", strings.Replace(value, `"Ada"`, "1", 1), setting, "--execute")
		require.ErrorContains(t, err, "nothing was written")
		a.putLines(store.Name(), strings.Replace(a.state("dump", store.Name(), setting), "Ada", "Eve", 1), setting)
		rows, err := streams.LoadStore(t.Context(), app.App, store)
		require.NoError(t, err)
		got, _, err := rows.Get(t.Context(), "a")
		require.NoError(t, errors.Join(err, rows.Close()))
		assert.Equal(t, "Eve", got.Name)
	}
}

func TestPutFindsTheTaskOfANewKey(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, in := newTestApp(t, c, c.Name("shop")), c.CreateTopic(t, "in", 3)
		send := func(partitions uint32, keys ...string) {
			var records []*kgo.Record
			for _, key := range keys {
				records = append(records, &kgo.Record{Topic: in, Partition: int32(crc32.ChecksumIEEE([]byte(key)) % partitions), Key: []byte(key), Value: []byte(key)})
			}
			c.ProduceAt(t, records...)
		}
		b := streams.NewBuilder()
		s := streams.From(b, serde.NewTopic(in, serde.String(), serde.String()))
		s.GroupByKey().Count("by-producer")
		s.Repartition("own", streams.PartitionBy(func(key string, n int32) int32 { return int32(len(key)) % n })).GroupByKey().Count("by-code")
		topology := apptest.Build(t, b)
		send(3, strings.Fields("a b c d e f g h i j k l m n o p")...)
		a.run(topology)

		// A key that librdkafka and Java place differently, among any of these counts.
		keys := slices.DeleteFunc(strings.Fields("k1 k2 k3 k4 k5 k6 k7 k8 k9"), func(key string) bool {
			return record.PartitionFor([]byte(key), 3) == int32(crc32.ChecksumIEEE([]byte(key))%3)
		})
		a.state("put", "by-producer", keys[0], "10", "--execute")
		_, err := a.tryState("", "put", "by-code", keys[0], "10", "--execute")
		require.ErrorContains(t, err, "name its partition with --partition")
		a.state("put", "by-code", keys[0], "10", "--partition", "2", "--execute")
		a.state("put", "by-code", keys[0], "20", "--execute")
		send(3, keys[0])
		a.run(topology)
		assert.Equal(t, "11\n", a.state("get", "by-producer", keys[0]))
		assert.Equal(t, "21\n", a.state("get", "by-code", keys[0]))

		a.grow(in, 5)
		send(5, keys[0])
		a.run(topology)
		a.state("put", "by-producer", keys[1], "10", "--execute")
		send(5, keys[1])
		running := a.instanceOf(topology).Start()
		last := slices.MaxFunc(slices.DeleteFunc(c.ReadAll(t, in), func(r *kgo.Record) bool { return string(r.Key) != keys[1] }), func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
		counts := streams.NewStore("by-producer", serde.String(), serde.Int64()).Query(running.App, streams.QueryTimeout(apptest.Patience))
		n, _, err := counts.After(in, last.Partition, last.Offset).Get(t.Context(), keys[1])
		require.NoError(t, err)
		assert.EqualValues(t, 11, n, "the input has more partitions than the store")
	})
}

func TestPutPlacesAKeyAmongItsOwnInputsPartitions(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a, small, large := newTestApp(t, c, "shop"), c.CreateTopic(t, "small", 2), c.CreateTopic(t, "large", 5)
	b := streams.NewBuilder()
	counts := streams.From(b, serde.NewTopic(small, serde.String(), serde.String())).GroupByKey().Count("counts")
	counts.ToStream().Merge(streams.From(b, serde.NewTopic(large, serde.String(), serde.Int64()))).To(serde.NewTopic(c.CreateTopic(t, "out", 1), serde.String(), serde.Int64()))
	topology := apptest.Build(t, b)
	a.run(topology)
	var lines string
	for _, key := range strings.Fields("a b c d e f") {
		lines += fmt.Sprintf(`{"key":%q,"value":10}`, key)
		c.Produce(t, apptest.Records(small, key+"=x")...)
	}
	a.putLines("counts", lines)
	a.run(topology)
	dump := a.state("dump", "counts")
	assert.Len(t, sortedLines(dump), 6)
	assert.Equal(t, 6, strings.Count(dump, `"value":11`), dump)
	assert.NotContains(t, dump, "partition")
}

func TestTablesAreReadWholeAfterTheirTopicsHaveGrown(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, place := newTestApp(t, c, c.Name("shop")), filepath.Join(t.TempDir(), "monday")
		rows, names := c.CreateTopic(t, "rows", 2), c.CreateTopic(t, "names", 2)
		b := streams.NewBuilder()
		streams.FromTable(b, serde.NewTopic(rows, serde.String(), serde.String()), streams.StoreName("rows"), streams.SourceAsChangelog())
		streams.FromGlobal(b, serde.NewTopic(names, serde.String(), serde.String()), streams.StoreName("names"))
		topology, at := apptest.Build(t, b), time.Now().Add(-time.Hour)
		const keys = 20
		send := func(topic, value string, partitions int32) {
			var records []*kgo.Record
			for i := range keys {
				key := fmt.Append(nil, "k", i)
				records = append(records, &kgo.Record{Topic: topic, Partition: record.PartitionFor(key, partitions), Key: key, Value: []byte(value), Timestamp: at})
			}
			c.ProduceAt(t, records...)
			at = at.Add(time.Second)
		}
		check := func(value string, args ...string) {
			dump := a.state(append([]string{"dump"}, args...)...)
			assert.Len(t, sortedLines(dump), keys, args)
			assert.Equal(t, keys, strings.Count(dump, value), dump)
		}
		for _, topic := range []string{rows, names} {
			send(topic, "old", 2)
		}
		a.run(topology)
		for _, topic := range []string{rows, names} {
			a.grow(topic, 3)
			send(topic, "new", 3)
		}
		check("old", "rows")
		a.run(topology)
		send(rows, "unprocessed", 3)
		check("new", "names")
		check("new", "rows")
		a.save(place)
		check("new", "rows", "--savepoint", place)
	})
}

func TestStateOfASavepoint(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, place := newCounter(t, c), filepath.Join(t.TempDir(), "monday")
		a.send(3)
		app := a.instance(t.TempDir(), 1, nil)
		_, err := app.RunToEnd(t.Context())
		require.NoError(t, err)
		_, err = tool(t, "savepoint", "create", place, "--brokers", a.Addr(), "--application-id", a.id)
		require.NoError(t, err)
		dump := a.state("dump", "counts")
		a.state("put", "counts", "word", "9", "--execute")

		out, err := tool(t, "state", "get", "counts", "word", "--savepoint", place)
		require.NoError(t, err)
		assert.Equal(t, "3\n", out)
		assert.Equal(t, dump, a.state("dump", "counts", "--savepoint", place))
		saved, err := streams.LoadStore(t.Context(), app, streams.NewStore("counts", serde.String(), serde.Int64()), streams.FromSavepoint(place))
		require.NoError(t, err)
		defer func() { assert.NoError(t, saved.Close()) }()
		n, _, err := saved.Get(t.Context(), "word")
		require.NoError(t, err)
		assert.EqualValues(t, 3, n)
		require.ErrorContains(t, saved.Put(t.Context(), "word", 1), "cannot be changed")
	})
}
