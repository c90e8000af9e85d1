package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// app is a topology, with the workload that says what it must do.
type app struct {
	name     string
	workload func(*rand.Rand, check.Span) *check.Workload
	// build has its callbacks begin with call, where faults can strike.
	build func(b *streams.Builder, s scenario, r release, call func() error)
	// upgrades says that it has every release, and lists that a result grows with each input that counts.
	upgrades, lists bool
	// misread is the store that its misfit release would misread, if it has one.
	misread string
	// matched is a topic that its pattern matches, and that has no results. Its tasks need nothing of each other.
	matched string
}

var apps = []app{
	{name: "bank", workload: check.Bank, build: buildBank, lists: true},
	{name: "windows", workload: check.Windows, build: buildWindows, lists: true, misread: "pages"},
	{name: "shop", workload: check.Shop, build: buildShop},
	{name: "tabs", workload: check.Tabs, build: buildTabs, upgrades: true, misread: "tabs", matched: "tabs-spare"},
}

type (
	text   = streams.Record[string, string]
	window = streams.Windowed[string]
)

// stores returns the options of some of an app's stores.
func (s scenario) stores() []streams.Option {
	if s.inMemory {
		return []streams.Option{streams.InMemory()}
	}
	return nil
}

func topic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

// field returns a function that picks a value's nth word.
func field(n int) func(_, value string) string {
	return func(_, value string) string { return strings.Fields(value)[n] }
}

func concat(list, more string) string { return strings.Trim(list+","+more, ",") }

// listIDs returns an aggregator that lists its values' first words.
func listIDs[K any](call func() error) func(K, string, string) (string, error) {
	return func(_ K, value, list string) (string, error) { return concat(list, field(0)("", value)), call() }
}

func buildBank(b *streams.Builder, s scenario, _ release, call func() error) {
	payments := streams.DeduplicateBy(streams.From(b, topic("payments")), "seen", time.Hour, field(0))

	sums := streams.NewStore("sums", serde.String(), serde.String(), s.stores()...)
	balances := streams.Process(payments, "book", func(t *streams.Task, forward func(text)) (streams.Processor[string, string], error) {
		state, err := sums.Open(t)
		return func(r text) error {
			old, _, err := state.Get(r.Key)
			if err != nil {
				return err
			}
			before, _ := strconv.Atoi(old)
			amount, _ := strconv.Atoi(field(1)(r.Key, r.Value))
			sum := strconv.Itoa(before + amount)
			forward(text{Key: field(0)(r.Key, r.Value), Value: sum})
			if err := call(); err != nil { // between a record's output and its state
				return err
			}
			return state.Put(r.Key, sum)
		}, err
	}, streams.UseStore(sums))
	balances.To(topic("balances"))
	streams.ToSink(balances, "booked", connection{s.database, call})

	cleared := streams.MapValuesAsync(payments, func(_ context.Context, _, payment string) (string, error) {
		time.Sleep(rand.N(20 * time.Millisecond))
		return payment, call()
	}, streams.CallTimeout(4*time.Second))
	streams.Aggregate(streams.GroupBy(cleared, field(2)), "received", listIDs[string](call), s.stores()...).To(topic("received"))
}

func buildWindows(b *streams.Builder, s scenario, r release, call func() error) {
	write := func(results streams.Stream[window, string], to string) {
		streams.SelectKey(results, func(w window, _ string) string { return fmt.Sprint(w.Key, "@", w.Start.UnixMilli()) }).To(topic(to))
	}
	views := streams.From(b, topic("views"))

	size := check.PageWindow
	if r == misfit {
		size *= 2
	}
	byPage := streams.WindowBy(streams.GroupBy(views, field(1)), streams.Tumbling(size, 0))
	pages := streams.Final(streams.Aggregate(byPage, "pages", listIDs[window](call), s.stores()...))
	write(pages, "pages")

	section := func(w window, _ string) string { return strings.Split(w.Key, "/")[0] }
	bySection := streams.WindowBy(streams.GroupBy(pages, section), streams.Tumbling(check.SectionWindow, 0))
	write(streams.Aggregate(bySection, "sections", listIDs[window](call)).SuppressUntilClosed("closed").ToStream(), "sections")

	merge := streams.MergeSessions(func(_ window, earlier, later string) (string, error) { return concat(earlier, later), nil })
	byVisit := streams.WindowBy(views.GroupByKey(), streams.Sessions(check.VisitGap, 0))
	write(streams.Final(streams.Aggregate(byVisit, "visits", listIDs[window](call), merge)), "visits")
}

func buildShop(b *streams.Builder, s scenario, _ release, call func() error) {
	orders := streams.From(b, topic("orders"))

	receipts := streams.Map(streams.From(b, topic("receipts")), func(id, order string) (string, string, error) { return order, id, call() })
	within := streams.JoinWindow{After: check.PayWithin}
	orUnpaid := func(_, _ string, receipt serde.Optional[string]) (string, error) { return receipt.Or("unpaid"), call() }
	streams.LeftJoinStreams(orders, receipts, "paid", within, orUnpaid).To(topic("paid"))
	streams.LeftJoinStreams(streams.From(b, topic("bookings")), streams.From(b, topic("confirmations")), "confirmed", within, orUnpaid).To(topic("confirmed"))

	prices := streams.FromTable(b, topic("prices"), append(s.stores(), streams.Versioned(time.Hour))...)
	byProduct := streams.Map(orders, func(id, order string) (string, string, error) {
		return field(0)(id, order), id + " " + field(1)(id, order), nil
	})
	priced := streams.Join(byProduct, prices, "priced", func(_, order, price string) (string, error) { return order + " " + price, call() })
	named := streams.JoinGlobal(priced, streams.FromGlobal(b, topic("countries")),
		func(product, order string) (string, bool) { return field(1)(product, order), true },
		func(_, order, name string) (string, error) { return order + "/" + name, nil })
	streams.Map(named, func(product, order string) (string, string, error) {
		return field(0)(product, order), field(2)(product, order), nil
	}).To(topic("priced"))

	var history []streams.Option
	if !s.exactlyOnce { // A query that is repeated would rightly find a plain table's later row.
		history = append(history, streams.Versioned(time.Hour))
	}
	quoted := streams.Join(streams.From(b, topic("queries")), streams.FromTable(b, topic("offers"), history...), "quoted",
		func(_, id, price string) (string, error) { return id + " " + price, call() })
	streams.Map(quoted, func(product, quote string) (string, string, error) {
		return field(0)(product, quote), field(1)(product, quote), nil
	}).To(topic("quoted"))
}
