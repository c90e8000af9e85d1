package main

import (
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Order is keyed by its id.
type Order struct {
	Product  string `json:"product"`
	Quantity int64  `json:"quantity"`
}

// Product is keyed by its id.
type Product struct {
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

// Priced is an order with its product's name and its total. Known is false if there is no such product.
type Priced struct {
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
	Known bool   `json:"known"`
}

var (
	orders   = serde.NewTopic("product-orders", serde.String(), serde.JSON[Order]())
	products = serde.NewTopic("products", serde.String(), serde.JSON[Product]())
	priced   = serde.NewTopic("priced-orders", serde.String(), serde.JSON[Priced]())
)

// topology prices each order. Every instance has all the products, so orders are not repartitioned.
func topology() (*streams.Topology, error) {
	b := streams.NewBuilder()
	streams.LeftJoinGlobal(streams.From(b, orders), streams.FromGlobal(b, products),
		func(_ string, o Order) (string, bool) { return o.Product, true },
		func(_ string, o Order, p serde.Optional[Product]) (Priced, error) {
			return Priced{p.Value.Name, p.Value.Cents * o.Quantity, p.Valid}, nil
		},
	).To(priced)
	return b.Build()
}
