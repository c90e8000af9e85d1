package meter

import (
	"math"
	"time"
)

// tick is how often the moving averages take in new events, as in Kafka.
const tick = 5 * time.Second

var windows = [...]time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute}

// Reading is a count with its rates, in events a second. Rate1, Rate5 and Rate15
// are exponentially weighted over that many minutes. They move every five
// seconds, so they are zero for a series younger than that.
type Reading struct {
	Count                      int64
	Mean, Rate1, Rate5, Rate15 float64
}

type rate struct {
	count    int64
	pending  int64 // events since the last tick
	primed   bool  // the first tick sets the averages outright
	averages [len(windows)]float64
}

func (r *rate) mark(n int64) {
	r.count += n
	r.pending += n
}

// advance applies n ticks: the first holds the pending events, the rest none.
func (r *rate) advance(n int64) {
	current := float64(r.pending) / tick.Seconds()
	for i, window := range windows {
		keep := math.Exp(-tick.Seconds() / window.Seconds())
		average := current
		if r.primed {
			average = r.averages[i]*keep + current*(1-keep)
		}
		r.averages[i] = average * math.Pow(keep, float64(n-1))
	}
	r.pending, r.primed = 0, true
}

func (r *rate) read(age time.Duration) Reading {
	reading := Reading{Count: r.count, Rate1: r.averages[0], Rate5: r.averages[1], Rate15: r.averages[2]}
	if age > 0 {
		reading.Mean = float64(r.count) / age.Seconds()
	}
	return reading
}
