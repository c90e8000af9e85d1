package streams_test

import (
	"fmt"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleTask_Counter() {
	type order = streams.Record[string, int64]
	orders := serde.NewTopic("orders", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	streams.Process(streams.From(b, orders), "measure", func(t *streams.Task, forward func(order)) (streams.Processor[string, int64], error) {
		large := t.Counter("large_orders_total", "Orders of 100 or more.")
		latest := t.Gauge("latest_order_amount", "The amount of the task's latest order.")
		amounts := t.Histogram("order_amount", "The amounts of orders.", 10, 100, 1000)
		return func(r order) error {
			if r.Value >= 100 {
				large.Add(1)
			}
			latest.Set(float64(r.Value))
			amounts.Observe(float64(r.Value))
			forward(r)
			return nil
		}, nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, amount := range []int64{100, 250, 30} {
		check(testutil.Input(d, orders).Send("ana", amount))
	}
	for _, name := range []string{"large_orders_total", "latest_order_amount", "order_amount_sum", "order_amount_count"} {
		value, _ := d.Metric(name)
		fmt.Println(name, value)
	}
	// Output:
	// large_orders_total 2
	// latest_order_amount 30
	// order_amount_sum 380
	// order_amount_count 3
}
