package check

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// backfill re-keys a backlog into windows of a second. Each partition is in order, but the first
// has most of the records, so the others race ahead of it, and only watermarks keep its windows open.
var backfill = Workload{
	Name: "backfill", Alone: true, Inputs: []string{"sales"}, Outputs: []string{"sales-per-second"},
	Backlog: pastSales, Judge: judgeSales,
}

// pastSales puts in each sale its product.
func pastSales(rng *rand.Rand, partitions int32, rounds int, now time.Time) (records []*kgo.Record) {
	length := time.Duration(rounds) * 12 * time.Second
	for p := range partitions {
		step := 25 * time.Millisecond * time.Duration(1+7*p)
		for at := now.Add(-length); at.Before(now); at = at.Add(step) {
			r := record("sales", "till", fmt.Sprint("p", rng.IntN(12)), at)
			r.Partition, records = p, append(records, r)
		}
	}
	return records
}

func judgeSales(e Evidence, v *Verdict) {
	want := map[string]int{}
	for _, r := range e.Topics["sales"] {
		want[fmt.Sprintf("%s@%d", r.Value, r.Timestamp.Unix()*1000)]++
	}
	v.counts("sales-per-second", want, v.lastCounts(e.Topics["sales-per-second"], windowKey))
}
