package main

import (
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func joins() []topology {
	var all []topology
	for _, kind := range []string{"inner", "left", "outer"} {
		all = append(all,
			def("streams-"+kind, "ab", func(t kit) { joinStreams(t, kind, "j", t.stream("a"), t.stream("b"), t.size()).To(out) }).
				under(joinRules(kind), plainJoin(kind, evenWindow)),
			def("streams-"+kind+"-uneven", "ab", func(t kit) { joinStreams(t, kind, "j", t.stream("a"), t.stream("b"), t.after()).To(out) }).
				under(joinRules(kind), plainJoin(kind, unevenWindow)),
			def("streams-"+kind+"-rekeyed", "ab", func(t kit) {
				joinStreams(t, kind, "j", rekeyed(t, "a"), rekeyed(t, "b"), t.after()).To(outOf[text, string]())
			}).under(joinRules(kind)|watermarkRules, rekeyedJoin(kind)),
			def("tables-"+kind, "ab", func(t kit) { joinTables(kind, t.table("a"), t.table("b")).To(out) }),
			def("tables-"+kind+"-regroup", "ab", func(t kit) { total(joinTables(kind, evens(t.table("a")), tagged(t.table("b")))).To(out) }),
			def("tables-"+kind+"-versioned", "ab", func(t kit) { joinTables(kind, t.versioned("a"), t.versioned("b")).To(out) }).
				versionedIn("ab"),
		)
	}
	for _, kind := range []string{"inner", "left"} {
		grace := def("lookup-"+kind+"-grace", "ab", func(t kit) {
			lookup(kind, t.stream("a"), t.versioned("b"), streams.JoinGrace(t.grace())).To(out)
		})
		if kind == "left" {
			grace.omit = keylessInGrace
		}
		all = append(all, grace.withoutForgottenDeletes("b").under(watermarkExpiry|straggler|buriedVersion, graceLookup(kind)),
			def("lookup-"+kind, "ab", func(t kit) { lookup(kind, t.stream("a"), t.table("b")).To(out) }),
			def("lookup-"+kind+"-rekeyed", "ab", func(t kit) {
				lookup(kind, rekeyed(t, "a"), streams.FromTable(t.b, serde.NewTopic("b", nullableString, serde.String()))).To(outOf[text, string]())
			}),
			def("lookup-"+kind+"-versioned", "ab", func(t kit) { lookup(kind, t.stream("a"), t.versioned("b")).To(out) }).
				versionedIn("b"),
			settling("foreign-"+kind, "ab", func(t kit) { foreign(kind, t.table("a"), t.table("b")).To(out) }),
			settling("foreign-"+kind+"-views", "ab", func(t kit) { foreign(kind, evens(t.table("a")), tagged(t.table("b"))).To(out) }),
			settling("foreign-"+kind+"-versioned", "ab", func(t kit) { foreign(kind, t.versioned("a"), t.versioned("b")).To(out) }).
				versionedIn("ab"),
		)
	}
	return append(append(all, joinChains()...),
		def("global-inner", "ab", func(t kit) {
			streams.JoinGlobal(t.stream("a"), streams.FromGlobal(t.b, plain("b")), foreignKey, paired).To(out)
		}),
		def("global-left", "ab", func(t kit) {
			streams.LeftJoinGlobal(t.stream("a"), streams.FromGlobal(t.b, plain("b")), foreignKey, paired).To(out)
		}),
	)
}

func joinChains() []topology {
	return []topology{
		def("streams-self", "a", func(t kit) {
			source := t.stream("a")
			joinStreams(t, "inner", "j", source, source, t.after()).To(out)
		}).under(edgePartner, selfJoin),
		def("streams-ahead", "ab", func(t kit) {
			window := streams.JoinWindow{Before: -t.after(), After: t.after() + t.size(), Grace: t.grace()}
			streams.OuterJoinStreams(t.stream("a"), t.stream("b"), "j", window, keyedPair).To(out)
		}).under(joinRules("outer")|emptyWindow, plainJoin("outer", windowAhead)),
		def("streams-three", "abc", func(t kit) {
			joinStreams(t, "outer", "k", joinStreams(t, "left", "j", t.stream("a"), t.stream("b"), t.after()), t.stream("c"), t.size()).To(out)
		}).under(joinRules("outer")|watermarkRules|straggler, threeStreams),
		def("streams-window-count", "ab", func(t kit) {
			joined := joinStreams(t, "outer", "j", t.stream("a"), t.stream("b"), t.after())
			windowsOut(streams.WindowBy(joined.GroupByKey(), t.windows("hopping")).Count("agg"))
		}).under(joinRules("outer")|watermarkClock, countedJoin),
		def("lookup-window-count", "ab", func(t kit) {
			rows := streams.Join(t.stream("a"), t.table("b"), "j", func(_, _, row string) (string, error) { return row, nil })
			windowsOut(streams.WindowBy(streams.GroupBy(rows, func(_, v string) string { return group(v) }), t.windows("tumbling")).Count("agg"))
		}),
		def("lookup-joined-tables", "abc", func(t kit) { lookup("left", t.stream("c"), joinTables("outer", t.table("a"), t.table("b"))).To(out) }),
		def("tables-stored", "ab", func(t kit) { joinTables("left", t.table("a"), t.table("b")).Materialize("kept").To(out) }),
		def("tables-three", "abc", func(t kit) { joinTables("left", joinTables("outer", t.table("a"), t.table("b")), t.table("c")).To(out) }),
		def("tables-aggregate", "ab", func(t kit) { joinTables("inner", appended(t), t.table("b")).To(out) }),
		settling("foreign-regroup", "ab", func(t kit) {
			streams.GroupTableBy(foreign("inner", t.table("a"), t.table("b")), func(_, v string) (string, string, error) {
				return group(v[1:]), v, nil
			}).Count("total").To(countsOut)
		}),
		settling("foreign-table-join", "abc", func(t kit) { joinTables("left", foreign("left", t.table("a"), t.table("b")), t.table("c")).To(out) }),
	}
}

func settling(name, reads string, build func(kit)) topology {
	return topology{name: name, reads: reads, build: build, settles: true, omit: emptyForeignRow}
}

func rekeyed(t kit, topic string) streams.Stream[text, text] {
	return streams.SelectKey(t.texts(topic), refOfText)
}

func foreignKey(_, value string) (string, bool) { return ref(value).Get() }

func joinStreams[K, V any](t kit, kind, name string, left, right streams.Stream[K, V], after time.Duration) streams.Stream[K, string] {
	window := streams.JoinWindow{Before: t.size(), After: after, Grace: t.grace()}
	switch kind {
	case "inner":
		return streams.JoinStreams(left, right, name, window, keyedPair)
	case "left":
		return streams.LeftJoinStreams(left, right, name, window, keyedPair)
	}
	return streams.OuterJoinStreams(left, right, name, window, keyedPair)
}

func lookup[K, V any](kind string, s streams.Stream[K, V], t streams.Table[K, string], opts ...streams.Option) streams.Stream[K, string] {
	if kind == "inner" {
		return streams.Join(s, t, "j", keyedPair, opts...)
	}
	return streams.LeftJoin(s, t, "j", keyedPair, opts...)
}

func joinTables(kind string, left, right table) table {
	switch kind {
	case "inner":
		return streams.JoinTables(left, right, paired)
	case "left":
		return streams.LeftJoinTables(left, right, paired)
	}
	return streams.OuterJoinTables(left, right, paired)
}

func foreign(kind string, left, right table) table {
	if kind == "inner" {
		return streams.JoinForeignKey(left, right, "j", foreignKey, paired)
	}
	return streams.LeftJoinForeignKey(left, right, "j", foreignKey, paired)
}
