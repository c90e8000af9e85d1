// Package twins has apps that are written both for Java Kafka Streams and for Freshet, with the same
// internal topics, and runs the Java ones.
package twins

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// The fields are in the order of the Java records', so that both write the same JSON.
type (
	// Order is the value of the topics orders and carts.
	Order struct {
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

// Topology is the Freshet side of the one with its name in Topologies.java.
type Topology struct {
	Name string
	// Inputs are the topics that it reads, without their prefix.
	Inputs []string
	// Table is set if only each key's last result counts. Otherwise every record does.
	Table bool
	// KeepsDisk makes Java return to the state directory that it left, rather than an empty one.
	KeepsDisk bool
	// Java has the settings of the Java side, each as key=value.
	Java  []string
	build func(k kit)
}

// Add adds the topology to b. It reads topics that begin with prefix, and writes out.
func (t Topology) Add(b *streams.Builder, prefix, out string) { t.build(kit{b, prefix, out}) }

// Named returns one of All, and panics if there is none.
func Named(name string) Topology {
	return All[slices.IndexFunc(All, func(t Topology) bool { return t.Name == name })]
}

// kit has a topology's builder and topics.
type kit struct {
	b           *streams.Builder
	prefix, out string
}

func (k kit) orderTopic(name string) serde.Topic[string, Order] {
	return serde.NewTopic(k.prefix+name, serde.String(), serde.Jackson[Order]())
}

func (k kit) textTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(k.prefix+name, serde.String(), serde.String())
}

func (k kit) orders() streams.Stream[string, Order] { return streams.From(k.b, k.orderTopic("orders")) }

func (k kit) textOut() serde.Topic[string, string] {
	return serde.NewTopic(k.out, serde.String(), serde.String())
}

func windowedOut[V any](k kit, w streams.Windows, value serde.Serde[V]) serde.Topic[streams.Windowed[string], V] {
	return serde.NewTopic(k.out, streams.WindowedSerde(serde.String(), w), value)
}

func customerOf(_ string, o Order) string { return o.Customer }

func owner(_ string, o Order) (string, bool) { return o.Customer, true }

func pair(_ string, o Order, other serde.Optional[string]) (string, error) {
	return o.ID + " " + o.Note + " " + other.Or("alone"), nil
}

var (
	minutes = streams.Tumbling(time.Minute, shortGrace)
	near    = streams.JoinWindow{Before: 20 * time.Second, After: 20 * time.Second, Grace: longGrace}
)

// All lists the topologies.
var All = []Topology{
	{Name: "count", Inputs: []string{"orders"}, Table: true, Java: []string{optimized}, build: func(k kit) {
		streams.GroupBy(k.orders(), customerOf).Count("KSTREAM-AGGREGATE-STATE-STORE-0000000002").
			To(serde.NewTopic(k.out, serde.String(), serde.Int64()))
	}},
	{Name: "windowed-count", Inputs: []string{"orders"}, Table: true, KeepsDisk: true, Java: []string{"group.protocol=streams"}, build: func(k kit) {
		hops := streams.Hopping(2*time.Minute, time.Minute, longGrace)
		streams.WindowBy(streams.GroupBy(k.orders(), customerOf), hops).Count("counts", streams.RepartitionName("by-customer")).
			To(windowedOut(k, hops, serde.Int64()))
	}},
	// While an expired session is in its cache Java still merges it, so its results would vary.
	{Name: "session", Inputs: []string{"orders"}, Table: true, Java: []string{uncached}, build: func(k kit) {
		visits := streams.Sessions(20*time.Second, shortGrace)
		streams.WindowBy(k.orders().GroupByKey(), visits).Count("KSTREAM-AGGREGATE-STATE-STORE-0000000001").To(windowedOut(k, visits, serde.Int64()))
	}},
	{Name: "suppress", Inputs: []string{"orders"}, Java: []string{optimized}, build: func(k kit) {
		add := func(_ streams.Windowed[string], o Order, t total) (total, error) {
			return total{t.Orders + 1, t.Cents + o.Cents, o.Note}, nil
		}
		streams.Aggregate(streams.WindowBy(k.orders().GroupByKey(), minutes), "KSTREAM-AGGREGATE-STATE-STORE-0000000001", add, streams.ValueSerde(serde.Jackson[total]())).
			SuppressUntilClosed("KTABLE-SUPPRESS-STATE-STORE-0000000004").To(windowedOut(k, minutes, serde.Jackson[total]()))
	}},
	{Name: "emit-on-close", Inputs: []string{"orders"}, Java: []string{uncached}, build: func(k kit) {
		streams.Final(streams.WindowBy(k.orders().GroupByKey(), minutes).Count("counts")).To(windowedOut(k, minutes, serde.Int64()))
	}},
	{Name: "left-join", Inputs: []string{"orders", "payments"}, Java: []string{optimized}, build: func(k kit) {
		streams.LeftJoinStreams(k.orders(), streams.From(k.b, k.textTopic("payments")), "paid", near, pair,
			streams.Rename("paid-this-join-store", "KSTREAM-JOINTHIS-0000000004-store"),
			streams.Rename("paid-outer-other-join-store", "KSTREAM-OUTEROTHER-0000000005-store"),
			streams.Rename("paid-left-shared-join-store", "KSTREAM-OUTERSHARED-0000000004-store"),
		).To(k.textOut())
	}},
	{Name: "rekeyed-left-join", Inputs: []string{"orders", "visits"}, KeepsDisk: true, build: func(k kit) {
		streams.LeftJoinStreams(streams.SelectKey(k.orders(), customerOf), streams.From(k.b, k.textTopic("visits")), "seen", near, pair).To(k.textOut())
	}},
	// Java answers a subscription from a right row that is only in its cache, and the cache passes on
	// nothing for a row that is deleted before it was flushed. So the result would stay, by chance.
	{Name: "foreign-key-join", Inputs: []string{"carts", "customers"}, Table: true, Java: []string{optimized, uncached}, build: func(k kit) {
		carts := streams.FromTable(k.b, k.orderTopic("carts"), streams.SourceAsChangelog())
		customers := streams.FromTable(k.b, k.textTopic("customers"), streams.SourceAsChangelog())
		both := func(key string, o Order, customer string) (string, error) { return pair(key, o, serde.Some(customer)) }
		streams.JoinForeignKey(carts, customers, "owned", owner, both,
			streams.Rename("owned-subscription-registration-topic", "KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION-0000000006-topic"),
			streams.Rename("owned-subscription-store", "KTABLE-FK-JOIN-SUBSCRIPTION-STATE-STORE-0000000010"),
			streams.Rename("owned-subscription-response-topic", "KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic"),
			streams.WithoutChangelog(),
		).To(k.textOut())
	}},
	{Name: "foreign-key-left-join", Inputs: []string{"carts", "customers"}, Table: true, KeepsDisk: true, Java: []string{uncached}, build: func(k kit) {
		carts := streams.FromTable(k.b, k.orderTopic("carts"), streams.StoreName("carts"))
		customers := streams.FromTable(k.b, k.textTopic("customers"), streams.StoreName("customers"))
		streams.LeftJoinForeignKey(carts, customers, "owned", owner, pair).To(k.textOut())
	}},
}
