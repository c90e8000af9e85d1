//go:build unix

package operator_test

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// growthRow is a stateful operator, and input for which its results grow no faster than its records.
type growthRow struct {
	name string
	// build reads the topics "a" and "b", and calls result for each of the operator's.
	build  func(b *streams.Builder, result func())
	record func(i int) record.Outgoing
	// disorder is how many records are shuffled among each other. Unless it is set, all are.
	disorder int
	// silent says that it has no results, and late that it may drop records as late.
	silent, late bool
	// alsoUncached runs it with statestore.cache.max.bytes=0 too.
	alsoUncached bool
}

type (
	growthBuild  = func(b *streams.Builder, result func())
	textStream   = streams.Stream[string, string]
	textTable    = streams.Table[string, string]
	optionalText = serde.Optional[string]
)

// forever is longer than any row's input.
const forever = 100 * 24 * time.Hour

func tally[K, V any](s streams.Stream[K, V], result func()) {
	s.ForEach(func(K, V) error { result(); return nil })
}

func keepLatest(_, _, next string) (string, error) { return next, nil }

func keepLeft[R any](_, left string, _ R) (string, error) { return left, nil }

// every gives the topics their records in turn, each so many milliseconds after the last.
func every(millis int, topics ...string) func(int) record.Outgoing {
	return func(i int) record.Outgoing { return growthRecord(topics[i%len(topics)], i, i*millis) }
}

func ofStream[K, V any](f func(textStream) streams.Stream[K, V]) growthBuild {
	return func(b *streams.Builder, result func()) { tally(f(streams.From(b, texts("a"))), result) }
}

func ofTable[K, V any](f func(textStream) streams.Table[K, V]) growthBuild {
	return ofStream(func(s textStream) streams.Stream[K, V] { return f(s).ToStream() })
}

func ofTwo[K, V any](f func(a, b textStream) streams.Stream[K, V]) growthBuild {
	return func(b *streams.Builder, result func()) {
		tally(f(streams.From(b, texts("a")), streams.From(b, texts("b"))), result)
	}
}

func growthRows() []growthRow {
	rows := slices.Concat(aggregateRows(), windowRows(), holdingRows(), streamJoinRows(), tableJoinRows(), sortedRows(), rankRows())
	for i := range rows {
		rows[i].disorder = cmp.Or(rows[i].disorder, math.MaxInt)
	}
	return rows
}

func aggregateRows() []growthRow {
	input, same := every(10, "a"), func(k, _ string) string { return k }
	return []growthRow{
		{name: "count", record: input, build: ofTable(func(s textStream) streams.Table[string, int64] { return s.GroupByKey().Count("s") })},
		{name: "reduce", record: input, build: ofTable(func(s textStream) textTable { return s.GroupByKey().Reduce("s", keepLatest) })},
		{name: "aggregate", record: input, build: ofTable(func(s textStream) textTable { return streams.Aggregate(s.GroupByKey(), "s", keepLeft[string]) })},
		{name: "combine", record: input, build: ofTable(func(s textStream) streams.Table[string, int64] {
			return streams.GroupBy(s, same).Count("s", streams.Combine())
		})},
		{name: "table", record: input, build: ofTable(func(s textStream) textTable { return s.ToTable("s") })},
		{name: "regroup", record: ownKeys(input), build: ofTable(func(s textStream) streams.Table[string, int64] {
			return streams.GroupTableBy(s.ToTable("t"), func(_, v string) (string, string, error) { return "hot", v, nil }).Count("s")
		})},
		{name: "cogroup", record: every(10, "a", "b"), build: ofTwo(func(a, b textStream) textStream {
			return streams.Cogroup(a.GroupByKey(), keepLatest).With(streams.Cogroup(b.GroupByKey(), keepLatest)).Aggregate("s").ToStream()
		})},
	}
}

// ownKeys gives each record its value as its key.
func ownKeys(input func(int) record.Outgoing) func(int) record.Outgoing {
	return func(i int) record.Outgoing {
		r := input(i)
		r.Key = r.Value
		return r
	}
}

func windowRows() (rows []growthRow) {
	type key = streams.Windowed[string]
	counts := func(s textStream, w streams.Windows) streams.Table[key, int64] {
		return streams.WindowBy(s.GroupByKey(), w).Count("s")
	}
	updates := func(w streams.Windows) growthBuild {
		return ofTable(func(s textStream) streams.Table[key, int64] { return counts(s, w) })
	}
	input := every(1000, "a")
	for _, kind := range []struct {
		name    string
		windows func(grace time.Duration) streams.Windows
	}{
		{"tumbling", func(grace time.Duration) streams.Windows { return streams.Tumbling(time.Second, grace) }},
		{"hopping", func(grace time.Duration) streams.Windows { return streams.Hopping(2*time.Second, time.Second, grace) }},
		{"sliding", func(grace time.Duration) streams.Windows { return streams.Sliding(500*time.Millisecond, grace) }},
		{"sessions", func(grace time.Duration) streams.Windows { return streams.Sessions(500*time.Millisecond, grace) }},
	} {
		rows = append(rows,
			growthRow{name: kind.name, record: input, build: updates(kind.windows(forever)), alsoUncached: kind.name == "sliding" || kind.name == "sessions"},
			growthRow{name: kind.name + "-final", record: input, disorder: 100, build: ofStream(func(s textStream) streams.Stream[key, int64] {
				return streams.Final(counts(s, kind.windows(200*time.Second)))
			})})
	}
	latest := func(_ key, v, _ string) (string, error) { return v, nil }
	return append(rows,
		growthRow{name: "sessions-merging", record: input, build: updates(streams.Sessions(time.Second, forever)), alsoUncached: true},
		growthRow{name: "sliding-equal-times", record: every(0, "a"), build: updates(streams.Sliding(time.Second, forever))},
		growthRow{name: "suppress-until-closed", record: input, build: ofTable(func(s textStream) streams.Table[key, int64] {
			return counts(s, streams.Tumbling(time.Second, forever)).SuppressUntilClosed("held")
		})},
		growthRow{name: "suppress-windows", record: input, build: ofTable(func(s textStream) streams.Table[key, int64] {
			return counts(s, streams.Tumbling(time.Second, forever)).Suppress("held", time.Second)
		})},
		growthRow{name: "cogroup-windows", record: every(1000, "a", "b"), build: ofTwo(func(a, b textStream) streams.Stream[key, string] {
			w := streams.Tumbling(time.Second, forever)
			return streams.Cogroup(streams.WindowBy(a.GroupByKey(), w), latest).With(streams.Cogroup(streams.WindowBy(b.GroupByKey(), w), latest)).Aggregate("s").ToStream()
		})})
}

func holdingRows() []growthRow {
	input := every(10, "a")
	return []growthRow{
		{name: "suppress", record: input, alsoUncached: true, build: ofTable(func(s textStream) textTable {
			return s.ToTable("t").Suppress("s", 20*time.Millisecond)
		})},
		{name: "time-to-live", record: input, alsoUncached: true, build: ofTable(func(s textStream) textTable {
			return s.ToTable("s", streams.TimeToLive(time.Second))
		})},
		{name: "deduplicate", record: input, alsoUncached: true, build: ofStream(func(s textStream) textStream { return s.Deduplicate("s", 15*time.Millisecond) })},
		{name: "deduplicate-by", record: input, build: ofStream(func(s textStream) textStream {
			return streams.DeduplicateBy(s, "s", forever, func(_, v string) string { return v })
		})},
		{name: "versioned", record: input, build: ofTable(func(s textStream) textTable { return s.ToTable("s", streams.Versioned(forever)) })},
		{name: "versioned-expiring", record: every(100, "a"), disorder: 100, build: ofTable(func(s textStream) textTable {
			return s.ToTable("s", streams.Versioned(20*time.Second))
		})},
	}
}

func streamJoinRows() (rows []growthRow) {
	joins := func(kind string, grace time.Duration) growthBuild {
		w := streams.JoinWindow{Before: time.Millisecond, After: time.Millisecond, Grace: grace}
		return ofTwo(func(a, b textStream) textStream {
			switch kind {
			case "left":
				return streams.LeftJoinStreams(a, b, "s", w, keepLeft[optionalText])
			case "outer":
				return streams.OuterJoinStreams(a, b, "s", w, func(k string, _, _ optionalText) (string, error) { return k, nil })
			}
			return streams.JoinStreams(a, b, "s", w, keepLeft[string])
		})
	}
	pairs := func(i int) record.Outgoing { return growthRecord([]string{"a", "b"}[i%2], i, i/2*10) }
	// Each side has one time, just outside the other's window.
	equalTimes := func(i int) record.Outgoing { return growthRecord([]string{"a", "b"}[i%2], i, i%2*2) }
	for _, kind := range []string{"inner", "left", "outer"} {
		name, inner := kind+"-join", kind == "inner"
		rows = append(rows,
			growthRow{name: name + "-pairs", record: pairs, build: joins(kind, forever), alsoUncached: inner},
			growthRow{name: name + "-no-matches", record: every(10, "a", "b"), build: joins(kind, forever), silent: inner},
			growthRow{name: name + "-equal-times", record: equalTimes, build: joins(kind, forever), silent: inner})
	}
	return append(rows,
		growthRow{name: "left-join-closing", record: pairs, build: joins("left", time.Second), disorder: 100},
		// The first records close the window of all the others, whose partners are still stored.
		growthRow{name: "left-join-late-partners", late: true, disorder: 2, build: joins("left", 0), record: func(i int) record.Outgoing {
			if i < 2 {
				r := growthRecord("b", i, 2)
				r.Key = []byte("another")
				return r
			}
			return growthRecord([]string{"a", "b"}[i%2], i, 0)
		}})
}

func tableJoinRows() []growthRow {
	input := every(10, "a", "b")
	lookups := func(history time.Duration, opts ...streams.Option) growthBuild {
		return func(b *streams.Builder, result func()) {
			table := streams.FromTable(b, texts("b"), streams.Versioned(history))
			tally(streams.LeftJoin(streams.From(b, texts("a")), table, "s", keepLeft[optionalText], opts...), result)
		}
	}
	foreign := ofTwo(func(a, b textStream) textStream {
		hot := func(_, _ string) (string, bool) { return "hot", true }
		return streams.LeftJoinForeignKey(a.ToTable("l", streams.WithoutCache()), b.ToTable("r", streams.WithoutCache()), "s", hot, keepLeft[optionalText]).ToStream()
	})
	return []growthRow{
		{name: "lookup", record: input, build: ofTwo(func(a, b textStream) textStream {
			return streams.LeftJoin(a, b.ToTable("t"), "s", keepLeft[optionalText])
		})},
		{name: "lookup-versioned", record: input, build: lookups(forever)},
		{name: "lookup-grace", record: input, build: lookups(2*forever, streams.JoinGrace(forever))},
		{name: "lookup-grace-equal-times", record: every(0, "a", "b"), build: lookups(2*forever, streams.JoinGrace(forever))},
		{name: "lookup-grace-closing", record: input, disorder: 100, build: lookups(forever, streams.JoinGrace(2*time.Second))},
		{name: "table-join", record: input, build: ofTwo(func(a, b textStream) textStream {
			return streams.JoinTables(a.ToTable("l"), b.ToTable("r"), keepLeft[string]).ToStream()
		})},
		{name: "foreign-key", build: foreign, record: func(i int) record.Outgoing {
			if i == 0 {
				return growthRecord("b", i, i)
			}
			return ownKeys(every(10, "a"))(i)
		}},
		// Each row is added and then deleted, and the row that they all refer to changes in between.
		{name: "foreign-key-turnover", build: foreign, disorder: 4, record: func(i int) record.Outgoing {
			r := growthRecord("a", i, i*10)
			switch i % 4 {
			case 0:
				r.Key = r.Value
			case 1:
				r.Key, r.Value = strconv.AppendInt(nil, int64(i-5), 10), nil
			default:
				r.Topic = "b"
			}
			return r
		}},
	}
}
