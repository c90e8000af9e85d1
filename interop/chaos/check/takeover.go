package check

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Takeover counts each customer's orders. Java Kafka Streams runs it before the faults and after them.
var Takeover = Workload{
	Name: "takeover", Alone: true, Inputs: []string{"twin-orders"}, Outputs: []string{"twin-counts"},
	NewFeed: func(rng *rand.Rand) Feed {
		return func(now time.Time) (records []*kgo.Record) {
			for range 5 {
				order := fmt.Sprintf(`{"id":"","customer":"c%d","cents":1,"note":""}`, rng.IntN(50))
				records = append(records, record("twin-orders", fmt.Sprint("a", rng.IntN(50)), order, now))
			}
			return records
		}
	},
	Judge: func(e Evidence, v *Verdict) {
		want := map[string]int{}
		for _, r := range e.Topics["twin-orders"] {
			want[decode[struct{ Customer string }](v, r.Value).Customer]++
		}
		v.counts("twin-counts", want, v.lastCounts(e.Topics["twin-counts"], func(k []byte) string { return string(k) }))
	},
}
