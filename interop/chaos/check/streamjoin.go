package check

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// streamJoin is an outer join. A record with no partner waits for its window and grace period, which
// are far longer than the two inputs can drift apart. So the result does not depend on how they interleave.
var streamJoin = Workload{
	Name: "stream-join", Inputs: []string{"bids", "asks"}, Outputs: []string{"trades"},
	NewFeed: feedOffers, Judge: judgeTrades,
	Closing: func(topic string, now time.Time) *kgo.Record {
		return record(topic, "end of "+topic, closing, now.Add(5*time.Minute))
	},
}

// closing is the value of the records that close every window but their own.
const closing = "end"

func feedOffers(rng *rand.Rand) Feed {
	n := 0
	return func(now time.Time) (records []*kgo.Record) {
		for _, topic := range []string{"bids", "asks", "bids", "asks"} {
			n++
			records = append(records, record(topic, fmt.Sprint("s", rng.IntN(900)), fmt.Sprint(topic[:1], n), earlier(rng, now, time.Second)))
		}
		return records
	}
}

func judgeTrades(e Evidence, v *Verdict) {
	const before, after = 20 * time.Second, 25 * time.Second
	asks, matched := map[string][]*kgo.Record{}, map[*kgo.Record]bool{}
	for _, ask := range e.Topics["asks"] {
		asks[string(ask.Key)] = append(asks[string(ask.Key)], ask)
	}
	var want, got []string
	for _, bid := range e.Topics["bids"] {
		for _, ask := range asks[string(bid.Key)] {
			if d := ask.Timestamp.Sub(bid.Timestamp); d >= -before && d <= after {
				matched[bid], matched[ask] = true, true
				want = append(want, fmt.Sprintf("%s %s/%s", bid.Key, bid.Value, ask.Value))
			}
		}
	}
	alone := func(topic, format string) {
		for _, r := range e.Topics[topic] {
			if !matched[r] && string(r.Value) != closing {
				want = append(want, fmt.Sprintf(format, r.Key, r.Value))
			}
		}
	}
	alone("bids", "%s %s/")
	alone("asks", "%s /%s")
	for _, r := range e.Topics["trades"] {
		got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
	}
	v.Once("trades", want, got)
}
