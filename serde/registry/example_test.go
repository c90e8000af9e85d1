package registry_test

import (
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

// exampleConfig stands for config.New(config.File("client.properties")).
func exampleConfig() (cfg *config.Config, stop func()) {
	server := srfake.New()
	return must(config.New(config.Map{
		"application.id": "shop", "bootstrap.servers": "localhost:9092", "schema.registry.url": server.URL(),
	})), server.Close
}

func ExampleAvro() {
	cfg, stop := exampleConfig()
	defer stop()

	type Order struct {
		Customer string `avro:"customer"`
		Cents    int64  `avro:"cents"`
	}
	client, err := registry.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	value, err := registry.Avro[Order](client, `{"type": "record", "name": "Order", "fields": [
		{"name": "customer", "type": "string"},
		{"name": "cents", "type": "long", "default": 0}]}`)
	if err != nil {
		log.Fatal(err)
	}
	orders := serde.NewTopic("orders", serde.String(), value)

	data, err := orders.Value.Append(&serde.Context{Topic: orders.Name}, nil, Order{"ada", 5})
	fmt.Printf("% x %v\n", data, err)
	// Output: 00 00 00 00 01 06 61 64 61 0a <nil>
}

func ExampleProtobuf() {
	cfg, stop := exampleConfig()
	defer stop()
	client := must(registry.New(cfg))

	prices := must(registry.Protobuf[*shoppb.Money](client, registry.Subject(registry.RecordName)))

	where := &serde.Context{Topic: "prices"}
	data := must(prices.Append(where, nil, &shoppb.Money{Currency: "EUR", Cents: 250}))
	fmt.Println(must(prices.Decode(where, data)).GetCents())
	// Output: 250
}

func ExampleJSONSchema() {
	cfg, stop := exampleConfig()
	defer stop()
	client := must(registry.New(cfg))

	ages := must(registry.JSONSchema[int](client, `{"type": "integer", "minimum": 0}`, registry.Validate()))

	_, err := ages.Append(&serde.Context{Topic: "ages"}, nil, -1)
	fmt.Println(err)
	// Output: the value does not fit schema 1: at '': minimum: got -1, want 0
}
