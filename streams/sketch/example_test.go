package sketch_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/sketch"
	"github.com/freshet-go/freshet/testutil"
)

func Example() {
	views := serde.Topic[string, string]{Name: "views", Key: serde.String(), Value: serde.String()}   // of a page, by a user
	loads := serde.Topic[string, float64]{Name: "loads", Key: serde.String(), Value: serde.Float64()} // of a page, in milliseconds
	b := streams.NewBuilder()

	sketch.Distinct(streams.From(b, views).GroupByKey(), "visitors").ToStream().ForEach(func(page string, users sketch.Set) error {
		fmt.Println(page, "visitors:", users.Count())
		return nil
	})
	sketch.Percentiles(streams.From(b, loads).GroupByKey(), "latency").ToStream().ForEach(func(page string, ms sketch.Distribution) error {
		fmt.Printf("%s median: %.0f\n", page, ms.Percentile(50))
		return nil
	})

	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	d, err := testutil.NewDriver(topology, testutil.ManualCommit())
	if err != nil {
		log.Fatal(err)
	}
	view, load := testutil.Input(d, views), testutil.Input(d, loads)
	if err := errors.Join(
		view.Send("home", "ada"), view.Send("home", "bob"), view.Send("home", "ada"), d.Commit(),
		load.Send("home", 12), load.Send("home", 900), load.Send("home", 20), d.Commit(), d.Close(),
	); err != nil {
		log.Fatal(err)
	}
	// Output:
	// home visitors: 2
	// home median: 20
}
