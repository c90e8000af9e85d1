package check

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// foreignJoin is judged by its final table, as the results in between depend on timing.
var foreignJoin = Workload{
	Name: "foreign-join", Inputs: []string{"orders", "customers"}, Outputs: []string{"bills"}, Grows: true,
	Stores: []Store{{Name: "orders"}, {Name: "customers"}, {Name: "billed"}}, NewFeed: feedOrders, Judge: judgeBills,
}

// feedOrders changes each row a few times and then leaves it, so that no later change can mend what a
// fault did. An order's value is its customer, if it has one, and a version.
func feedOrders(rng *rand.Rand) Feed {
	tick := 0
	return func(now time.Time) []*kgo.Record {
		tick++
		row := func(topic, key, value string) *kgo.Record {
			r := record(topic, key, strconv.Quote(value), now)
			if rng.IntN(8) == 0 {
				r.Value = nil
			}
			return r
		}
		customer := func() string { return fmt.Sprint("c", tick/3+rng.IntN(20)) }
		records := []*kgo.Record{row("customers", customer(), fmt.Sprint("v", tick))}
		for i := range 3 {
			owner := customer()
			if rng.IntN(10) == 0 {
				owner = ""
			}
			records = append(records, row("orders", fmt.Sprint("o", tick+rng.IntN(30)), fmt.Sprintf("%s v%d.%d", owner, tick, i)))
		}
		return records
	}
}

func judgeBills(e Evidence, v *Verdict) {
	orders, customers := Latest(e.Topics["orders"], nil), Latest(e.Topics["customers"], nil)
	want := map[string]string{}
	for key, value := range orders {
		order := decode[string](v, value)
		owner, _, _ := strings.Cut(order, " ")
		if customer, ok := customers[owner]; ok {
			want[key] = strconv.Quote(order + "/" + decode[string](v, customer))
		}
	}
	v.table("bills", want, Latest(e.Topics["bills"], nil))
	for name, rows := range map[string]map[string]string{"orders": asText(orders), "customers": asText(customers), "billed": want} {
		for _, c := range e.Stores[name] {
			v.table(name+" "+c.Source, rows, c.Rows)
		}
	}
}

func asText(rows map[string]json.RawMessage) map[string]string {
	text := map[string]string{}
	for key, value := range rows {
		text[key] = string(value)
	}
	return text
}
