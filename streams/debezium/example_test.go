package debezium_test

import (
	"fmt"
	"log"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/debezium"
	"github.com/freshet-go/freshet/streams/debezium/avro"
	"github.com/freshet-go/freshet/testutil"
)

type customer struct {
	Country string `json:"country" avro:"country"`
}

func Example() {
	b := streams.NewBuilder()
	changes := debezium.From(b, debezium.JSON[int64, customer]("shop.customers"))
	customers := debezium.Table(changes, "customers", streams.Versioned(24*time.Hour))

	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	d, err := testutil.NewDriver(topology)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	raw := testutil.Input(d, serde.NewTopic("shop.customers", serde.String(), serde.String()))
	for _, r := range [][2]string{
		{`{"id":7}`, `{"op":"r","after":{"id":7,"country":"DE"},"source":{"ts_ms":1761372000000}}`},
		{`{"id":8}`, `{"op":"c","after":{"id":8,"country":"PL"},"source":{"ts_ms":1761372001000}}`},
		{`{"id":7}`, `{"op":"u","after":{"id":7,"country":"FR"},"source":{"ts_ms":1761372002000}}`},
		{`{"id":8}`, `{"op":"d","before":{"id":8},"source":{"ts_ms":1761372003000}}`},
	} {
		if err := raw.Send(r[0], r[1]); err != nil {
			log.Fatal(err)
		}
	}
	rows, err := testutil.Entries(d, customers.Store())
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range rows {
		fmt.Println(row.Key, row.Value.Country, row.Time.UTC())
	}
	// Output: 7 FR 2025-10-25 06:00:02 +0000 UTC
}

type customerKey struct {
	ID int64 `avro:"id"`
}

func Example_avro() {
	cfg, err := config.New(config.Map{"application.id": "shop", "bootstrap.servers": "localhost:9092", "schema.registry.url": "http://localhost:8081"})
	if err != nil {
		log.Fatal(err)
	}
	client, err := registry.New(cfg) // It connects only once a record is read.
	if err != nil {
		log.Fatal(err)
	}
	topic, err := avro.Topic[customerKey, customer](client, "shop.customers")
	if err != nil {
		log.Fatal(err)
	}
	b := streams.NewBuilder()
	debezium.Table(debezium.From(b, topic), "customers")
	_, err = b.Build()
	fmt.Println(err)
	// Output: <nil>
}
