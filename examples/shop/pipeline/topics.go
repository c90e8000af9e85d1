package pipeline

import (
	"errors"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams/debezium"
)

// Customer is a row of the shop's database, by its id.
type Customer struct {
	Country string `json:"country"`
}

// Order is a row of the shop's database, by its id.
type Order struct {
	Customer int64  `json:"customer"`
	Product  string `json:"product"`
	Cents    int64  `json:"cents"`
}

// Payment is an attempt to pay for an order, by its own id.
type Payment struct {
	Order  int64  `json:"order"`
	Card   string `json:"card"`
	OK     bool   `json:"ok"`
	Millis int64  `json:"ts_ms"`
}

func paymentTime(_ string, p Payment) (time.Time, error) {
	if p.Millis <= 0 {
		return time.Time{}, errors.New(`the payment has no time in "ts_ms"`)
	}
	return time.UnixMilli(p.Millis), nil
}

// The inputs.
var (
	Customers = debezium.JSON[int64, Customer]("shop.customers")
	Orders    = debezium.JSON[int64, Order]("shop.orders")
	Payments  = serde.NewTopic("shop.payments", serde.String(), serde.JSON[Payment]())
)

// The outputs.
var (
	Unpaid   = text("shop.unpaid")   // an order's id, and its cents
	Revenue  = text("shop.revenue")  // DE/2025-10-26, and cents
	Top      = text("shop.top")      // 2025-10-26T02:00:00Z, and tea,mug,pot
	Suspects = text("shop.suspects") // a payment's id, and its card
)

func text(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}
