package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/testutil/broker"
)

type Order struct {
	Item  string
	Cents int64
}

var orders = serde.NewTopic("orders", serde.String(), serde.JSON[Order]())

// withBroker runs an example against the embedded broker.
func withBroker(example func(ctx context.Context, addr string) error) {
	b, err := broker.Start(broker.AutoCreateTopics())
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	if err := example(context.Background(), b.Addr()); err != nil {
		fmt.Println(err)
	}
}

func Example() {
	withBroker(func(ctx context.Context, addr string) (err error) {
		cfg, err := config.NewProducer(config.Map{"bootstrap.servers": addr, "linger.ms": 5})
		if err != nil {
			return err
		}
		p, err := producer.New(cfg)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.Close(ctx)) }() // flushes

		w := producer.To(p, orders)
		if err := w.Send(ctx, "ada", Order{"tea", 350}, nil); err != nil {
			return err
		}
		receipt, err := w.SendSync(ctx, "bo", Order{"jam", 420})
		fmt.Println(receipt.Topic, receipt.Partition, receipt.Offset)
		return err
	})
	// Output: orders 0 1
}

func ExampleProducer_Send() {
	withBroker(func(ctx context.Context, addr string) error {
		cfg, err := config.NewProducer(config.Map{"bootstrap.servers": addr})
		if err != nil {
			return err
		}
		p, err := producer.New(cfg)
		if err != nil {
			return err
		}
		record := producer.Record{Topic: "logs", Value: []byte("started"), Headers: []serde.Header{{Key: "level", Value: []byte("info")}}}
		err = p.Send(ctx, record, func(receipt producer.Receipt, err error) { fmt.Println(receipt.Offset, err) })
		return errors.Join(err, p.Close(ctx))
	})
	// Output: 0 <nil>
}

func ExampleProducer_Commit() {
	withBroker(func(ctx context.Context, addr string) (err error) {
		cfg, err := config.NewProducer(config.Map{"bootstrap.servers": addr, "transactional.id": "checkout-1"})
		if err != nil {
			return err
		}
		p, err := producer.New(cfg)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.Close(ctx)) }()

		if err := p.Begin(ctx); err != nil {
			return err
		}
		err = producer.To(p, orders).Send(ctx, "ada", Order{"tea", 350}, nil)
		if err == nil {
			err = p.SendOffsets(ctx, producer.Group{ID: "checkout"}, producer.Offset{Topic: "orders", Partition: 0, Next: 1})
		}
		if err == nil {
			err = p.Commit(ctx)
		}
		if err != nil {
			return errors.Join(err, p.Abort(ctx))
		}
		fmt.Println("committed")
		return nil
	})
	// Output: committed
}
