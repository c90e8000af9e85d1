package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// straggle is how long results may be missing once all input is committed. The last watermark
// comes a while after the last record.
const straggle = 15 * time.Second

type verdict = check.Verdict

func summary(v verdict) string {
	return fmt.Sprintf("lost=%d duplicated=%d wrong=%d", v.Lost, v.Duplicated, v.Wrong)
}

func clean(v verdict) bool { return v.Lost+v.Duplicated+v.Wrong == 0 }

// results has keys with their values, by topic.
type results map[string][]string

func (r results) add(topic, key, value string) { r[topic] = append(r[topic], key+" "+value) }

// output returns the app's committed results from the offsets in from.
func (a *app) output(ctx context.Context, from observe.Offsets) (results, error) {
	return a.outputOutside(ctx, nil, from)
}

// outputOutside leaves out the results from the offsets in first up to those in end.
func (a *app) outputOutside(ctx context.Context, first, end observe.Offsets) (results, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, err := a.h.ends(ctx, a.outputs...)
	if err != nil {
		return nil, err
	}
	topics, err := a.h.observer.Read(ctx, ends, a.outputs)
	got := results{}
	for topic, records := range topics {
		for _, r := range records {
			if p := (observe.Partition{Topic: topic, Number: r.Partition}); r.Offset < first[p] || r.Offset >= end[p] {
				got.add(topic, string(r.Key), string(r.Value))
			}
		}
	}
	return got, err
}

// judge lets the app finish, and adds to the tally how its output differs from what is due.
// Duplicates are allowed only if it may repeat.
func (a *app) judge(ctx context.Context, title string, from observe.Offsets, due results, mayRepeat bool) error {
	var deadline time.Time
	for {
		if err := a.settle(ctx); err != nil {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(straggle)
		}
		got, err := a.output(ctx, from)
		if err != nil {
			return err
		}
		var v verdict
		for _, topic := range a.outputs {
			if all := len(got[topic]); mayRepeat {
				got[topic] = slices.Compact(slices.Sorted(slices.Values(got[topic])))
				v.Excused += all - len(got[topic])
			}
			v.Once(topic, due[topic], got[topic])
		}
		if v.Lost == 0 || time.Now().After(deadline) {
			a.report(title, got, v)
			return nil
		}
	}
}

func (a *app) report(title string, got results, v verdict) {
	h, text := a.h, title+":"
	for _, topic := range slices.Sorted(maps.Keys(got)) {
		text += fmt.Sprintf(" %s=%d", topic, len(got[topic]))
	}
	if text += " " + summary(v); v.Excused > 0 {
		text += fmt.Sprint(" repeated=", v.Excused)
	}
	h.logf("%s", text)
	for _, example := range v.Examples {
		h.logf("  %s", example)
	}
	h.total.Lost, h.total.Duplicated, h.total.Wrong = h.total.Lost+v.Lost, h.total.Duplicated+v.Duplicated, h.total.Wrong+v.Wrong
}
