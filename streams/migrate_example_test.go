package streams_test

import (
	"fmt"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleMigrate() {
	type OldBalance struct{ Total int64 }
	type Balance struct{ Cents int64 }
	payments := serde.NewTopic("payments", serde.String(), serde.Int64())

	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[OldBalance]()))
	streams.Aggregate(streams.From(b, payments).GroupByKey(), "balances", func(_ string, euros int64, sum OldBalance) (OldBalance, error) {
		return OldBalance{sum.Total + euros}, nil
	})
	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, payments).Send("ada", 100))

	// The next release keeps cents.
	b = streams.NewBuilder(streams.DefaultSerde(serde.JSON[Balance]()))
	toCents := streams.Migrate("cents", serde.JSON[OldBalance](), func(old OldBalance) (Balance, error) {
		return Balance{Cents: 100 * old.Total}, nil
	})
	balances := streams.Aggregate(streams.From(b, payments).GroupByKey(), "balances", func(_ string, euros int64, sum Balance) (Balance, error) {
		return Balance{sum.Cents + 100*euros}, nil
	}, toCents).Store()

	check(d.Upgrade(must(b.Build())))
	check(testutil.Input(d, payments).Send("ada", 5))
	fmt.Printf("%+v\n", must(testutil.Entries(d, balances))[0].Value)
	// Output: {Cents:10500}
}
