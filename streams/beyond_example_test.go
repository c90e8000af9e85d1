package streams_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleMapValuesAsync() {
	visits := serde.NewTopic("visits", serde.String(), serde.String())
	located := serde.NewTopic("located", serde.String(), serde.String())
	locate := func(_ context.Context, _, address string) (string, error) {
		if address == "" {
			return "", streams.Permanent(errors.New("there is no address"))
		}
		return "NZ", nil // Call a service here, with the context.
	}

	b := streams.NewBuilder()
	streams.MapValuesAsync(streams.From(b, visits), locate,
		streams.Concurrency(100), streams.CallTimeout(time.Second), streams.CallRetries(2, 100*time.Millisecond),
	).To(located)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, visits).Send("ada", "192.0.2.1"))
	fmt.Println(must(testutil.Latest(d, located)))
	// Output: map[ada:NZ]
}

func ExampleDeduplicateBy() {
	type Payment struct{ ID, Cents int }
	payments := serde.NewTopic("payments", serde.String(), serde.JSON[Payment]())

	b := streams.NewBuilder()
	once := streams.DeduplicateBy(streams.From(b, payments), "seen-payments", time.Hour,
		func(_ string, p Payment) int { return p.ID })
	once.Peek(func(card string, p Payment) { fmt.Println(card, p.Cents) })

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, p := range []Payment{{1, 250}, {2, 900}, {1, 250}} {
		check(testutil.Input(d, payments).Send("c1", p))
	}
	fmt.Println(d.Dropped())
	// Output:
	// c1 250
	// c1 900
	// map[duplicate:1]
}

func ExampleTimeToLive() {
	logins := serde.NewTopic("logins", serde.String(), serde.String())
	online := serde.NewTopic("online", serde.String(), serde.String())

	b := streams.NewBuilder()
	streams.FromTable(b, logins, streams.TimeToLive(30*time.Minute)).To(online)

	d := must(testutil.NewDriver(must(b.Build()), testutil.Partitions(1)))
	defer d.Close()
	check(testutil.Input(d, logins).Send("ada", "laptop"))
	check(testutil.Input(d, logins).SendAt("bob", "phone", d.Now().Add(time.Hour)))
	fmt.Println(must(testutil.Latest(d, online)))
	// Output: map[bob:phone]
}

func ExampleTopology_CheckUpgrade() {
	release := func(size time.Duration) *streams.Topology {
		b := streams.NewBuilder()
		clicks := streams.From(b, serde.NewTopic("clicks", serde.String(), serde.String()))
		streams.WindowBy(clicks.GroupByKey(), streams.Tumbling(size, 0)).Count("visits")
		return must(b.Build())
	}
	saved := release(time.Hour).Describe()
	for _, hazard := range must(release(time.Minute).CheckUpgrade(saved)) {
		fmt.Println(hazard)
	}
	// Output: misreads: the store visits was window(size=1h0m0s), and is now window(size=1m0s): give the store a new name, or rebuild it with `freshet reset`
}
