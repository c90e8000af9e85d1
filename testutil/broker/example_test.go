package broker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/testutil/broker"
)

func ExampleStart() {
	b, err := broker.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	if err := b.CreateTopic("greetings", 3); err != nil {
		log.Fatal(err)
	}

	// Any Kafka client can use b.Addr() as its bootstrap.servers.
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.ConsumeTopics("greetings"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx := context.Background()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", client.PollFetches(ctx).Records()[0].Value)
	// Output: hello
}
