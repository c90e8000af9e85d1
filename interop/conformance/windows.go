package main

import (
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/freshet-go/freshet/streams"
)

type windowKey = streams.Windowed[string]

// longRetention is that of the rule "long retention". This side needs it only where retention is
// meant to shape results: it decides which sessions merge, and how far a cogroup's input may lag.
var longRetention = streams.Retention(3650 * 24 * time.Hour)

func windows() []topology {
	var all []topology
	for _, kind := range []string{"tumbling", "hopping", "sliding", "session"} {
		all = append(all, windowsOfKind(kind)...)
	}
	retention := def("session-retention", "a", func(t kit) {
		windowsOut(appendedBy(t, "session", streams.Retention(t.size()+t.grace()+t.after())))
	})
	return append(all,
		retention.withEdgeSessions(),
		def("cogroup-suppress", "ab", func(t kit) { windowsOut(cogroupedBy(t, "tumbling").SuppressUntilClosed("held-store")) }).
			under(releasedWindow, editing(withoutReleasedWindows, "out")),
		def("tumbling-filter-suppress", "a", func(t kit) {
			kept := reducedBy(t, "tumbling", "a", "agg").Filter(func(_ windowKey, v text) bool { return utf8.RuneCountInString(v.Value)%2 == 0 })
			windowsOut(kept.SuppressUntilClosed("held-store"))
		}),
		def("hopping-regroup", "a", func(t kit) {
			byStart := streams.GroupTableBy(appendedBy(t, "hopping"), func(k windowKey, v string) (string, string, error) {
				return strconv.FormatInt(k.Start.UnixMilli(), 10), v, nil
			})
			length := func(sign string) func(_, v, agg string) (string, error) {
				return func(_, v, agg string) (string, error) {
					return agg + sign + strconv.Itoa(utf8.RuneCountInString(v)), nil
				}
			}
			streams.AggregateTable(byStart, "total", length("+"), length("-"), fromZero).To(out)
		}),
		def("tumbling-table-join", "ab", func(t kit) {
			windowsOut(streams.OuterJoinTables(reducedBy(t, "tumbling", "a", "agg"), reducedBy(t, "tumbling", "b", "other"), paired))
		}),
		def("final-rollup", "a", func(t kit) {
			closed := streams.GroupBy(streams.Final(appendedBy(t, "tumbling")), func(k windowKey, v string) string {
				if even(v) {
					return "even"
				}
				return k.Key
			})
			windowsOut(streams.Aggregate(streams.WindowBy(closed, t.windows("hopping")), "total", appendInWindow[string], fromZero))
		}).under(bareFinal|watermarkClock|straggler, finalRollup),
	)
}

func windowsOfKind(kind string) []topology {
	suppress := def(kind+"-suppress", "a", func(t kit) { windowsOut(appendedBy(t, kind).SuppressUntilClosed("held-store")) })
	rekeyed := def(kind+"-rekeyed", "a", func(t kit) { windowsOut(streams.WindowBy(byGroup(t, "a"), t.windows(kind)).Count("agg")) })
	updates := []topology{
		def(kind+"-count", "a", func(t kit) { windowsOut(streams.WindowBy(t.stream("a").GroupByKey(), t.windows(kind)).Count("agg")) }),
		def(kind+"-reduce", "a", func(t kit) { windowsOut(reducedBy(t, kind, "a", "agg")) }),
		def(kind+"-aggregate", "a", func(t kit) { windowsOut(appendedBy(t, kind)) }),
	}
	switch kind {
	case "sliding":
		suppress = suppress.under(borrowedOldValue, editing(withoutBorrowedOldValues, changelog("held-store")))
		suppress.omit = madeTwice
	case "session":
		suppress, rekeyed = suppress.withEdgeSessions(), rekeyed.withEdgeSessions()
		suppress.omit = repeatedInstant
		for i := range updates {
			updates[i] = updates[i].withEdgeSessions()
		}
	}
	return append(updates, rekeyed, suppress,
		def(kind+"-final", "a", func(t kit) {
			var retention streams.Option
			if kind == "session" {
				retention = longRetention
			}
			streams.Final(appendedBy(t, kind, retention)).To(outOf[windowKey, string]())
		}).under(bareFinal, editing(withoutHeaders, "out")),
		def(kind+"-cogroup", "ab", func(t kit) { windowsOut(cogroupedBy(t, kind)) }),
	)
}

func (t kit) windows(kind string) streams.Windows {
	switch kind {
	case "tumbling":
		return streams.Tumbling(t.size(), t.grace())
	case "hopping":
		return streams.Hopping(t.size(), millis(t.Advance), t.grace())
	case "sliding":
		return streams.Sliding(t.size(), t.grace())
	}
	return streams.Sessions(t.size(), t.grace())
}

func windowed(t kit, kind, topic string) streams.Grouped[windowKey, text] {
	return streams.WindowBy(t.values(topic).GroupByKey(), t.windows(kind))
}

func merger(kind string) streams.Option {
	if kind != "session" {
		return streams.Option{}
	}
	return streams.MergeSessions(paired[windowKey, string, string])
}

func appendInWindow[V any](k windowKey, v V, agg string) (string, error) {
	return appendTo(k.Key, fmt.Sprint(v), agg)
}

func appendedBy(t kit, kind string, opts ...streams.Option) streams.Table[windowKey, string] {
	return streams.Aggregate(windowed(t, kind, "a"), "agg", appendInWindow[text], append(opts, fromZero, merger(kind))...)
}

func cogroupedBy(t kit, kind string) streams.Table[windowKey, string] {
	return streams.Cogroup(windowed(t, kind, "a"), appendInWindow[text]).
		With(streams.Cogroup(windowed(t, kind, "b"), marked[windowKey, text]("*"))).
		Aggregate("agg", fromZero, merger(kind), longRetention)
}

func reducedBy(t kit, kind, topic, name string) streams.Table[windowKey, text] {
	return windowed(t, kind, topic).Reduce(name, func(_ windowKey, current, next text) (text, error) { return some(pair(current, next)), nil })
}

func windowsOut[V any](t streams.Table[windowKey, V]) { t.To(outOf[windowKey, V]()) }
