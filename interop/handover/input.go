package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/twins"
)

const (
	partitions = 2
	// thirdSpan is the event time that a third of the input covers.
	thirdSpan   = 10 * time.Minute
	thirdOrders = 480
	accounts    = 14
	// customers is such that about half of the orders have a visit near them.
	customers = 10
	carts     = 150
)

var inputTopics = []string{"orders", "payments", "visits", "carts", "customers"}

// notes have what JSON encoders disagree on, since a foreign-key join compares hashes of values.
var notes = []string{"plain", "<b>&amp;</b>", "naïve 日本", `"quoted" \ /`, "tab\tline\n\b\f", "🙂", "\x1f\x7f\u2028"}

// input makes the records, the same for any one seed but for their starting time.
type input struct {
	prefix string
	start  time.Time // of a minute
	random *rand.Rand
	orders int
}

func (in *input) record(topic, key string, value []byte, at time.Time) *kgo.Record {
	return &kgo.Record{Topic: in.prefix + topic, Key: []byte(key), Value: value, Timestamp: at}
}

func (in *input) pick(kind string, n int) string { return fmt.Sprint(kind, in.random.IntN(n)) }

func (in *input) order(customer string) []byte {
	in.orders++
	data, _ := json.Marshal(twins.Order{ // It cannot fail.
		ID: fmt.Sprint("o", in.orders), Customer: customer, Cents: in.random.Int64N(10_000), Note: notes[in.random.IntN(len(notes))],
	})
	return data
}

// third returns the records of third n, from 0. Windows, sessions and matches straddle its ends.
func (in *input) third(n int) (all []*kgo.Record) {
	from := in.start.Add(time.Duration(n)*thirdSpan + 25*time.Second)
	// The first records that Freshet sees are too late for a short grace period. Java would take
	// them after any restart, since it forgets its operators' clocks, so it is not put to that test.
	for account := 0; n == 1 && account < accounts; account++ {
		all = append(all, in.record("orders", fmt.Sprint("a", account), in.order(in.pick("c", customers)), from.Add(-time.Minute-time.Duration(3*account)*time.Second)))
	}
	for i := range thirdOrders {
		now := from.Add(thirdSpan / thirdOrders * time.Duration(i))
		at := now
		if i > 40 && in.random.IntN(10) == 0 {
			at = now.Add(-time.Duration(in.random.IntN(45_000)) * time.Millisecond)
		}
		all = append(all, in.record("orders", in.pick("a", accounts), in.order(in.pick("c", customers)), at))
		switch in.random.IntN(4) {
		case 0:
			all = append(all, in.record("payments", in.pick("a", accounts), fmt.Append(nil, "p", n, "-", i), now))
		case 1:
			all = append(all, in.record("visits", in.pick("c", customers), fmt.Append(nil, "v", n, "-", i), now))
		case 2:
			// Tables change in some thirds and not in others, so each third's work shows at the end.
			all = append(all, in.record("carts", in.pick("k", carts), in.orNull(in.order(in.pick("c", 5*customers))), now))
		default:
			if in.random.IntN(3) == 0 {
				all = append(all, in.record("customers", in.pick("c", 5*customers), in.orNull(fmt.Append(nil, "name", n, "-", i)), now))
			}
		}
	}
	return all
}

func (in *input) orNull(value []byte) []byte {
	if in.random.IntN(5) == 0 {
		return nil
	}
	return value
}

// closers returns orders late enough to close every window, for every partition.
func (in *input) closers() (all []*kgo.Record) {
	for i := range accounts {
		all = append(all, in.record("orders", fmt.Sprint("z", i), in.order(fmt.Sprint("z", i)), in.start.Add(6*thirdSpan)))
	}
	return all
}
