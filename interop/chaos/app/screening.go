package app

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// screening passes scans through a slow and unreliable call, drops repeats, and counts each gate's
// scans until it has been quiet for a while.
func screening(p *plan) {
	checked := streams.MapValuesAsync(streams.From(p.Builder, textTopic("scans")), func(_ context.Context, _, scan string) (string, error) {
		time.Sleep(rand.N(5 * time.Millisecond))
		if rand.IntN(100) == 0 {
			return "", serde.Outage(errors.New("the service is busy"))
		}
		return strings.ToUpper(scan), nil
	}, streams.CallTimeout(100*time.Millisecond), streams.CallRetries(4, time.Millisecond))
	once := streams.DeduplicateBy(checked, "tickets", 3*time.Second, firstWord)
	once.To(textTopic("admitted"))
	life := streams.TimeToLive(2 * time.Second)
	if p.Misfit == "queues" {
		if p.Broken[BreakUpgrade] {
			p.options = append(p.options, streams.RenamedType("int64", "string"))
		}
		once.GroupByKey().Reduce("queues", func(_, _, scan string) (string, error) { return scan, nil }, life)
		return
	}
	show(p, once.GroupByKey().Count("queues", life, streams.ValueSerde(serde.JSON[int64]())).Store(), plain)
}
