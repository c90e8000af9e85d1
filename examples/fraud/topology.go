package main

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// A card is suspect if, within one window, it is used this often or in more than one country.
const tooManyPayments = 5

// Payment is one use of a card.
type Payment struct {
	Card    string    `json:"card"`
	Country string    `json:"country"`
	Cents   int64     `json:"cents"`
	At      time.Time `json:"at"`
}

// Spending sums up a card's payments in one window.
type Spending struct {
	Payments  int      `json:"payments"`
	Cents     int64    `json:"cents"`
	Countries []string `json:"countries"`
}

// Alert reports a window in which a card was suspect.
type Alert struct {
	Reason string    `json:"reason"`
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`
	Spending
}

var (
	payments     = serde.NewTopic("payments", serde.String(), serde.JSON[Payment]())
	latePayments = serde.NewTopic("late-payments", serde.String(), serde.JSON[Payment]())
	alerts       = serde.NewTopic("fraud-alerts", serde.String(), serde.JSON[Alert]())
)

func topology() (*streams.Topology, error) {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[Spending]()))
	all := streams.From(b, payments, streams.EventTime(func(_ string, p Payment) (time.Time, error) { return p.At, nil }))
	byCard := streams.GroupBy(all, func(_ string, p Payment) string { return p.Card })

	// Terminals may report up to a minute late. Anything later is set aside for a person to review.
	windowed := streams.WindowBy(byCard, streams.Tumbling(5*time.Minute, time.Minute))
	spending := streams.Aggregate(windowed, "spending", addPayment)
	streams.Late(windowed).To(latePayments)

	streams.FlatMap(streams.Final(spending), judge).To(alerts)
	return b.Build()
}

func addPayment(_ streams.Windowed[string], p Payment, s Spending) (Spending, error) {
	s.Payments++
	s.Cents += p.Cents
	if !slices.Contains(s.Countries, p.Country) {
		s.Countries = append(s.Countries, p.Country)
	}
	return s, nil
}

func judge(card streams.Windowed[string], s Spending, emit func(string, Alert)) error {
	switch {
	case len(s.Countries) > 1:
		emit(card.Key, Alert{"several countries", card.Start, card.End, s})
	case s.Payments >= tooManyPayments:
		emit(card.Key, Alert{"many payments", card.Start, card.End, s})
	}
	return nil
}
