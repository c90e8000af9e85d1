package config_test

import (
	"fmt"
	"log"
	"time"

	"github.com/freshet-go/freshet/config"
)

func ExampleNew() {
	cfg, err := config.New(
		config.File("testdata/confluent.properties"),
		config.Map{
			config.ApplicationID:    "orders",
			config.CommitIntervalMs: 5 * time.Second,
			"retries":               5,
			"producer.retries":      9,
		},
		config.Env("ORDERS"), // ORDERS_LINGER_MS=20 sets linger.ms
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.MainConsumer().Int(config.Retries), cfg.Producer().Int(config.Retries))
	fmt.Println(cfg.Explain()["admin"][config.SASLJAASConfig].Value)
	// Output:
	// 5 9
	// [hidden]
}

func ExampleNewProducer() {
	_, err := config.NewProducer(config.Map{
		config.BootstrapServers: "localhost:9092",
		config.TransactionalID:  "billing",
		config.Acks:             1,
		config.CompressionType:  "zip",
	})
	fmt.Println(err)
	// Output:
	// invalid settings:
	//   compression.type="zip" (map): must be none, gzip, snappy, lz4 or zstd
	//   acks=1 (map): must be all for idempotence, which is on because of transactional.id=billing (map)
}

func ExampleConfig_Warnings() {
	cfg, err := config.NewProducer(config.Map{config.BootstrapServers: "localhost:9092", "lingr.ms": 5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Warnings()[0])
	// Output: lingr.ms (map) is unknown and has no effect; did you mean linger.ms?
}
