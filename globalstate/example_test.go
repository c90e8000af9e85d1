package globalstate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/testutil/broker"
)

// seededBroker starts an embedded broker whose topic "currencies" has two keys.
func seededBroker() *broker.Broker {
	b, err := broker.Start()
	check(err)
	check(b.CreateTopic("currencies", 2))
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.DefaultProduceTopic("currencies"))
	check(err)
	defer client.Close()
	check(client.ProduceSync(context.Background(),
		kgo.KeyStringRecord("JPY", "yen"), kgo.KeyStringRecord("EUR", "ecu"), kgo.KeyStringRecord("EUR", "euro")).FirstErr())
	return b
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	b := seededBroker()
	defer b.Close()
	ctx := context.Background()

	cfg, err := config.NewReader(config.Map{"bootstrap.servers": b.Addr(), "retries": 5})
	check(err)
	m, err := globalstate.New(cfg)
	check(err)
	defer m.Close()
	currencies, err := globalstate.NewTable(m, serde.NewTopic("currencies", serde.String(), serde.String()))
	check(err)

	check(m.Load(ctx))
	go func() { check(m.Run(ctx)) }() // follows updates until Close

	name, ok, err := currencies.Get(ctx, "EUR")
	check(err)
	fmt.Println(name, ok)
	for e, err := range currencies.All(ctx) {
		check(err)
		fmt.Println(e.Key, e.Value)
	}
	// Output:
	// euro true
	// EUR euro
	// JPY yen
}

func ExampleTimeoutError() {
	b := seededBroker()
	b.Close()
	ctx := context.Background()

	cfg, err := config.NewReader(config.Map{"bootstrap.servers": b.Addr(), "retries": 2, "retry.backoff.ms": 10, "default.api.timeout.ms": 50})
	check(err)
	m, err := globalstate.New(cfg, globalstate.Logger(slog.New(slog.DiscardHandler)))
	check(err)
	defer m.Close()
	_, err = globalstate.NewTable(m, serde.NewTopic("currencies", serde.String(), serde.String()))
	check(err)

	var timeout *globalstate.TimeoutError
	if err := m.Load(ctx); errors.As(err, &timeout) {
		fmt.Println(timeout.Operation, timeout.Topic, timeout.Attempts)
	}
	// Output: list partitions currencies 3
}
