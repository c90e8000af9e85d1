// This program uses every kind of operator, on a shop's data. It is only ever built.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type (
	Order struct {
		ID, Customer, Product, Note string
		Cents                       int64
	}
	Payment  struct{ Method string }
	Customer struct{ Name, Region string }
	Product  struct{ Title, Maker string }
	Totals   struct{ Orders, Cents int64 }
)

func topic[V any](name string) serde.Topic[string, V] {
	return serde.NewTopic(name, serde.String(), serde.JSON[V]())
}

func topology() (*streams.Topology, error) {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[Order]()), streams.DefaultSerde(serde.JSON[Totals]()))
	orders := streams.From(b, topic[Order]("orders")).Filter(func(_ string, o Order) bool { return o.Cents > 0 }).Deduplicate("seen", time.Hour)
	payments := streams.From(b, topic[Payment]("payments")).Peek(func(id string, _ Payment) { log.Println(id) })
	customers := streams.FromTable(b, topic[Customer]("customers"), streams.Versioned(time.Hour))
	products := streams.FromGlobal(b, topic[Product]("products"))

	large, small := orders.Branch(func(_ string, o Order) bool { return o.Cents > 10_000 })
	checked := streams.MapValuesAsync(large, func(ctx context.Context, _ string, o Order) (Order, error) { return o, ctx.Err() })
	words := streams.FlatMapValues(checked.Merge(small), func(_ string, o Order, emit func(string)) error {
		for word := range strings.FieldsSeq(o.Note) {
			emit(word)
		}
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("words", streams.Combine()).To(topic[int64]("word-counts"))

	paid := streams.LeftJoinStreams(orders, payments, "paid", streams.JoinWindow{After: time.Hour},
		func(_ string, o Order, p serde.Optional[Payment]) (Order, error) {
			o.Note = p.Value.Method
			return o, nil
		})
	titled := streams.JoinGlobal(paid, products, func(_ string, o Order) (string, bool) { return o.Product, true },
		func(_ string, o Order, p Product) (Order, error) { o.Product = p.Title; return o, nil })
	byCustomer := streams.SelectKey(titled, func(_ string, o Order) string { return o.Customer }).Repartition("by-customer")
	named := streams.Join(byCustomer, customers, "named", func(_ string, o Order, c Customer) (Order, error) { o.Customer = c.Name; return o, nil })

	add := func(o Order, t Totals) (Totals, error) { return Totals{t.Orders + 1, t.Cents + o.Cents}, nil }
	hourly := streams.Aggregate(streams.WindowBy(named.GroupByKey(), streams.Tumbling(time.Hour, time.Minute)), "hourly",
		func(_ streams.Windowed[string], o Order, t Totals) (Totals, error) { return add(o, t) })
	streams.Map(streams.Final(hourly), func(w streams.Windowed[string], t Totals) (string, Totals, error) { return w.Key, t, nil }).To(topic[Totals]("hourly"))
	streams.WindowBy(named.GroupByKey(), streams.Sessions(time.Minute, 0)).Count("visits").SuppressUntilClosed("visits-closed").
		ToStream().ForEach(func(w streams.Windowed[string], n int64) error { log.Println(w, n); return nil })

	latest := orders.GroupByKey().Reduce("latest", func(_ string, _, next Order) (Order, error) { return next, nil }, streams.TimeToLive(time.Hour))
	regions := streams.JoinForeignKey(latest, customers, "regions", func(_ string, o Order) (string, bool) { return o.Customer, true },
		func(_ string, _ Order, c Customer) (string, error) { return c.Region, nil }, streams.ValueSerde(serde.String()))
	streams.GroupTableBy(regions, func(id, region string) (string, string, error) { return region, id, nil }).Count("by-region").
		Suppress("by-region-held", time.Minute).To(topic[int64]("by-region"))

	totals := streams.Cogroup(orders.GroupByKey(), func(_ string, o Order, t Totals) (Totals, error) { return add(o, t) }).
		With(streams.Cogroup(payments.GroupByKey(), func(_ string, _ Payment, t Totals) (Totals, error) { return t, nil })).Aggregate("totals")
	cents := streams.MapTableValues(totals.Filter(func(_ string, t Totals) bool { return t.Orders > 0 }), func(_ string, t Totals) (int64, error) { return t.Cents, nil })
	streams.JoinTables(cents, latest, func(_ string, n int64, o Order) (int64, error) { return n - o.Cents, nil }).To(topic[int64]("earlier"))

	firsts := streams.NewStore("firsts", serde.String(), serde.JSON[Order]())
	streams.Process(named, "first", func(t *streams.Task, forward func(streams.Record[string, Order])) (streams.Processor[string, Order], error) {
		state, err := firsts.Open(t)
		return func(r streams.Record[string, Order]) error {
			if _, found, err := state.Get(r.Key); found || err != nil {
				return err
			}
			forward(r)
			return state.Put(r.Key, r.Value)
		}, err
	}, streams.UseStore(firsts)).To(topic[Order]("first-orders"))
	return b.Build()
}

func main() {
	t := must(topology())
	if len(os.Args) < 2 {
		log.Println("edit 0:", t.Describe())
		return
	}
	log.Fatal(must(streams.New(t, must(config.New(config.File(os.Args[1]))))).Run(context.Background()))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
