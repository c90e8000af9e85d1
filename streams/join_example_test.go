package streams_test

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func printJoined[V any](key string, value V) error {
	fmt.Println(key, value)
	return nil
}

func ExampleLeftJoinStreams() {
	orders, payments := textTopic("orders"), textTopic("payments")
	b := streams.NewBuilder()
	within := streams.JoinWindow{After: time.Hour, Grace: time.Minute}
	paid := streams.LeftJoinStreams(streams.From(b, orders), streams.From(b, payments), "paid", within,
		func(_, order string, payment serde.Optional[string]) (string, error) {
			return order + " paid by " + payment.Or("nobody"), nil
		})
	paid.ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, orders).Send("o1", "tea"))
	check(testutil.Input(d, orders).Send("o2", "rice"))
	check(testutil.Input(d, payments).Send("o1", "card"))
	check(d.CloseWindows())
	// Output:
	// o1 tea paid by card
	// o2 rice paid by nobody
}

func ExampleJoinForeignKey() {
	staff, teams := textTopic("staff"), textTopic("teams")
	b := streams.NewBuilder()
	floors := streams.JoinForeignKey(streams.FromTable(b, staff), streams.FromTable(b, teams), "floors",
		func(_, team string) (string, bool) { return team, team != "" },
		func(_, _, floor string) (string, error) { return floor, nil })
	floors.ToStream().ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, staff).Send("ana", "sales"))
	check(testutil.Input(d, teams).Send("sales", "first"))
	check(testutil.Input(d, teams).Send("sales", "third"))
	// Output:
	// ana first
	// ana third
}

func ExampleGroupTableBy() {
	staff := textTopic("staff")
	b := streams.NewBuilder()
	byTeam := streams.GroupTableBy(streams.FromTable(b, staff), func(name, team string) (string, string, error) { return team, name, nil })
	byTeam.Count("team-sizes").ToStream().ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, staff).Send("ana", "sales"))
	check(testutil.Input(d, staff).Send("ana", "legal"))
	// Output:
	// sales 1
	// sales 0
	// legal 1
}

func ExampleVersioned() {
	sales, prices := textTopic("sales"), countTopic("prices")
	b := streams.NewBuilder()
	history := streams.FromTable(b, prices, streams.Versioned(24*time.Hour))
	streams.Join(streams.From(b, sales), history, "priced", func(_, _ string, price int64) (int64, error) { return price, nil }).ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, prices).SendAt("tea", 300, d.Now()))
	check(testutil.Input(d, prices).SendAt("tea", 350, d.Now().Add(time.Hour)))
	check(testutil.Input(d, sales).SendAt("tea", "a late sale", d.Now().Add(time.Minute)))
	// Output: tea 300
}

func ExampleChanges() {
	prices := countTopic("prices")
	b := streams.NewBuilder()
	streams.Changes(streams.FromTable(b, prices)).ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, prices).Send("tea", 300))
	check(testutil.Input(d, prices).Send("tea", 350))
	// Output:
	// tea {null 300}
	// tea {300 350}
}

func ExampleJoinGlobal() {
	visits, countries := textTopic("visits"), textTopic("countries")
	b := streams.NewBuilder()
	named := streams.JoinGlobal(streams.From(b, visits), streams.FromGlobal(b, countries),
		func(_, code string) (string, bool) { return code, true },
		func(_, _, country string) (string, error) { return country, nil })
	named.ForEach(printJoined)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, countries).Send("NZ", "New Zealand"))
	check(testutil.Input(d, visits).Send("ana", "NZ"))
	// Output: ana New Zealand
}
