package streams_test

import (
	"fmt"
	"time"
	_ "time/tzdata"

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

	sold := streams.Final(streams.WindowBy(orders.GroupByKey(), hours).Count("sold"))
	scored := streams.Map(sold, func(product streams.Windowed[string], n int64) (string, streams.Ranked, error) {
		return "all", streams.Ranked{Item: product.Key, Score: float64(n)}, nil
	})
	top := streams.Final(streams.TopN(streams.WindowBy(scored.GroupByKey(), hours), "top", 3))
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
