package shopmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for machines that lack Berlin
)

// Results has the lines of each output. A record's is its key, a space and its value, and a row's is
// its columns with spaces between.
type Results map[string][]string

func (r Results) add(output, format string, args ...any) {
	r[output] = append(r[output], fmt.Sprintf(format, args...))
}

type row struct {
	ID, Customer, Cents int64
	Country, Product    string
}

type change struct {
	Op            string
	Before, After row
	Source        struct {
		At int64 `json:"ts_ms"`
	}
	Payload *change
}

type payment struct {
	id    string
	Order int64
	Card  string
	OK    bool
	At    int64 `json:"ts_ms"`
}

// Due returns all six outputs for an input in which each key's records are in order. The orders of
// [Closing] count only in the tables.
func Due(input []Record) (Results, error) {
	changes := map[string][]change{}
	var payments []payment
	for _, r := range input {
		var err error
		if r.Topic == Payments {
			payments = append(payments, payment{id: string(r.Key)})
			err = json.Unmarshal(r.Value, &payments[len(payments)-1])
		} else if r.Value != nil {
			c := new(change)
			err = json.Unmarshal(r.Value, c)
			changes[r.Topic] = append(changes[r.Topic], *cmp.Or(c.Payload, c))
		}
		if err != nil {
			return nil, fmt.Errorf("%s, key %s: %w", r.Topic, r.Key, err)
		}
	}
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		return nil, err
	}
	due, placed := Results{}, slices.DeleteFunc(slices.Clone(changes[Orders]), func(c change) bool { return c.Op != "c" })
	for _, o := range placed {
		due.add(OrderLog, "%d %d", o.After.ID, o.After.Cents)
	}
	placed = slices.DeleteFunc(placed, func(c change) bool { return c.Source.At == closingTime })
	due.unpaid(placed, payments)
	due.revenue(placed, changes[Customers], berlin)
	due.top(placed)
	due.suspects(payments)
	due.totals(changes[Orders])
	return due, nil
}

func groupBy[K comparable, V any](all []V, key func(V) K) map[K][]V {
	groups := map[K][]V{}
	for _, v := range all {
		groups[key(v)] = append(groups[key(v)], v)
	}
	return groups
}

func (c change) id() int64 { return cmp.Or(c.After.ID, c.Before.ID) }

func (r Results) unpaid(placed []change, payments []payment) {
	byOrder := groupBy(payments, func(p payment) int64 { return p.Order })
	for _, o := range placed {
		if !slices.ContainsFunc(byOrder[o.id()], func(p payment) bool { return p.OK && max(p.At-o.Source.At, o.Source.At-p.At) <= 15*minute }) {
			r.add(Unpaid, "%d %d", o.id(), o.After.Cents)
		}
	}
}

func (r Results) revenue(placed, customers []change, zone *time.Location) {
	history, cents := groupBy(customers, change.id), map[string]int64{}
	for _, o := range placed {
		country := ""
		for _, c := range history[o.After.Customer] {
			if c.Source.At <= o.Source.At {
				country = c.After.Country
			}
		}
		if country != "" {
			cents[country+"/"+time.UnixMilli(o.Source.At).In(zone).Format(time.DateOnly)] += o.After.Cents
		}
	}
	for key, sum := range cents {
		r.add(Revenue, "%s %d", key, sum)
	}
}

func (r Results) top(placed []change) {
	for from, orders := range groupBy(placed, func(o change) int64 { return o.Source.At / hour * hour }) {
		sold := groupBy(orders, func(o change) string { return o.After.Product })
		names := slices.SortedFunc(maps.Keys(sold), func(a, b string) int { return cmp.Or(len(sold[b])-len(sold[a]), cmp.Compare(a, b)) })
		r.add(Top, "%s %s", time.UnixMilli(from).UTC().Format(time.RFC3339), strings.Join(names[:min(3, len(names))], ","))
	}
}

func (r Results) suspects(payments []payment) {
	for card, all := range groupBy(payments, func(p payment) string { return p.Card }) {
		slices.SortFunc(all, func(a, b payment) int {
			return cmp.Or(cmp.Compare(a.At, b.At), len(a.id)-len(b.id), cmp.Compare(a.id, b.id))
		})
		for i := 3; i < len(all); i++ {
			if all[i].OK && !all[i-1].OK && !all[i-2].OK && !all[i-3].OK && all[i].At-all[i-3].At <= 10*minute {
				r.add(Suspects, "%s %s", all[i].id, card)
			}
		}
	}
}

func (r Results) totals(changes []change) {
	var current []row
	for _, history := range groupBy(changes, change.id) {
		if last := history[len(history)-1]; last.Op != "d" {
			current = append(current, last.After)
		}
	}
	for customer, orders := range groupBy(current, func(o row) int64 { return o.Customer }) {
		var cents int64
		for _, o := range orders {
			cents += o.Cents
		}
		r.add(CustomerTotals, "%d %d %d", customer, len(orders), cents)
	}
}
