// Package shopmodel makes input for examples/shop, and works out the results that are due for any input.
// It imports nothing of Freshet's, so that no fault can hide in shared code.
package shopmodel

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"
)

// The shop's topics and tables.
const (
	Customers      = "shop.customers"
	Orders         = "shop.orders"
	Payments       = "shop.payments"
	Unpaid         = "shop.unpaid"
	Revenue        = "shop.revenue"
	Top            = "shop.top"
	Suspects       = "shop.suspects"
	OrderLog       = "order_log"
	CustomerTotals = "customer_totals"
)

// The same, by kind.
var (
	Inputs  = []string{Customers, Orders, Payments}
	Outputs = []string{Unpaid, Revenue, Top, Suspects}
	Tables  = []string{OrderLog, CustomerTotals}
)

// Record is one of the input. Value is nil for a tombstone.
type Record struct {
	Topic      string
	Key, Value []byte
	at         int64
}

// Partition places the record as librdkafka would, and so not as a repartition topic does.
func (r Record) Partition(partitions int) int32 {
	return int32(crc32.ChecksumIEEE(r.Key) % uint32(partitions))
}

const second, minute, hour = int64(1000), int64(60_000), int64(3_600_000)

// The input spans 56 hours. Berlin's clocks go back 27 hours into them.
var start = time.Date(2025, time.October, 24, 22, 0, 0, 0, time.UTC).UnixMilli()

const span = 56 * hour

var (
	countries = []string{"DE", "FR", "PL", "NZ", "PE"}
	products  = []string{"tea", "mug", "pot", "urn", "Tin", "thé", "jam", "cup"}
)

type generator struct {
	*rand.Rand
	records                    []Record
	customers, cards, payments int
}

// Generate returns the input for that many orders, in order of event time. It is full of records on a
// rule's edge, and of those that most rules must ignore. Half of the changes have Connect's wrapper.
func Generate(rng *rand.Rand, orders int) []Record {
	g := &generator{Rand: rng, customers: 5 + orders/10, cards: 5 + orders/40}
	for id := range g.customers {
		if id%20 != 19 { // These do not exist until they first move.
			g.customer("r", id, start-hour)
		}
	}
	for id := 1; id <= orders; id++ {
		if id%50 == 0 {
			g.order("r", -id, g.IntN(g.customers), start-hour)
		}
		at, customer := start+g.Int64N(span), g.IntN(g.customers)
		if g.IntN(20) == 0 {
			at = at/hour*hour - g.Int64N(2)
		}
		g.order("c", id, customer, at)
		g.followOrder(id, customer, at)
		g.pay(id, at)
	}
	slices.SortStableFunc(g.records, func(a, b Record) int { return cmp.Compare(a.at, b.at) })
	return g.records
}

func (g *generator) followOrder(id, customer int, at int64) {
	switch later := at + g.Int64N(3)*g.Int64N(hour); g.IntN(24) {
	case 0, 1:
		g.customer("u", customer, at-1+g.Int64N(3))
	case 2:
		g.change(Customers, "d", customer, "", later)
		g.customer("c", customer, later+g.Int64N(hour))
	case 3, 4:
		g.order("u", id, customer, later)
	case 5:
		g.order("u", id, g.IntN(g.customers), later)
	case 6:
		g.order("u", id, g.customers+id, later) // That customer's total comes and goes.
		g.change(Orders, "d", id, "", later+g.Int64N(hour))
	case 7:
		g.change(Orders, "d", id, "", later)
	}
}

func (g *generator) pay(order int, placed int64) {
	card, at := g.IntN(g.cards), placed+g.Int64N(14*minute)
	switch g.IntN(16) {
	case 0:
	case 1:
		g.payment(order, card, false, at)
	case 2:
		g.payment(order, card, true, placed+15*minute+g.Int64N(2))
	case 3:
		g.payment(order, card, true, placed-[]int64{0, 1, 15 * minute, 15*minute + 1}[g.IntN(4)])
	case 4:
		g.payment(order, card, true, at)
		g.payment(order, card, true, at+g.Int64N(2)*hour)
	case 5, 6:
		step := g.Int64N(3) * 20 * second
		for i := range 2 + g.Int64N(3) {
			g.payment(order, card, false, placed+i*step)
		}
		g.payment(order, card, true, placed+[]int64{3 * step, 10 * minute, 10*minute + 1}[g.IntN(3)])
	default:
		g.payment(order, card, true, at)
	}
}

func (g *generator) payment(order, card int, ok bool, at int64) {
	g.payments++
	value := fmt.Appendf(nil, `{"order":%d,"card":"c%d","ok":%t,"ts_ms":%d}`, order, card, ok, at)
	g.records = append(g.records, Record{Payments, fmt.Append(nil, "p", g.payments), value, at})
}

func (g *generator) customer(op string, id int, at int64) {
	g.change(Customers, op, id, fmt.Sprintf(`"country":%q`, countries[g.IntN(len(countries))]), at)
}

func (g *generator) order(op string, id, customer int, at int64) {
	g.change(Orders, op, id, fmt.Sprintf(`"customer":%d,"product":%q,"cents":%d`, customer, products[g.IntN(len(products))], 1+g.IntN(99_999)), at)
}

// change has no old row but for its key, as from PostgreSQL by default. The outer ts_ms is the connector's.
func (g *generator) change(topic, op string, id int, columns string, at int64) {
	key, before, after := fmt.Sprintf(`{"id":%d}`, id), "null", fmt.Sprintf(`{"id":%d,%s}`, id, columns)
	if op == "d" {
		before, after = key, "null"
	}
	value := fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":%d,"snapshot":"%t"},"op":%q,"ts_ms":%d}`,
		before, after, at, op == "r", op, start+2*span)
	if id%2 == 0 {
		const wrapper = `{"schema":{"type":"struct","optional":false},"payload":%s}`
		key, value = fmt.Sprintf(wrapper, key), fmt.Sprintf(wrapper, value)
	}
	if g.records = append(g.records, Record{topic, []byte(key), []byte(value), at}); op == "d" {
		g.records = append(g.records, Record{topic, []byte(key), nil, at})
	}
}

// closingTime is long after all of Generate's records.
var closingTime = start + 2*span

// Closing returns input that makes all of Generate's results due in a shop that keeps running. It has
// enough different keys to reach every task. Its own windows stay open.
func Closing() []Record {
	const first = 1 << 40
	g := &generator{Rand: rand.New(rand.NewPCG(0, 0)), payments: first}
	for i := range 64 {
		g.customer("c", first+i, closingTime)
		g.order("c", first+i, first+i, closingTime)
		g.payment(first+i, i, false, closingTime)
	}
	return g.records
}
