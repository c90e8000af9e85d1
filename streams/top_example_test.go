package streams_test

import (
	"errors"
	"fmt"
	"time"
	_ "time/tzdata"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleDaily() {
	b := streams.NewBuilder()
	orders, berlin := streams.From(b, textTopic("orders")), must(time.LoadLocation("Europe/Berlin"))

	days := streams.WindowBy(orders.GroupByKey(), streams.Daily(berlin, time.Hour))
	streams.Final(days.Count("daily")).ForEach(func(w streams.Windowed[string], n int64) error {
		fmt.Println(w.Key, w.Start.In(berlin).Format(time.DateOnly), w.End.Sub(w.Start), n)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, textTopic("orders")).SendAt("DE", "tea", time.Date(2025, 10, 25, 22, 30, 0, 0, time.UTC)))
	check(d.CloseWindows())
	// Output: DE 2025-10-26 25h0m0s 1
}

func ExampleTopN() {
	b := streams.NewBuilder()
	orders, hours := streams.From(b, textTopic("orders")), streams.Tumbling(time.Hour, 0)

	sold := streams.WindowBy(orders.GroupByKey(), hours).Count("sold").ToStream()
	scored := streams.Map(sold, func(product streams.Windowed[string], n int64) (string, streams.Ranked, error) {
		return "all", streams.Ranked{Item: product.Key, Score: float64(n)}, nil
	})
	top := streams.Final(streams.TopN(streams.WindowBy(scored.GroupByKey(), hours), "top", 3, streams.OncePerItem()))
	top.ForEach(func(w streams.Windowed[string], best []streams.Ranked) error {
		fmt.Println(w.Start.Format("15:04"), best)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, product := range []string{"pot", "tea", "urn", "mug", "tea"} {
		check(testutil.Input(d, textTopic("orders")).SendAt(product, "", clockAt("12:10")))
	}
	check(d.CloseWindows())
	// Output: 12:00 [{tea 2} {mug 1} {pot 1}]
}

func ExampleCustomWindows() {
	// A day shift runs from 06:00 to 14:00, and a late shift from then to 22:00.
	shifts := streams.CustomWindows("shifts", 8*time.Hour, 0, func(at time.Time, add func(start, end time.Time)) {
		for _, hour := range []time.Duration{6, 14} {
			if start := at.Truncate(24 * time.Hour).Add(hour * time.Hour); !at.Before(start) && at.Sub(start) < 8*time.Hour {
				add(start, start.Add(8*time.Hour))
			}
		}
	})
	b := streams.NewBuilder()
	made := streams.WindowBy(streams.From(b, textTopic("parts")).GroupByKey(), shifts).Count("made")
	streams.Final(made).ForEach(func(w streams.Windowed[string], n int64) error {
		fmt.Println(w.Key, w.Start.Format("15:04"), n)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, at := range []string{"06:10", "13:59", "14:00", "23:00"} {
		check(testutil.Input(d, textTopic("parts")).SendAt("press", "", clockAt(at)))
	}
	check(d.CloseWindows())
	fmt.Println(d.Dropped())
	// Output:
	// press 06:00 2
	// press 14:00 1
	// map[unmatched:1]
}

func ExampleTopNOfTable() {
	b := streams.NewBuilder()
	points := serde.NewTopic("points", serde.String(), serde.Int64())
	players := streams.GroupTableBy(streams.FromTable(b, points), func(player string, n int64) (string, streams.Ranked, error) {
		return "league", streams.Ranked{Item: player, Score: float64(n)}, nil
	})
	streams.TopNOfTable(players, "leaders", 2).ToStream().ForEach(func(_ string, best []streams.Ranked) error {
		fmt.Println(best)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	in := testutil.Input(d, points)
	check(errors.Join(in.Send("ada", 9), in.Send("bob", 7), in.Send("cy", 5), in.Send("ada", 1)))
	// Output:
	// [{ada 9}]
	// [{ada 9} {bob 7}]
	// [{ada 9} {bob 7}]
	// [{bob 7} {cy 5}]
}
