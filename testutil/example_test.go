package testutil_test

import (
	"fmt"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	clicks := serde.NewTopic("clicks", serde.String(), serde.String())
	totals := serde.NewTopic("totals", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	perUser := streams.From(b, clicks).GroupByKey().Count("per-user")
	perUser.To(totals)
	store := perUser.Store()

	d := must(testutil.NewDriver(must(b.Build())))
	in, out := testutil.Input(d, clicks), testutil.Output(d, totals)
	check(in.Send("ada", "/home"))
	check(d.Restart()) // The store comes back from its changelog.
	check(in.Send("ada", "/cart"))
	for _, r := range must(out.Read()) {
		fmt.Println("output", r.Key, r.Value)
	}
	for _, e := range must(testutil.Entries(d, store)) {
		fmt.Println("stored", e.Key, e.Value)
	}
	check(d.Close())
	// Output:
	// output ada 1
	// output ada 2
	// stored ada 2
}

func ExampleManualCommit() {
	clicks := serde.NewTopic("clicks", serde.String(), serde.String())
	totals := serde.NewTopic("totals", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	streams.From(b, clicks).GroupByKey().Count("per-user").To(totals)

	d := must(testutil.NewDriver(must(b.Build()), testutil.ManualCommit()))
	for range 3 {
		check(testutil.Input(d, clicks).Send("ada", "/home"))
	}
	check(d.Commit())
	for _, r := range must(testutil.Output(d, totals).Read()) {
		fmt.Println(r.Key, r.Value)
	}
	check(d.Close())
	// Output: ada 3
}
