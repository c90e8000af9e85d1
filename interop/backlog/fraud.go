package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fraud re-keys a stream into windows, and gives only their final results.
var fraud = example{"fraud", []string{"payments"}, []string{"fraud-alerts", "late-payments"}}

const (
	fraudWindow = 5 * time.Minute
	// cards is enough for each partition to have some.
	cards = 12
)

// terminal makes the input of fraud. Each card is used in two countries, so every window raises an
// alert, whose count and sum account for every payment.
type terminal struct {
	sent  int
	spent map[cardWindow]spending
}

type cardWindow struct {
	card string
	from time.Time
}

type spending struct{ payments, cents int }

// pay uses each card twice. Both payments have one key, which fixes the order of an alert's countries.
func (t *terminal) pay(at time.Time) (records []*kgo.Record) {
	for c := range cards {
		w := cardWindow{fmt.Sprint("card", c), at.Truncate(fraudWindow)}
		t.sent++
		for _, country := range []string{"NZ", "AU"} {
			t.spent[w] = spending{t.spent[w].payments + 1, t.spent[w].cents + t.sent}
			payment := fmt.Sprintf(`{"card":%q,"country":%q,"cents":%d,"at":%q}`, w.card, country, t.sent, stamp(at))
			records = append(records, record("payments", fmt.Sprint("p", t.sent), payment, at))
		}
	}
	return records
}

// due returns the alerts of all windows so far, which need later input to close them.
func (t *terminal) due() results {
	due := results{}
	for w, s := range t.spent {
		due.add("fraud-alerts", w.card, fmt.Sprintf(
			`{"reason":"several countries","from":%q,"until":%q,"payments":%d,"cents":%d,"countries":["NZ","AU"]}`,
			stamp(w.from), stamp(w.from.Add(fraudWindow)), s.payments, s.cents))
	}
	return due
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
