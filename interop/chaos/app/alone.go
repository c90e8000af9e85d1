package app

import (
	"math"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/twins"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// These workloads each need a whole app.

// idle lists each sensor's readings. A window is shorter than the timeout, and so closes with it.
func idle(p *plan) {
	// Bursts are dated an hour apart, and so run far ahead of the wall clock.
	p.settings[config.EventTimeAfterMaxMs] = int64(math.MaxInt64)
	if !p.Broken[BreakIdle] {
		p.Builder = streams.NewBuilder(streams.IdleTimeout(1500 * time.Millisecond))
	}
	listWindows(streams.GroupBy(streams.From(p.Builder, textTopic("readings")), firstWord), streams.Tumbling(time.Second, 0), "readings")
}

// backfill counts each product's sales, with no option. Each input partition is in order, so the
// windows need no grace. It is slow, so that it lasts through the faults.
func backfill(p *plan) {
	p.noWatermarks = p.Broken[BreakWatermarks]
	sales := streams.From(p.Builder, textTopic("sales")).Peek(func(_, _ string) { time.Sleep(15 * time.Millisecond) })
	shape := streams.Tumbling(time.Second, 0)
	streams.WindowBy(streams.GroupBy(sales, firstWord), shape).Count("sold").
		To(serde.NewTopic("sales-per-second", streams.WindowedSerde(serde.String(), shape), serde.Int64()))
}

// The topology of the workload takeover, and the arguments that both its sides are given.
const (
	TwinName   = "count"
	TwinPrefix = "twin-"
	TwinOutput = "twin-counts"
)

func takeover(p *plan) { twins.Named(TwinName).Add(p.Builder, TwinPrefix, TwinOutput) }
