package main

import (
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Order is keyed by its id. Customer is empty for a guest.
type Order struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

// Payment is keyed by its own id.
type Payment struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

// Customer is keyed by its id.
type Customer struct {
	Address string `json:"address"`
}

// Settled is an order with what was paid for it.
type Settled struct {
	Order Order `json:"order"`
	Paid  int64 `json:"paid"`
}

// Shipment is where a paid order must go.
type Shipment struct {
	Address string `json:"address"`
	Cents   int64  `json:"cents"`
}

var (
	orders    = serde.NewTopic("orders", serde.String(), serde.JSON[Order]())
	payments  = serde.NewTopic("order-payments", serde.String(), serde.JSON[Payment]())
	customers = serde.NewTopic("customers", serde.String(), serde.JSON[Customer]())
	unpaid    = serde.NewTopic("unpaid-orders", serde.String(), serde.JSON[Settled]())
	shipments = serde.NewTopic("shipments", serde.String(), serde.JSON[Shipment]())
)

// topology pairs each order with a payment within the hour. Those paid in full become shipments,
// which follow their customers' changes of address.
func topology() (*streams.Topology, error) {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[Settled]()), streams.DefaultSerde(serde.JSON[Shipment]()))
	byOrder := streams.SelectKey(streams.From(b, payments), func(_ string, p Payment) string { return p.Order })
	within := streams.JoinWindow{Before: time.Minute, After: time.Hour, Grace: 5 * time.Minute}
	settled := streams.LeftJoinStreams(streams.From(b, orders), byOrder, "settled", within,
		func(_ string, o Order, p serde.Optional[Payment]) (Settled, error) {
			return Settled{o, p.Value.Cents}, nil
		})

	paid, short := settled.Branch(func(_ string, s Settled) bool { return s.Paid >= s.Order.Cents })
	short.To(unpaid)
	streams.JoinForeignKey(paid.ToTable("paid"), streams.FromTable(b, customers), "shipments",
		func(_ string, s Settled) (string, bool) { return s.Order.Customer, s.Order.Customer != "" },
		func(_ string, s Settled, c Customer) (Shipment, error) { return Shipment{c.Address, s.Paid}, nil },
	).To(shipments)
	return b.Build()
}
