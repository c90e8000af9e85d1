package check

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// counts is the least that has state. The measurements use it.
var counts = Workload{
	Name: "counts", Inputs: []string{"keys"}, Outputs: []string{"counted-by"}, Stores: []Store{{Name: "counts"}},
	NewFeed: func(rng *rand.Rand) Feed {
		return func(now time.Time) (records []*kgo.Record) {
			for range 40 {
				records = append(records, Key(rng.IntN(5000), now))
			}
			return records
		}
	},
	Judge: judgeCounts,
}

// Key returns an input record of the workload counts.
func Key(n int, at time.Time) *kgo.Record { return record("keys", fmt.Sprint("k", n), "", at) }

func judgeCounts(e Evidence, v *Verdict) {
	want := map[string]int{}
	for _, r := range e.Topics["keys"] {
		want[string(r.Key)]++
	}
	for _, c := range e.Stores["counts"] {
		got := map[string]int{}
		for key, value := range c.Rows {
			got[key] = decode[int](v, value)
		}
		v.counts("counts "+c.Source, want, got)
	}
}
