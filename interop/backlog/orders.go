package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// orders joins a stream to a re-keyed one, and the result to a table by a foreign key.
var orders = example{"orders", []string{"orders", "order-payments", "customers"}, []string{"shipments", "unpaid-orders"}}

const customers = 1000

// shop makes the input of orders, and notes the results that are due.
type shop struct {
	placed int
	due    results
}

func record(topic, key, value string, at time.Time) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: at}
}

// openShop returns a shop and its customers.
func openShop(at time.Time) (s *shop, records []*kgo.Record) {
	for c := range customers {
		records = append(records, record("customers", fmt.Sprint("c", c), fmt.Sprintf(`{"address":"%d Quay St"}`, c), at))
	}
	return &shop{due: results{}}, records
}

// order returns an order, and if it is paid, a payment a minute later that has a key of its own.
// An unpaid order's result needs later input to close its window.
func (s *shop) order(at time.Time, paid bool) []*kgo.Record {
	s.placed++
	id, customer, cents := fmt.Sprint("o", s.placed), s.placed%customers, 100+s.placed
	order := fmt.Sprintf(`{"customer":"c%d","cents":%d}`, customer, cents)
	records := []*kgo.Record{record("orders", id, order, at)}
	if !paid {
		s.due.add("unpaid-orders", id, fmt.Sprintf(`{"order":%s,"paid":0}`, order))
		return records
	}
	s.due.add("shipments", id, fmt.Sprintf(`{"address":"%d Quay St","cents":%d}`, customer, cents))
	payment := fmt.Sprintf(`{"order":%q,"cents":%d}`, id, cents)
	return append(records, record("order-payments", fmt.Sprint("p", s.placed), payment, at.Add(time.Minute)))
}
