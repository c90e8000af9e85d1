package formats_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

const ms = time.Millisecond

// A pinCase is one part of the pinned app. Its topics are <name>-l, <name>-r and <name>-out.
//
// An input is side:key=value@time. The pin holds the state after before, in which each | is a
// restart, so that no record races with a repartitioned one. A released pin freezes build and before.
type pinCase struct {
	name   string
	build  func(k kit)
	before string
	// want is the output for the inputs after, which only that state can give.
	after, want string
	// restored replaces want if the state directory is lost.
	restored string
	// since is the first format version whose pin has the case.
	since int
}

var allCases = []pinCase{
	{
		name: "count",
		build: func(k kit) {
			show(k, streams.GroupBy(k.stream("l"), value).Count(k.name).ToStream())
		},
		before: "l:x=a@1 l:y=b@2 | l:z=a@3",
		after:  "l:x=a@4 l:x=b@5", want: "a=3@4 b=2@5",
	}, {
		name: "combine",
		build: func(k kit) {
			show(k, streams.GroupBy(k.stream("l"), value).Count(k.name, streams.Combine()).ToStream())
		},
		before: "l:x=a@1 | l:y=a@2",
		after:  "l:x=a@3", want: "a=3@3",
	}, {
		name: "regroup",
		build: func(k kit) {
			byInitial := func(_, v string) (string, string, error) { return v[:1], v, nil }
			show(k, streams.GroupTableBy(k.table("l"), byInitial).Count(k.name).ToStream())
		},
		before: "l:k=ga@1 l:k=gb@2 | l:k=hc@3 l:j=gd@4 l:j=null@5",
		after:  "l:k=ge@6", want: "h=0@6 g=1@6",
	}, {
		name: "unlogged",
		build: func(k kit) {
			show(k, k.stream("l").GroupByKey().Count(k.name, streams.WithoutChangelog()).ToStream())
		},
		before: "l:k=a@1 | l:k=a@2",
		after:  "l:k=a@3", want: "k=3@3", restored: "k=1@3",
	}, {
		name: "source",
		build: func(k kit) {
			show(k, streams.Join(k.stream("l"), k.table("r", streams.SourceAsChangelog()), k.name, both[string, string]))
		},
		before: "r:k=A@1 | r:j=B@2",
		after:  "l:k=a@10 l:j=b@11", want: "k=a+A@10 j=b+B@11",
	}, {
		name:   "ttl",
		build:  func(k kit) { show(k, k.table("l", streams.TimeToLive(100*ms)).ToStream()) },
		before: "l:a=1@10 l:b=2@60 | l:c=3@120",
		after:  "l:d=4@160", want: "b=null@160 d=4@160",
	}, {
		name:   "dedupe",
		build:  func(k kit) { show(k, streams.DeduplicateBy(k.stream("l"), k.name, 100*ms, value)) },
		before: "l:k=a@10 l:k=b@60 | l:j=a@120",
		after:  "l:k=a@130 l:k=b@131 l:j=a@132", want: "k=a@130",
	}, {
		name: "versioned",
		build: func(k kit) {
			show(k, streams.Join(k.stream("l"), k.table("r", streams.Versioned(time.Second)), k.name, both[string, string]))
		},
		before: "r:k=A@10 r:k=C@30 r:j=D@10 | r:k=B@20 r:j=null@25",
		after:  "l:k=a@15 l:k=b@25 l:k=c@35 l:j=d@20 l:j=e@26", want: "k=a+A@15 k=b+B@25 k=c+C@35 j=d+D@20",
	}, {
		name: "grace",
		build: func(k kit) {
			history := k.table("r", streams.Versioned(time.Second))
			show(k, streams.Join(k.stream("l"), history, k.name, both[string, string], streams.JoinGrace(50*ms)))
		},
		before: "r:k=A@10 | l:k=a@20 l:k=b@100 | l:k=c@100",
		after:  "r:k=B@90 l:k=d@200", want: "k=b+B@100 k=c+B@100",
	}, {
		name:   "tumbling",
		build:  func(k kit) { show(k, k.counts(streams.Tumbling(100*ms, 0)).ToStream()) },
		before: "l:k=a@10 l:k=a@120 | l:k=a@130",
		after:  "l:k=late@20 l:k=a@140", want: "k[100,200]=3@140",
	}, {
		name:   "hopping",
		build:  func(k kit) { show(k, k.counts(streams.Hopping(100*ms, 50*ms, 0)).ToStream()) },
		before: "l:k=a@40 | l:k=a@60",
		after:  "l:k=a@90", want: "k[0,100]=3@90 k[50,150]=2@90",
	}, {
		name: "final",
		build: func(k kit) {
			show(k, streams.Final(k.counts(streams.Tumbling(100*ms, 0), streams.Retention(time.Second))))
		},
		before: "l:k=a@10 l:k=a@120 | l:j=a@130",
		after:  "l:k=a@250", want: "j[100,200]=1@130 k[100,200]=1@120",
	}, {
		name:   "sliding",
		build:  func(k kit) { show(k, streams.Final(k.counts(streams.Sliding(10*ms, 20*ms)))) },
		before: "l:k=a@100 | l:k=a@103",
		after:  "l:k=a@105 l:j=a@200", want: "k[90,100]=1@100 k[93,103]=2@103 k[95,105]=3@105 k[101,111]=2@105 k[104,114]=1@105",
	}, {
		name:   "session",
		build:  func(k kit) { show(k, k.counts(streams.Sessions(10*ms, 100*ms)).ToStream()) },
		before: "l:k=a@10 l:k=a@12 | l:k=a@30",
		after:  "l:k=a@21", want: "k[10,12]=null@12 k[30,30]=null@30 k[10,30]=4@30",
	}, {
		name:   "suppress",
		build:  func(k kit) { show(k, k.table("l").Suppress(k.name, 100*ms).ToStream()) },
		before: "l:a=1@10 l:c=1@11 l:a=2@20 | l:b=1@115 l:a=3@120 l:a=4@130",
		after:  "l:d=1@300", want: "b=1@115 a=4@130",
	}, {
		name: "closed",
		build: func(k kit) {
			show(k, k.counts(streams.Tumbling(100*ms, 0)).SuppressUntilClosed(k.name+"-held").ToStream())
		},
		before: "l:k=a@10 | l:k=a@20",
		after:  "l:k=a@150", want: "k[0,100]=2@20",
	}, {
		name: "outer",
		build: func(k kit) {
			near := streams.JoinWindow{Before: 10 * ms, After: 10 * ms}
			show(k, streams.OuterJoinStreams(k.stream("l"), k.stream("r"), k.name, near, both[serde.Optional[string], serde.Optional[string]]))
		},
		before: "l:k=a@100 | r:k=B@102 l:j=c@104 | r:i=D@105",
		after:  "r:k=E@106 l:k=f@107 l:z=g@200", want: "k=a+E@106 k=f+B@107 k=f+E@107 j=c+null@104 i=null+D@105",
	}, {
		name: "foreign",
		build: func(k kit) {
			refers := func(_, v string) (string, bool) { return v, true }
			show(k, streams.JoinForeignKey(k.table("l"), k.table("r"), k.name, refers, both[string, string]).ToStream())
		},
		before: "r:f=F@1 r:g=G@2 | l:a=f@10 l:b=f@11 l:c=f@12 l:d=f@13 | l:c=null@14 l:d=g@15",
		after:  "r:f=H@20", want: "a=f+H@20 b=f+H@20",
	}, {
		name: "global",
		build: func(k kit) {
			byKey := func(key, _ string) (string, bool) { return key, true }
			show(k, streams.JoinGlobal(k.stream("l"), streams.FromGlobal(k.b, k.topic("r")), byKey, both[string, string]))
		},
		before: "r:k=A@1 r:j=B@2 | r:j=null@3",
		after:  "l:k=a@10 l:j=b@11", want: "k=a+A@10",
	}, {
		name: "rekeyed", since: 2,
		build: func(k kit) {
			tens := streams.Final(streams.WindowBy(streams.GroupBy(k.stream("l"), value), streams.Tumbling(10*ms, 0)).Count(k.name))
			all := streams.GroupBy(tens, func(streams.Windowed[string], int64) string { return "all" })
			show(k, streams.Final(streams.WindowBy(all, streams.Tumbling(100*ms, 0)).Count(k.name+"-again")))
		},
		before: "l:x=a@10 l:x=a@20 | l:x=b@95",
		after:  "l:x=a@96 l:x=a@110 l:x=a@300", want: "all[0,100]=4@96",
	}, {
		name: "repeats", since: 2,
		build:  func(k kit) { show(k, k.stream("l").Deduplicate(k.name, 100*ms)) },
		before: "l:k=a@500 | l:k=b@200",
		after:  "l:k=c@210 l:k=d@350", want: "k=d@350",
	}, {
		name: "migrated", since: 2,
		build: func(k kit) {
			double := streams.Migrate("double", serde.Int64(), func(n int64) (int64, error) { return 2 * n, nil })
			show(k, k.stream("l").GroupByKey().Count(k.name, double).ToStream())
		},
		before: "l:k=a@1 | l:k=a@2",
		after:  "l:k=a@3", want: "k=3@3",
	}, {
		name: "timers", since: 2,
		build: func(k kit) {
			type record = streams.Record[string, string]
			timers := streams.NewTimers(k.name, serde.String())
			show(k, streams.Process(k.stream("l"), k.name, func(t *streams.Task, forward func(record)) (streams.Processor[string, string], error) {
				s, err := timers.Open(t, func(key string, _ time.Time) error {
					forward(record{Key: key, Value: "fired"})
					return nil
				})
				return func(r record) error { return s.Set(r.Key, r.Time.Add(100*ms)) }, err
			}, streams.UseTimers(timers), streams.Grace(10*ms)))
		},
		before: "l:k=a@10 l:j=a@20 | l:k=a@30 l:i=a@50",
		after:  "l:z=a@200", want: "j=fired@120 k=fired@130 i=fired@150",
	}, {
		name: "pattern", since: 2,
		build: func(k kit) {
			is := func(want string) func(_, v string) bool { return func(_, v string) bool { return v[:1] == want } }
			matches, timeouts := streams.Detect(k.stream("l"), k.name, streams.NewPattern("a", is("a")).FollowedBy("b", is("b")).Times(2).Next("c", is("c")).Within(100*ms))
			show(k, streams.MapValues(matches.Merge(timeouts), func(_ string, m streams.Match[string]) (text string, _ error) {
				for _, e := range m.Events {
					text += e.Value
				}
				return text, nil
			}))
		},
		before: "l:k=a1@10 l:k=b1@20 | l:k=a2@30 l:k=b2@40 l:j=a3@40 l:j=x@41",
		after:  "l:k=c@50 l:z=x@200", want: "k=a1b1b2c@50 k=a2b2@130 j=a3@140",
	},
}

// casesOf returns the cases that a format version's pin has.
func casesOf(version int) []pinCase {
	return slices.DeleteFunc(slices.Clone(allCases), func(c pinCase) bool { return c.since > version })
}

func topology(t *testing.T, cases []pinCase) *streams.Topology {
	b := streams.NewBuilder()
	for _, c := range cases {
		c.build(kit{b, c.name})
	}
	built, err := b.Build()
	require.NoError(t, err)
	return built
}

type kit struct {
	b    *streams.Builder
	name string
}

func (k kit) topic(side string) serde.Topic[string, string] {
	return serde.NewTopic(k.name+"-"+side, serde.String(), serde.String())
}

func (k kit) stream(side string) streams.Stream[string, string] {
	return streams.From(k.b, k.topic(side))
}

func (k kit) table(side string, opts ...streams.Option) streams.Table[string, string] {
	return streams.FromTable(k.b, k.topic(side), opts...)
}

func (k kit) counts(w streams.Windows, opts ...streams.Option) streams.Table[streams.Windowed[string], int64] {
	return streams.WindowBy(k.stream("l").GroupByKey(), w).Count(k.name, opts...)
}

func value(_, v string) string { return v }

func both[L, R any](_ string, l L, r R) (string, error) { return fmt.Sprint(l, "+", r), nil }

// show writes a stream to the case's output, as text.
func show[K, V any](k kit, s streams.Stream[K, V]) {
	s.To(serde.NewTopic(k.name+"-out", printed[K](), printed[V]()))
}

func printed[T any]() serde.Serde[T] {
	return serde.Funcs(func(dst []byte, v T) ([]byte, error) {
		if w, ok := any(v).(streams.Windowed[string]); ok {
			return fmt.Appendf(dst, "%s[%d,%d]", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), nil
		}
		return fmt.Append(dst, v), nil
	}, func([]byte) (v T, err error) { return v, errors.ErrUnsupported })
}
