package check

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var bank = Workload{
	Name: "bank", Inputs: []string{"transfers"}, Outputs: []string{"statements"}, Grows: true,
	Stores: []Store{{Name: "booked"}, {Name: "accounts"}}, NewFeed: feedTransfers, Judge: judgeBank,
}

// feedTransfers sends one transfer in ten again: some at once, and some much later.
func feedTransfers(rng *rand.Rand) Feed {
	const accounts = 200
	var sent [][2]string
	return func(now time.Time) (records []*kgo.Record) {
		for range 10 {
			from, to := fmt.Sprint("a", rng.IntN(accounts)), fmt.Sprint("a", rng.IntN(accounts))
			value := fmt.Sprintf(`{"id":"t%d","from":%q,"to":%q,"cents":%d}`, len(sent), from, to, 1+rng.Int64N(1e9))
			sent, records = append(sent, [2]string{from, value}), append(records, record("transfers", from, value, now))
		}
		reach := min(len(sent), 1<<rng.IntN(16))
		again := sent[len(sent)-1-rng.IntN(reach)]
		return append(records, record("transfers", again[0], again[1], now))
	}
}

type transfer struct {
	ID, From, To string
	Cents        int64
}

type account struct{ Balance, Postings int64 }

type line struct {
	Transfer string
	Cents    int64
	account
}

func posting(name, id string, cents int64) string { return fmt.Sprintf("%s %s %+d", name, id, cents) }

// source places a posting among those of its payer.
type source struct {
	payer string
	place int
}

func judgeBank(e Evidence, v *Verdict) {
	booked, sources := map[string]string{}, map[string]source{}
	var want []string
	for _, r := range e.Topics["transfers"] {
		t := decode[transfer](v, r.Value)
		if booked[t.ID] != "" {
			continue
		}
		booked[t.ID] = strconv.FormatInt(t.Cents, 10)
		for _, p := range []string{posting(t.From, t.ID, -t.Cents), posting(t.To, t.ID, t.Cents)} {
			sources[p], want = source{t.From, len(want)}, append(want, p)
		}
	}
	for _, c := range e.Stores["booked"] {
		v.table("booked "+c.Source, booked, c.Rows)
	}

	type step struct {
		name  string
		after account
	}
	var got []string
	steps, state, places, seen := map[step]line{}, map[string]account{}, map[[2]string]int{}, map[string]bool{}
	for _, r := range e.Topics["statements"] {
		name, l := string(r.Key), decode[line](v, r.Value)
		p, before := posting(name, l.Transfer, l.Cents), state[name]
		// Only one payer's postings have an order: others come through other partitions.
		if s, known := sources[p]; known && !seen[p] {
			pair := [2]string{s.payer, name}
			if s.place < places[pair] {
				v.wrong("%s comes after a later transfer of %s", p, s.payer)
			}
			if l.account != (account{before.Balance + l.Cents, before.Postings + 1}) {
				v.wrong("%s takes the account from %v to %v", p, before, l.account)
			}
			places[pair] = s.place
		}
		got, seen[p], state[name], steps[step{name, l.account}] = append(got, p), true, l.account, l
	}
	v.Once("statements", want, got)

	// Walking back from each final balance tells which postings it holds, even if statements fork.
	for _, c := range e.Stores["accounts"] {
		var held []string
		var total int64
		for name, value := range c.Rows {
			at := decode[account](v, value)
			for total += at.Balance; at != (account{}); {
				l, ok := steps[step{name, at}]
				if !ok {
					v.wrong("no statement leads to %s=%v in accounts %s", name, at, c.Source)
					break
				}
				held, at = append(held, posting(name, l.Transfer, l.Cents)), account{at.Balance - l.Cents, at.Postings - 1}
			}
		}
		if v.Once("accounts "+c.Source, want, held); total != 0 {
			v.wrong("accounts %s add up to %d, not 0", c.Source, total)
		}
	}
}
