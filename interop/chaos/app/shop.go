package app

import (
	"time"

	"github.com/freshet-go/freshet/examples/shop/pipeline"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams/debezium"
)

// shop is the example's own topology. Its orders and payments are slow to decode, so that they last through the faults.
func shop(p *plan) {
	pipeline.Orders.Value = slow[debezium.Change[pipeline.Order]]{pipeline.Orders.Value}
	pipeline.Payments.Value = slow[pipeline.Payment]{pipeline.Payments.Value}
	p.Builder = pipeline.New(pipeline.InPostgres(p.database))
}

type slow[T any] struct{ serde.Serde[T] }

func (s slow[T]) Decode(c *serde.Context, data []byte) (T, error) {
	if c.Topic == pipeline.Orders.Name || c.Topic == pipeline.Payments.Name { // Stores inherit the serde.
		time.Sleep(5 * time.Millisecond)
	}
	return s.Serde.Decode(c, data)
}
