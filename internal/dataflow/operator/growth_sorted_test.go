//go:build unix

package operator_test

import (
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// sortedRows are the operators that take their records in order of time.
func sortedRows() []growthRow {
	type (
		record  = streams.Record[string, string]
		pattern = streams.Pattern[string, string]
	)
	input, timers := every(10, "a"), streams.NewTimers("t", serde.String())
	remind := ofStream(func(s textStream) textStream {
		return streams.Process(s, "p", func(t *streams.Task, forward func(record)) (streams.Processor[string, string], error) {
			schedule, err := timers.Open(t, func(key string, _ time.Time) error { forward(record{Key: key}); return nil })
			return func(r record) error { return schedule.Set(r.Key, r.Time.Add(time.Hour)) }, err
		}, streams.UseTimers(timers))
	})
	detect := func(name string, p pattern) growthRow {
		return growthRow{name: name, record: input, disorder: 100, build: ofStream(func(s textStream) streams.Stream[string, streams.Match[string]] {
			matches, _ := streams.Detect(s, "d", p, streams.Grace(time.Second))
			return matches
		})}
	}
	always, never, first := func(_, _ string) bool { return true }, func(_, _ string) bool { return false }, func(_, v string) bool { return v == "0" }
	differs := func(_, v string, before streams.Partial[string]) bool { return v != before.Last().Value }
	return []growthRow{
		{name: "sort", record: input, build: ofStream(func(s textStream) textStream { return s.SortByTime("s", forever) })},
		{name: "timer", record: input, build: remind},
		{name: "timers", record: ownKeys(input), build: remind},
		detect("pattern", streams.NewPattern("a", always).Times(3).Next("b", always).Within(forever)),
		detect("pattern-long", streams.NewPattern("a", first).Next("b", always).AtLeast(1).Where(differs).Within(forever)),
		detect("pattern-waiting", streams.NewPattern("a", always).NotFollowedBy(never).Within(9*time.Second)),
	}
}
