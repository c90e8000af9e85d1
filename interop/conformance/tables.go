package main

import (
	"strconv"

	"github.com/freshet-go/freshet/streams"
)

func tables() []topology {
	return []topology{
		def("table", "a", func(t kit) { t.table("a").To(out) }),
		def("table-filter", "a", func(t kit) { evens(t.table("a")).To(out) }),
		def("table-filter-stored", "a", func(t kit) { evens(t.table("a")).Materialize("kept").To(out) }),
		def("table-map-values", "a", func(t kit) {
			streams.MapTableValues(t.table("a"), func(k, v string) (text, error) {
				if !ref(v).Valid {
					return null, nil
				}
				return some(k + v), nil
			}).To(outOf[string, text]())
		}),
		def("table-map-values-stored", "a", func(t kit) { tagged(t.table("a")).Materialize("kept").To(out) }),
		def("table-map-filter", "a", func(t kit) { evens(tagged(t.table("a"))).To(out) }),
		def("table-view-lookup", "ab", func(t kit) { lookup("left", t.stream("b"), tagged(evens(t.table("a")))).To(out) }),
		def("aggregate-filter", "a", func(t kit) { evens(appended(t)).To(out) }),

		def("regroup-count", "a", func(t kit) { regrouped(t.table("a")).Count("total").To(countsOut) }),
		def("regroup-reduce", "a", func(t kit) {
			signed := func(sign string) func(_, agg, v string) (string, error) {
				return func(_, agg, v string) (string, error) { return agg + sign + v, nil }
			}
			regrouped(t.table("a")).Reduce("total", signed("+"), signed("-")).To(out)
		}),
		def("regroup-aggregate", "a", func(t kit) { total(t.table("a")).To(out) }),
		def("regroup-nulls", "a", func(t kit) {
			ledger(streams.GroupTableBy(t.table("a"), func(_, v string) (text, text, error) {
				if even(v) {
					return ref(v), null, nil
				}
				return ref(v), some(v), nil
			})).To(outOf[text, string]())
		}),
		def("regroup-view", "a", func(t kit) { total(tagged(evens(t.table("a")))).To(out) }),
		def("regroup-counts", "a", func(t kit) {
			ledger(streams.GroupTableBy(t.stream("a").GroupByKey().Count("agg"), func(k string, n int64) (string, string, error) {
				return strconv.FormatInt(n/2, 10), k, nil
			})).To(out)
		}),

		def("versioned-table", "a", func(t kit) { t.versioned("a").To(out) }).versionedIn("a"),
		def("versioned-filter", "a", func(t kit) { evens(t.versioned("a")).To(out) }).versionedIn("a"),
		def("versioned-regroup", "a", func(t kit) { total(t.versioned("a")).To(out) }).versionedIn("a"),
	}
}

func (t kit) versioned(topic string) table {
	return streams.FromTable(t.b, plain(topic), streams.Versioned(t.size()+t.grace()))
}

func evens(t table) table { return t.Filter(func(_, v string) bool { return even(v) }) }

func tagged(t table) table {
	return streams.MapTableValues(t, func(k, v string) (string, error) { return k + v, nil })
}

func total(t table) table { return ledger(regrouped(t)) }

func regrouped(t table) streams.GroupedTable[string, string] {
	return streams.GroupTableBy(t, func(k, v string) (string, string, error) { return group(v), k + v, nil })
}

// ledger writes down each addition and subtraction, so that their order shows.
func ledger[K, V any](g streams.GroupedTable[K, V]) streams.Table[K, string] {
	return streams.AggregateTable(g, "total", marked[K, V]("+"), marked[K, V]("-"), fromZero)
}
