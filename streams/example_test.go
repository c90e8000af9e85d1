package streams_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
	"github.com/freshet-go/freshet/testutil/broker"
)

func Example() {
	lines := serde.NewTopic("lines", serde.String(), serde.String())
	counts := serde.NewTopic("word-counts", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, lines), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").To(counts)
	topology := must(b.Build())

	d := must(testutil.NewDriver(topology))
	check(testutil.Input(d, lines).Send("", "to be or not to be"))
	fmt.Println(must(testutil.Latest(d, counts)))
	check(d.Close())
	// Output: map[be:2 not:1 or:1 to:2]
}

func ExampleTopology_Describe() {
	b := streams.NewBuilder()
	clicks := streams.From(b, serde.NewTopic("clicks", serde.String(), serde.String()))
	streams.GroupBy(clicks, func(_, page string) string { return page }).Count("views")
	fmt.Print(must(b.Build()).Describe())
	// Output:
	// sub-topology 0
	//   0 From reads clicks -> 1
	//   1 GroupBy -> 2
	//   2 Count views writes <app>-views-repartition
	// sub-topology 1
	//   3 Count views reads <app>-views-repartition -> 4
	//   4 Count views [views]
	//   store views: key-value, key string, value int64
	//     key String
	//     value Int64
	//   topic <app>-views-repartition
	//     key String
	//     value String
}

func ExampleApp_RunToEnd() {
	ctx := context.Background()
	kafka := must(broker.Start())
	defer kafka.Close()
	check(kafka.CreateTopic("greetings", 2))
	dir := must(os.MkdirTemp("", "example"))
	defer func() { check(os.RemoveAll(dir)) }()
	cfg := must(config.New(config.Map{"application.id": "greeter", "bootstrap.servers": kafka.Addr(), "state.dir": dir}))

	greetings := serde.NewTopic("greetings", serde.String(), serde.String())
	p := must(producer.New(cfg))
	must(producer.To(p, greetings).SendSync(ctx, "en", "hello"))
	check(p.Close(ctx))

	b := streams.NewBuilder()
	streams.From(b, greetings).ForEach(func(language, text string) error {
		fmt.Println(language, text)
		return nil
	})
	app := must(streams.New(must(b.Build()), cfg, streams.Logger(slog.New(slog.DiscardHandler))))
	fmt.Println(must(app.RunToEnd(ctx)).Processed, "processed")
	// Output:
	// en hello
	// 1 processed
}

func ExampleJoin() {
	type Order struct{ Customer, Item string }
	orders := serde.NewTopic("orders", serde.String(), serde.JSON[Order]())
	customers := serde.NewTopic("customers", serde.String(), serde.String())
	notes := serde.NewTopic("notes", serde.String(), serde.String())

	b := streams.NewBuilder()
	byCustomer := streams.SelectKey(streams.From(b, orders), func(_ string, o Order) string { return o.Customer })
	streams.Join(byCustomer, streams.FromTable(b, customers), "enrich",
		func(_ string, o Order, name string) (string, error) { return name + " bought " + o.Item, nil }).To(notes)

	d := must(testutil.NewDriver(must(b.Build())))
	check(testutil.Input(d, customers).Send("c1", "Ada"))
	check(testutil.Input(d, orders).Send("o1", Order{"c1", "tea"}))
	fmt.Println(must(testutil.Latest(d, notes)))
	check(d.Close())
	// Output: map[c1:Ada bought tea]
}

// A processor that reports the devices that have gone quiet.
func ExampleProcess() {
	beats := serde.NewTopic("beats", serde.String(), serde.String())
	alerts := serde.NewTopic("alerts", serde.String(), serde.String())
	type Record = streams.Record[string, string]

	lastSeen := streams.NewStore("last-seen", serde.String(), serde.Int64())
	watch := func(task *streams.Task, forward func(Record)) (streams.Processor[string, string], error) {
		seen, err := lastSeen.Open(task)
		task.EveryWallTime(time.Minute, func(now time.Time) error {
			for entry, err := range seen.All() {
				if err == nil && now.Unix()-entry.Value > 90 {
					forward(Record{Key: entry.Key, Value: "quiet"})
					err = seen.Delete(entry.Key)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		return func(r Record) error {
			return seen.Put(r.Key, task.WallTime().Unix())
		}, err
	}
	b := streams.NewBuilder()
	streams.Process(streams.From(b, beats), "watch", watch, streams.UseStore(lastSeen)).To(alerts)

	d := must(testutil.NewDriver(must(b.Build())))
	check(testutil.Input(d, beats).Send("pump", "ok"))
	check(d.Advance(time.Minute))
	check(testutil.Input(d, beats).Send("fan", "ok"))
	check(d.Advance(time.Minute))
	fmt.Println(must(testutil.Latest(d, alerts)))
	check(d.Close())
	// Output: map[pump:quiet]
}
