package meter

import (
	"iter"
	"slices"
	"time"
)

// bounds are the buckets' inclusive upper limits.
var bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute,
}

// Histogram is a distribution of latencies, in fixed buckets from 100 µs to a minute.
type Histogram struct {
	Count int64
	// Seconds is the sum of the observations. A Duration could overflow.
	Seconds float64
	Max     time.Duration

	buckets [len(bounds)]int64
}

func (h *Histogram) observe(d time.Duration) {
	h.Count++
	h.Seconds += d.Seconds()
	h.Max = max(h.Max, d)
	if i, _ := slices.BinarySearch(bounds[:], d); i < len(bounds) {
		h.buckets[i]++
	}
}

// Mean returns the average latency, or zero without observations.
func (h *Histogram) Mean() time.Duration {
	if h.Count == 0 {
		return 0
	}
	return time.Duration(h.Seconds / float64(h.Count) * float64(time.Second))
}

// Buckets yields each upper limit with the number of observations at or below it.
func (h *Histogram) Buckets() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var seen int64
		for i, bound := range bounds {
			seen += h.buckets[i]
			if !yield(bound, seen) {
				return
			}
		}
	}
}

// Quantile estimates the latency below which the share q (0 to 1) of the
// observations lie, by interpolating within a bucket.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := q * float64(h.Count)
	var lower time.Duration
	var below int64
	for upper, seen := range h.Buckets() {
		if seen > below && float64(seen) >= rank {
			share := (rank - float64(below)) / float64(seen-below)
			return lower + time.Duration(share*float64(min(upper, h.Max)-lower))
		}
		lower, below = upper, seen
	}
	return h.Max
}
