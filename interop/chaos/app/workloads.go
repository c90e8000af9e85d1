package app

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/bank/ledger"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// workloads has the topology of each workload of package check, by name.
var workloads = map[string]func(*plan){
	"bank":         bank,
	"windows":      windows,
	"stream-join":  streamJoin,
	"foreign-join": foreignJoin,
	"counts":       counts,
	"screening":    screening,
	"idle":         idle,
	"backfill":     backfill,
	"shop":         shop,
	"takeover":     takeover,
}

// plan is a topology being built, with the stores that the checker wants to see.
type plan struct {
	*streams.Builder
	Spec
	database *pgxpool.Pool
	stores   []store
	options  []streams.Option
	// settings are this app's own, over those of the process.
	settings     config.Map
	noWatermarks bool
}

type store struct {
	name string
	read func(context.Context, *streams.App) (Rows, error)
}

// show adds a store to the dump.
func show[K, V any](p *plan, s streams.Store[K, V], text func(K) string) {
	p.stores = append(p.stores, store{s.Name(), func(ctx context.Context, app *streams.App) (Rows, error) {
		rows := Rows{}
		for e, err := range s.Query(app, streams.LocalOnly()).All(ctx) {
			if err != nil {
				return nil, err
			}
			if rows[text(e.Key)], err = json.Marshal(e.Value); err != nil {
				return nil, err
			}
		}
		return rows, nil
	}})
}

func plain(key string) string { return key }

func textTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func bank(p *plan) {
	ledger.Add(p.Builder)
	show(p, ledger.Booked, plain)
	show(p, ledger.Accounts, plain)
}

// windows lists the clicks of each user and window.
func windows(p *plan) {
	clicks := streams.From(p.Builder, textTopic("clicks"))
	for range p.Release {
		clicks = clicks.Peek(func(_, _ string) {})
	}
	size := 2 * time.Second
	if p.Misfit == "visits" {
		size *= 2
	}
	visits := listWindows(clicks.GroupByKey(), streams.Tumbling(size, 500*time.Millisecond), "visits")
	show(p, visits.Store(), func(w streams.Windowed[string]) string { return fmt.Sprintf("%s@%d", w.Key, w.Start.UnixMilli()) })
}

// listWindows keeps each window's values in the store name, and writes the final lists to final-name.
func listWindows(g streams.Grouped[string, string], shape streams.Windows, name string) streams.Table[streams.Windowed[string], []string] {
	list := serde.JSON[[]string]()
	lists := streams.Aggregate(streams.WindowBy(g, shape), name,
		func(_ streams.Windowed[string], value string, values []string) ([]string, error) {
			return append(values, value), nil
		}, streams.ValueSerde(list))
	streams.Final(lists).To(serde.NewTopic("final-"+name, streams.WindowedSerde(serde.String(), shape), list))
	return lists
}

func firstWord(_, value string) string {
	word, _, _ := strings.Cut(value, " ")
	return word
}

// streamJoin pairs bids and asks, and passes on those that find no partner.
func streamJoin(p *plan) {
	window := streams.JoinWindow{Before: 20 * time.Second, After: 25 * time.Second, Grace: 20 * time.Second}
	streams.OuterJoinStreams(streams.From(p.Builder, textTopic("bids")), streams.From(p.Builder, textTopic("asks")), "trade", window,
		func(_ string, bid, ask serde.Optional[string]) (string, error) {
			return bid.Value + "/" + ask.Value, nil
		},
		streams.ValueSerde(serde.String())).To(textTopic("trades"))
}

// foreignJoin joins each order to its customer.
func foreignJoin(p *plan) {
	table := func(name string) streams.Table[string, string] {
		t := streams.FromTable(p.Builder, serde.NewTopic(name, serde.String(), serde.JSON[string]()))
		show(p, t.Store(), plain)
		return t
	}
	joined := streams.JoinForeignKey(table("orders"), table("customers"), "billed",
		func(_, order string) (string, bool) {
			customer, _, _ := strings.Cut(order, " ")
			return customer, customer != ""
		},
		func(_, order, customer string) (string, error) { return order + "/" + customer, nil },
		streams.ValueSerde(serde.JSON[string]()))
	joined.To(serde.NewTopic("bills", serde.String(), serde.JSON[string]()))
	show(p, joined.Store(), plain)
}

// counts counts each key, and signs each update with the instance's name.
func counts(p *plan) {
	table := streams.From(p.Builder, textTopic("keys")).GroupByKey().Count("counts", streams.ValueSerde(serde.JSON[int64]()))
	streams.MapValues(table.ToStream(), func(string, int64) (string, error) { return p.Name, nil }).To(textTopic("counted-by"))
	show(p, table.Store(), plain)
}
