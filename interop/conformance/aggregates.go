package main

import (
	"fmt"

	"github.com/freshet-go/freshet/streams"
)

func aggregates() []topology {
	full := def("suppress-records-full", "a", func(t kit) { hold(t, t.table("a"), streams.BufferRecords(t.Limit)).To(out) })
	full.fails = "buffer"
	return []topology{
		def("count", "a", func(t kit) { t.stream("a").GroupByKey().Count("agg").To(countsOut) }),
		def("reduce", "a", func(t kit) { t.stream("a").GroupByKey().Reduce("agg", paired).To(out) }),
		def("aggregate", "a", func(t kit) { appended(t).To(out) }),
		def("aggregate-to-null", "a", func(t kit) {
			streams.Aggregate(t.stream("a").GroupByKey(), "agg", func(_, v string, agg text) (text, error) {
				if !ref(v).Valid {
					return null, nil
				}
				return some(agg.Value + v), nil
			}, streams.Initial(func() text { return some("0") })).To(outOf[string, text]())
		}),
		def("group-by-count", "a", func(t kit) { streams.GroupBy(t.texts("a"), refOfText).Count("agg").To(outOf[text, int64]()) }),
		def("cogroup", "ab", func(t kit) {
			streams.Cogroup(t.stream("a").GroupByKey(), appendTo).
				With(streams.Cogroup(t.stream("b").GroupByKey(), marked[string, string]("*"))).
				Aggregate("agg", fromZero).To(out)
		}),
		def("cogroup-rekeyed", "abc", func(t kit) {
			streams.Cogroup(byGroup(t, "a"), func(k string, v text, agg string) (string, error) { return appendTo(k, v.Value, agg) }).
				With(streams.Cogroup(t.stream("b").GroupByKey(), marked[string, string]("*"))).
				With(streams.Cogroup(byGroup(t, "c"), marked[string, text]("/"))).
				Aggregate("agg", fromZero).To(out)
		}),
		def("to-table", "a", func(t kit) { t.stream("a").ToTable("latest").To(out) }),
		def("to-table-rekeyed", "a", func(t kit) {
			streams.Map(t.texts("a"), func(k, v text) (text, text, error) {
				if even(v.Value) {
					k = null
				}
				return ref(v.Value), k, nil
			}).ToTable("latest").To(nullable("out"))
		}),

		def("suppress", "a", func(t kit) { hold(t, t.table("a")).To(out) }),
		def("suppress-aggregate", "a", func(t kit) { hold(t, appended(t)).To(out) }),
		def("suppress-records-early", "a", func(t kit) {
			hold(t, t.table("a"), streams.BufferRecords(t.Limit), streams.EmitEarly()).To(out)
		}),
		def("suppress-bytes-early", "a", func(t kit) {
			hold(t, t.table("a"), streams.BufferBytes(37*int64(t.Limit)), streams.EmitEarly()).To(out)
		}),
		full,
		def("suppress-lookup", "ab", func(t kit) { streams.LeftJoin(t.stream("b"), hold(t, t.table("a")), "j", keyedPair).To(out) }),
	}
}

func appended(t kit) table {
	return streams.Aggregate(t.stream("a").GroupByKey(), "agg", appendTo, fromZero)
}

func byGroup(t kit, topic string) streams.Grouped[string, text] {
	return streams.GroupBy(t.values(topic), func(_ string, v text) string { return group(v.Value) })
}

// marked is an aggregator that shows which stream a value came from.
func marked[K, V any](mark string) func(K, V, string) (string, error) {
	return func(_ K, v V, agg string) (string, error) { return agg + mark + fmt.Sprint(v), nil }
}

// hold names its buffer as Java does a suppress that is named "held".
func hold(t kit, table table, opts ...streams.Option) table {
	return table.Suppress("held-store", t.after(), opts...)
}
