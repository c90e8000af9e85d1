package check

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const windowSize, windowGrace = 2000, 500 // milliseconds

var windows = Workload{
	Name: "windows", Inputs: []string{"clicks"}, Outputs: []string{"final-visits"},
	Stores:  []Store{{Name: "visits", Key: func(k []byte) string { return windowKey(k[:max(0, len(k)-4)]) }}},
	NewFeed: feedClicks, Judge: judgeWindows,
}

// windowKey reads a key that is followed by its window's start.
func windowKey(k []byte) string {
	n := len(k) - 8
	if n < 0 {
		return string(k)
	}
	return fmt.Sprintf("%s@%d", k[:n], binary.BigEndian.Uint64(k[n:]))
}

// feedClicks sends clicks out of order, some of them too late.
func feedClicks(rng *rand.Rand) Feed {
	n := 0
	return func(now time.Time) (records []*kgo.Record) {
		for range 5 {
			n++
			records = append(records, record("clicks", fmt.Sprint("u", rng.IntN(30)), fmt.Sprint("c", n), earlier(rng, now, 1500*time.Millisecond)))
		}
		return records
	}
}

func judgeWindows(e Evidence, v *Verdict) {
	type window struct {
		partition int32
		closes    int64
		clicks    []string
	}
	var keys []string
	model, clocks := map[string]*window{}, map[int32]int64{}
	for _, r := range e.Topics["clicks"] {
		at := r.Timestamp.UnixMilli()
		start := at - at%windowSize
		key, closes := fmt.Sprintf("%s@%d", r.Key, start), start+windowSize+windowGrace
		if clocks[r.Partition] = max(clocks[r.Partition], at); clocks[r.Partition] >= closes {
			continue
		}
		if model[key] == nil {
			model[key], keys = &window{partition: r.Partition, closes: closes}, append(keys, key)
		}
		model[key].clicks = append(model[key].clicks, string(r.Value))
	}
	closed := func(key string) bool { return clocks[model[key].partition] >= model[key].closes }
	within := func(key string, clicks []string) (items []string) {
		for _, c := range clicks {
			items = append(items, key+" "+c)
		}
		return items
	}

	var want, got []string
	for _, key := range keys {
		if closed(key) {
			want = append(want, within(key, model[key].clicks)...)
		}
	}
	for _, r := range e.Topics["final-visits"] {
		key, clicks := windowKey(r.Key), decode[[]string](v, r.Value)
		got = append(got, within(key, clicks)...)
		if w := model[key]; w == nil || len(clicks) <= len(w.clicks) && !slices.Equal(clicks, w.clicks) {
			v.wrong("the final result of %s is %v", key, clicks)
		}
	}
	v.Once("final-visits", want, got)

	// A store may have let a closed window go.
	for _, c := range e.Stores["visits"] {
		want, got = nil, nil
		for _, key := range keys {
			if !closed(key) || c.Rows[key] != nil {
				want = append(want, within(key, model[key].clicks)...)
			}
		}
		for key, value := range c.Rows {
			got = append(got, within(key, decode[[]string](v, value))...)
		}
		v.Once("visits "+c.Source, want, got)
	}
}
