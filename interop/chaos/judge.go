package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// judge lets the app finish its input, stops it, and compares what it left with the models.
func (h *harness) judge(ctx context.Context) (total check.Verdict, err error) {
	if err := h.finishInput(ctx); err != nil {
		return total, err
	}
	h.awaitTrailing(ctx)
	local, overlaps, err := h.localStores(ctx)
	if err != nil {
		return total, err
	}
	var stops errgroup.Group
	for _, in := range h.instances {
		stops.Go(func() error { return in.stop(ctx) })
	}
	if err := stops.Wait(); err != nil {
		return total, err
	}
	total.Wrong = overlaps
	for _, w := range h.workloads {
		if err := h.judgeOne(ctx, w.Name, w, local, &total); err != nil {
			return total, err
		}
	}
	if h.apps[check.Takeover.App()] == nil {
		return total, nil
	}
	if err := h.javaLast(ctx); err != nil {
		return total, err
	}
	err = h.judgeOne(ctx, "takeover, and back to Java", check.Takeover, nil, &total)
	return total, err
}

func (h *harness) judgeOne(ctx context.Context, title string, w check.Workload, local map[string]map[string]json.RawMessage, total *check.Verdict) error {
	e, err := h.evidence(ctx, w, local)
	if err != nil {
		return err
	}
	var v check.Verdict
	if w.Judge(e, &v); v.Checked == 0 {
		return fmt.Errorf("the workload %s had nothing to check", w.Name)
	}
	text, _ := summary(v)
	if v.Excused > 0 {
		text += fmt.Sprint(" excused=", v.Excused)
	}
	h.logf("%s: inputs=%d checked=%d %s", title, countInputs(w, e), v.Checked, text)
	for _, example := range v.Examples {
		h.logf("  %s", example)
	}
	total.Lost, total.Duplicated, total.Wrong = total.Lost+v.Lost, total.Duplicated+v.Duplicated, total.Wrong+v.Wrong
	return nil
}

func summary(v check.Verdict) (text string, clean bool) {
	return fmt.Sprintf("lost=%d duplicated=%d wrong=%d", v.Lost, v.Duplicated, v.Wrong), v.Lost+v.Duplicated+v.Wrong == 0
}

func countInputs(w check.Workload, e check.Evidence) (n int) {
	for _, topic := range w.Inputs {
		n += len(e.Topics[topic])
	}
	return n
}

func (h *harness) finishInput(ctx context.Context) error {
	var closing []*kgo.Record
	for _, w := range h.workloads {
		for _, topic := range w.Inputs {
			for p := int32(0); p < h.partitionsOf(w) && w.Closing != nil; p++ {
				r := w.Closing(topic, h.clock)
				r.Partition, r.Context = p, byHand{ctx}
				closing = append(closing, r)
			}
		}
	}
	if err := h.drain(ctx); err != nil || len(closing) == 0 {
		return err
	}
	if err := h.send(ctx, closing); err != nil {
		return err
	}
	return h.drain(ctx)
}

// awaitTrailing gives the last watermarks time to come. What is missing after that is for the judge to count.
func (h *harness) awaitTrailing(ctx context.Context) {
	for _, w := range h.workloads {
		if !w.Trails {
			continue
		}
		_ = observe.Await(ctx, "the last results", patience/4, func(ctx context.Context) error {
			e, err := h.evidence(ctx, w, nil)
			var v check.Verdict
			if w.Judge(e, &v); err == nil && v.Lost > 0 {
				err = errors.New("some are missing")
			}
			return err
		})
	}
}

// localStores merges the instances' stores, and counts the keys that more than one has.
func (h *harness) localStores(ctx context.Context) (stores map[string]map[string]json.RawMessage, overlaps int, err error) {
	// A task that moves between two instances' answers would be missed, or be seen twice.
	err = observe.Await(ctx, "the tasks to stay put", patience, func(context.Context) error {
		stores, overlaps = map[string]map[string]json.RawMessage{}, 0
		before := h.phaseChanges.Load()
		if err := h.reached(ctx, nil); err != nil {
			return err
		}
		for _, in := range h.instances {
			dump, err := in.dump(ctx)
			if err != nil {
				return err
			}
			for name, rows := range dump {
				if stores[name] == nil {
					stores[name] = map[string]json.RawMessage{}
				}
				for key, value := range rows {
					if stores[name][key] != nil {
						overlaps++
					}
					stores[name][key] = value
				}
			}
		}
		if h.phaseChanges.Load() != before {
			return errors.New("the group rebalanced")
		}
		return nil
	})
	if overlaps > 0 {
		h.logf("wrong: %d keys are on more than one instance", overlaps)
	}
	return stores, overlaps, err
}

func (h *harness) evidence(ctx context.Context, w check.Workload, local map[string]map[string]json.RawMessage) (check.Evidence, error) {
	e := check.Evidence{Stores: map[string][]check.Copy{}, Tables: map[string][]string{}}
	topics := slices.Concat(w.Inputs, w.Outputs)
	for _, s := range w.Stores {
		topics = append(topics, w.Changelog(s.Name))
	}
	ends, err := h.ends(ctx, topics...)
	if err != nil {
		return e, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if e.Topics, err = h.observer.Read(ctx, ends, topics); err != nil {
		return e, err
	}
	for _, table := range w.Tables {
		if e.Tables[table], err = h.database.Rows(ctx, table); err != nil {
			return e, err
		}
	}
	for _, topic := range w.Inputs {
		if w.Grows {
			slices.SortStableFunc(e.Topics[topic], func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
		}
	}
	for _, s := range w.Stores {
		e.Stores[s.Name] = []check.Copy{
			{Source: "in its changelog", Rows: check.Latest(e.Topics[w.Changelog(s.Name)], s.Key)},
			{Source: "on the instances", Rows: local[s.Name]},
		}
	}
	return e, nil
}
