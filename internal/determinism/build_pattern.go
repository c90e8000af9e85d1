package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/streams"
)

type (
	event = streams.Event[int64]
	match = streams.Match[int64]
)

func (s site) tieBreak() streams.Option {
	if s.ByValue {
		return streams.TieBreak(model.Rank)
	}
	return streams.Option{}
}

// result is the record for what a timer or a pattern has made at a time.
func (s site) result(key string, value int64, at time.Time) record {
	return record{Key: key, Value: s.Pair(value, at.UnixMilli()), Time: time.UnixMilli(min(at.UnixMilli(), s.end))}
}

func (s site) detect(in stream) part {
	digests := func(name string, from streams.Stream[string, match]) stream {
		return streams.Process(from, s.name+name, func(_ *streams.Task, forward func(record)) (streams.Processor[string, match], error) {
			return func(r streams.Record[string, match]) error {
				forward(s.result(r.Key, s.Digest(taken(r.Value.Events)), r.Time))
				return nil
			}, nil
		}, streams.KeyUnchanged())
	}
	matches, timeouts := streams.Detect(in, s.name, s.pattern(), streams.Grace(ms(s.Grace)), s.tieBreak())
	return part{stream: digests("-matches", matches), second: func() stream { return digests("-timeouts", timeouts) }}
}

func (s site) pattern() (p streams.Pattern[string, int64]) {
	for i, step := range s.Pattern.Steps {
		name, test := strconv.Itoa(i), func(key string, v int64) bool { return s.Passes(i, key, v) }
		switch step.Link {
		case model.Next:
			p = p.Next(name, test)
		case model.FollowedBy:
			p = p.FollowedBy(name, test)
		case model.NotFollowedBy:
			p = p.NotFollowedBy(test)
		default:
			p = streams.NewPattern(name, test)
		}
		if step.Max == model.Many {
			p = p.AtLeast(step.Min)
		} else if step.Link != model.NotFollowedBy {
			p = p.Between(step.Min, step.Max)
		}
		if step.Consecutive {
			p = p.Consecutive()
		}
		if step.Where {
			p = p.Where(s.agrees)
		}
	}
	if s.Pattern.SkipPastLast {
		p = p.SkipPastLast()
	} else if s.Pattern.SkipTo > 0 {
		p = p.SkipTo(strconv.Itoa(s.Pattern.SkipTo - 1))
	}
	return p.Within(ms(s.Span))
}

// agrees also checks that all the ways to read a partial match give the same events.
func (s site) agrees(_ string, v int64, before streams.Partial[int64]) bool {
	whole := match{Events: slices.Collect(before.All())}
	check := func(got streams.Partial[int64], want match) {
		if got.Len() != len(want.Events) || got.First() != want.First() || got.Last() != want.Last() || !slices.Equal(slices.Collect(got.All()), want.Events) {
			panic(fmt.Sprint("a partial match does not show ", want))
		}
	}
	check(before, whole)
	check(before.Step("0"), whole.Step("0"))
	if step := whole.Last().Step; step != "" {
		check(before.Step(step), whole.Step(step))
	}
	return s.Agrees(v, taken(whole.Events))
}

func taken(events []event) (all []model.Taken) {
	for _, e := range events {
		step, _ := strconv.Atoi(e.Step)
		all = append(all, model.Taken{Step: step, Value: e.Value, Time: e.Time.UnixMilli()})
	}
	return all
}
