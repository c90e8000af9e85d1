// Package pipeline is the shop's topology.
package pipeline

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for machines that lack Berlin

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/debezium"
)

// grace is how far one writer of live input may fall behind another. A backlog needs none.
const grace = 5 * time.Second

// New returns a builder that has the whole topology. tables may be nil.
func New(tables *Tables) *streams.Builder {
	b := streams.NewBuilder(streams.DefaultJSON())
	customers := debezium.Table(debezium.From(b, Customers), "customers", streams.Versioned(365*24*time.Hour))
	changes := debezium.From(b, Orders)
	placed := debezium.Inserts(changes)
	payments := streams.From(b, Payments, streams.EventTime(paymentTime))

	now := streams.WallTimestamps() // Brokers would soon delete the results of old input.
	unpaid(placed, payments).To(Unpaid, now)
	revenue(placed, customers).To(Revenue, now)
	top(placed).To(Top, now)
	suspects(payments).To(Suspects, now)
	if tables != nil {
		cents := streams.MapValues(placed, func(_ int64, o Order) (int64, error) { return o.Cents, nil })
		streams.ToSink(cents, "order-log", tables.OrderLog)
		streams.ToSink(totals(debezium.Table(changes, "orders")).ToStream(), "customer-totals", tables.CustomerTotals)
	}
	return b
}

// unpaid also counts a payment that is dated before its order, since two systems' clocks differ.
func unpaid(placed streams.Stream[int64, Order], payments streams.Stream[string, Payment]) streams.Stream[string, string] {
	paid := streams.SelectKey(payments.Filter(func(_ string, p Payment) bool { return p.OK }), func(_ string, p Payment) int64 { return p.Order })
	within := streams.JoinWindow{Before: 15 * time.Minute, After: 15 * time.Minute, Grace: grace}
	owed := streams.LeftJoinStreams(placed, paid, "paid", within, func(_ int64, o Order, p serde.Optional[Payment]) (serde.Optional[int64], error) {
		return serde.Optional[int64]{Value: o.Cents, Valid: !p.Valid}, nil
	})
	return streams.FlatMap(owed, func(id int64, cents serde.Optional[int64], emit func(string, string)) error {
		if cents.Valid {
			emit(fmt.Sprint(id), fmt.Sprint(cents.Value))
		}
		return nil
	})
}

// revenue leaves out an order whose customer did not exist then, and counts it as "unmatched".
func revenue(placed streams.Stream[int64, Order], customers streams.Table[int64, Customer]) streams.Stream[string, string] {
	type sale struct {
		Country string
		Cents   int64
	}
	berlin, _ := time.LoadLocation("Europe/Berlin") // Build would report a nil.
	byCustomer := streams.SelectKey(placed, func(_ int64, o Order) int64 { return o.Customer })
	sales := streams.Join(byCustomer, customers, "sales", func(_ int64, o Order, c Customer) (sale, error) { return sale{c.Country, o.Cents}, nil })
	days := streams.WindowBy(streams.GroupBy(sales, func(_ int64, s sale) string { return s.Country }), streams.Daily(berlin, grace))
	sums := streams.Aggregate(days, "revenue", func(_ streams.Windowed[string], s sale, sum int64) (int64, error) { return sum + s.Cents, nil })
	return streams.Map(streams.Final(sums), func(day streams.Windowed[string], cents int64) (string, string, error) {
		return day.Key + "/" + day.Start.In(berlin).Format(time.DateOnly), fmt.Sprint(cents), nil
	})
}

func top(placed streams.Stream[int64, Order]) streams.Stream[string, string] {
	hours := streams.Tumbling(time.Hour, grace)
	sold := streams.WindowBy(streams.GroupBy(placed, func(_ int64, o Order) string { return o.Product }), hours).Count("sold")
	scores := streams.Map(sold.ToStream(), func(product streams.Windowed[string], n int64) (string, streams.Ranked, error) {
		return "all", streams.Ranked{Item: product.Key, Score: float64(n)}, nil
	})
	best := streams.TopN(streams.WindowBy(scores.GroupByKey(), hours), "top", 3, streams.OncePerItem())
	return streams.Map(streams.Final(best), func(hour streams.Windowed[string], best []streams.Ranked) (string, string, error) {
		var names []string
		for _, product := range best {
			names = append(names, product.Item)
		}
		return hour.Start.Format(time.RFC3339), strings.Join(names, ","), nil
	})
}

// suspects takes a card's payments of one millisecond in the order of the numbers in their ids.
func suspects(payments streams.Stream[string, Payment]) streams.Stream[string, string] {
	type attempt struct {
		ID string
		OK bool
	}
	byCard := streams.Map(payments, func(id string, p Payment) (string, attempt, error) { return p.Card, attempt{id, p.OK}, nil })
	guessing := streams.NewPattern("failures", func(_ string, a attempt) bool { return !a.OK }).Times(3).Consecutive().
		Next("success", func(_ string, a attempt) bool { return a.OK }).
		Within(10 * time.Minute)
	matches, _ := streams.Detect(byCard, "suspects", guessing, streams.Grace(grace), streams.TieBreak(func(_ string, a attempt) int {
		number, _ := strconv.Atoi(strings.TrimFunc(a.ID, func(r rune) bool { return r < '0' || r > '9' }))
		return number
	}))
	return streams.Map(matches, func(card string, m streams.Match[attempt]) (string, string, error) {
		return m.Last().Value.ID, card, nil
	})
}

// totals has no row for a customer with no orders left.
func totals(orders streams.Table[int64, Order]) streams.Table[int64, Totals] {
	byCustomer := streams.GroupTableBy(orders, func(_ int64, o Order) (int64, Totals, error) { return o.Customer, Totals{1, o.Cents}, nil })
	return byCustomer.Reduce("totals",
		func(_ int64, t, o Totals) (Totals, error) { return Totals{t.Orders + o.Orders, t.Cents + o.Cents}, nil },
		func(_ int64, t, o Totals) (Totals, error) { return Totals{t.Orders - o.Orders, t.Cents - o.Cents}, nil },
	).Filter(func(_ int64, t Totals) bool { return t.Orders > 0 })
}
