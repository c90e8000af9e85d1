package main

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/release"
)

// releaseRow is a workload as it is run against the release.
type releaseRow struct {
	workload
	// share of the full size makes a run last a second or two.
	share float64
	// waits is set if the time goes in sleeping, which leaves too little CPU time to compare.
	waits bool
}

func releaseRows() (rows []releaseRow) {
	// window-eos is window under exactly-once.
	shares := map[string]float64{
		"copy": 0.25, "json": 0.25, "wordcount": 0.1, "wordcount-combined": 0.4, "window": 0.25, "session": 0.667, "join": 0.1, "keys": 0.1, "restore": 0.3,
	}
	for _, w := range workloads {
		if share, ok := shares[w.name]; ok {
			rows = append(rows, releaseRow{workload: w, share: share})
		}
	}
	row := func(name string, share float64, records int64, of func(records int64) trial) releaseRow {
		return releaseRow{workload{name: name, trial: func(scaled func(int64) int64) (trial, error) {
			t := of(scaled(records))
			t.whole = true
			return t, nil
		}}, share, name == "sync"}
	}
	return append(rows,
		row("partitions", 0.05, 10e6, func(n int64) trial { return tableOf("count", raw(n, n/10, 8).over(40)) }),
		row("slice", 0.1, 10e6, func(n int64) trial { return tableOf("slice", raw(n, 40, 8)) }),
		row("rekeyed", 0.1, 4e6, func(n int64) trial { return tableOf("rekeyed-graced", bids(n)) }),
		row("sync", 0.1, 4000, func(n int64) trial { return callsOf("sync", max(400, n)) }),
		row("async", 0.2, 400_000, func(n int64) trial { return callsOf("async", max(40_000, n)) }))
}

func releaseSteps() (all []step) {
	for _, row := range releaseRows() {
		all = append(all, step{row.name, func(h *harness, ctx context.Context) error {
			if err := h.compareWithRelease(ctx, row, map[string]string{config.ProcessingGuarantee: config.AtLeastOnce}); err != nil {
				return err
			}
			return h.compareWithRelease(ctx, row, exactlyOnce)
		}})
	}
	return append(all, step{"latency", (*harness).compareLatencyWithRelease})
}

// buildRelease compiles the release's benchmark with today's topologies.
func (h *harness) buildRelease(ctx context.Context) error {
	say("building %s", release.Commit)
	root, err := release.Root(ctx)
	if err != nil {
		return err
	}
	if h.releaseDir, err = os.MkdirTemp("", "freshet-release-"); err != nil {
		return err
	}
	source := filepath.Join(h.releaseDir, "source")
	if err := release.Extract(ctx, root, release.Commit, source); err != nil {
		return err
	}
	if err := release.Overlay(root, source, filepath.Join("bench", "internal", "app")); err != nil {
		return err
	}
	return release.Build(ctx, source, h.releaseDir, "./bench")
}

// compareWithRelease runs the two in pairs, and changes which goes first.
func (h *harness) compareWithRelease(ctx context.Context, row releaseRow, guarantee map[string]string) error {
	t, err := row.trial(func(n int64) int64 { return max(10, int64(float64(n)*min(1, row.share*h.scale))) })
	if err != nil {
		return err
	}
	if row.freshetTopology != "" {
		t.topology = row.freshetTopology
	}
	settings := withTuned(guarantee)
	maps.Copy(settings, t.settings)
	t.settings = settings
	c := change{name: row.name, guarantee: settings[config.ProcessingGuarantee], waits: row.waits}
	say("  %s", c.guarantee)
	runs, order := map[side][]run{}, []side{freshet, released}
	for range h.runs {
		for _, s := range order {
			r, err := h.measure(ctx, c.name+"-"+c.guarantee, s, t)
			if err != nil {
				return err
			}
			runs[s] = append(runs[s], r)
		}
		slices.Reverse(order)
	}
	c.today, c.released = runs[freshet], runs[released]
	if err := agree(slices.Concat(c.today, c.released)); err != nil {
		return err
	}
	h.changes.rows = append(h.changes.rows, c)
	return nil
}

func (h *harness) compareLatencyWithRelease(ctx context.Context) (err error) {
	span := max(time.Second, time.Duration(float64(fullSpan)*min(1, h.scale/7)))
	for _, linger := range lingers {
		c := latencyChange{linger: linger}
		if c.today, err = h.measureLatency(ctx, freshet, linger, span); err != nil {
			return err
		}
		if c.released, err = h.measureLatency(ctx, released, linger, span); err != nil {
			return err
		}
		h.changes.latencies = append(h.changes.latencies, c)
	}
	return nil
}
