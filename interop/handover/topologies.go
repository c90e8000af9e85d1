package main

import (
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// The fields are in the order of the Java records', so that both write the same JSON.
type (
	order struct {
		ID       string `json:"id"`
		Customer string `json:"customer"`
		Cents    int64  `json:"cents"`
		Note     string `json:"note"`
	}
	total struct {
		Orders int64  `json:"orders"`
		Cents  int64  `json:"cents"`
		Note   string `json:"note"`
	}
)

const (
	shortGrace = 30 * time.Second
	// longGrace covers a third of the input and its stragglers, so that no result depends on how partitions race.
	longGrace = 13 * time.Minute
	optimized = "topology.optimization=all"
	uncached  = "statestore.cache.max.bytes=0"
)

// topology is the Freshet side of the one with its name in Topologies.java.
type topology struct {
	name   string
	inputs []string
	// table is set if only each key's last result counts. Otherwise every record does.
	table bool
	// keepsDisk makes Java return to the state directory that it left, rather than an empty one.
	keepsDisk bool
	java      []string // settings
	build     func(k kit)
}

// kit has a topology's builder and topics.
type kit struct {
	b           *streams.Builder
	prefix, out string
}

func (k kit) orderTopic(name string) serde.Topic[string, order] {
	return serde.NewTopic(k.prefix+name, serde.String(), serde.Jackson[order]())
}

func (k kit) textTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(k.prefix+name, serde.String(), serde.String())
}

func (k kit) orders() streams.Stream[string, order] { return streams.From(k.b, k.orderTopic("orders")) }

func (k kit) textOut() serde.Topic[string, string] {
	return serde.NewTopic(k.out, serde.String(), serde.String())
}

func windowedOut[V any](k kit, w streams.Windows, value serde.Serde[V]) serde.Topic[streams.Windowed[string], V] {
	return serde.NewTopic(k.out, streams.WindowedSerde(serde.String(), w), value)
}

func customerOf(_ string, o order) string { return o.Customer }

func owner(_ string, o order) (string, bool) { return o.Customer, true }

func pair(_ string, o order, other serde.Optional[string]) (string, error) {
	return o.ID + " " + o.Note + " " + other.Or("alone"), nil
}

var (
	minutes = streams.Tumbling(time.Minute, shortGrace)
	near    = streams.JoinWindow{Before: 20 * time.Second, After: 20 * time.Second, Grace: longGrace}
)

var topologies = []topology{
	{name: "count", inputs: []string{"orders"}, table: true, java: []string{optimized}, build: func(k kit) {
		streams.GroupBy(k.orders(), customerOf).Count("KSTREAM-AGGREGATE-STATE-STORE-0000000002").
			To(serde.NewTopic(k.out, serde.String(), serde.Int64()))
	}},
	{name: "windowed-count", inputs: []string{"orders"}, table: true, keepsDisk: true, java: []string{"group.protocol=streams"}, build: func(k kit) {
		hops := streams.Hopping(2*time.Minute, time.Minute, longGrace)
		streams.WindowBy(streams.GroupBy(k.orders(), customerOf), hops).Count("counts", streams.RepartitionName("by-customer")).
			To(windowedOut(k, hops, serde.Int64()))
	}},
	// While an expired session is in its cache Java still merges it, so its results would vary.
	{name: "session", inputs: []string{"orders"}, table: true, java: []string{uncached}, build: func(k kit) {
		visits := streams.Sessions(20*time.Second, shortGrace)
		streams.WindowBy(k.orders().GroupByKey(), visits).Count("KSTREAM-AGGREGATE-STATE-STORE-0000000001").To(windowedOut(k, visits, serde.Int64()))
	}},
	{name: "suppress", inputs: []string{"orders"}, java: []string{optimized}, build: func(k kit) {
		add := func(_ streams.Windowed[string], o order, t total) (total, error) {
			return total{t.Orders + 1, t.Cents + o.Cents, o.Note}, nil
		}
		streams.Aggregate(streams.WindowBy(k.orders().GroupByKey(), minutes), "KSTREAM-AGGREGATE-STATE-STORE-0000000001", add, streams.ValueSerde(serde.Jackson[total]())).
			SuppressUntilClosed("KTABLE-SUPPRESS-STATE-STORE-0000000004").To(windowedOut(k, minutes, serde.Jackson[total]()))
	}},
	{name: "emit-on-close", inputs: []string{"orders"}, java: []string{uncached}, build: func(k kit) {
		streams.Final(streams.WindowBy(k.orders().GroupByKey(), minutes).Count("counts")).To(windowedOut(k, minutes, serde.Int64()))
	}},
	{name: "left-join", inputs: []string{"orders", "payments"}, java: []string{optimized}, build: func(k kit) {
		streams.LeftJoinStreams(k.orders(), streams.From(k.b, k.textTopic("payments")), "paid", near, pair,
			streams.Rename("paid-this-join-store", "KSTREAM-JOINTHIS-0000000004-store"),
			streams.Rename("paid-outer-other-join-store", "KSTREAM-OUTEROTHER-0000000005-store"),
			streams.Rename("paid-left-shared-join-store", "KSTREAM-OUTERSHARED-0000000004-store"),
		).To(k.textOut())
	}},
	{name: "rekeyed-left-join", inputs: []string{"orders", "visits"}, keepsDisk: true, build: func(k kit) {
		streams.LeftJoinStreams(streams.SelectKey(k.orders(), customerOf), streams.From(k.b, k.textTopic("visits")), "seen", near, pair).To(k.textOut())
	}},
	// With its cache, Java can keep the result for a right row that comes and goes within one commit.
	{name: "foreign-key-join", inputs: []string{"carts", "customers"}, table: true, java: []string{optimized, uncached}, build: func(k kit) {
		carts := streams.FromTable(k.b, k.orderTopic("carts"), streams.SourceAsChangelog())
		customers := streams.FromTable(k.b, k.textTopic("customers"), streams.SourceAsChangelog())
		both := func(key string, o order, customer string) (string, error) { return pair(key, o, serde.Some(customer)) }
		streams.JoinForeignKey(carts, customers, "owned", owner, both,
			streams.Rename("owned-subscription-registration-topic", "KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION-0000000006-topic"),
			streams.Rename("owned-subscription-store", "KTABLE-FK-JOIN-SUBSCRIPTION-STATE-STORE-0000000010"),
			streams.Rename("owned-subscription-response-topic", "KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic"),
			streams.WithoutChangelog(),
		).To(k.textOut())
	}},
	{name: "foreign-key-left-join", inputs: []string{"carts", "customers"}, table: true, keepsDisk: true, java: []string{uncached}, build: func(k kit) {
		carts := streams.FromTable(k.b, k.orderTopic("carts"), streams.StoreName("carts"))
		customers := streams.FromTable(k.b, k.textTopic("customers"), streams.StoreName("customers"))
		streams.LeftJoinForeignKey(carts, customers, "owned", owner, pair).To(k.textOut())
	}},
}
