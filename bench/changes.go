package main

import (
	"fmt"
	"slices"
)

// leastSpeed is the goal for today's speed over the release's, in every row.
const leastSpeed = 0.9

// changes are the results of a comparison with the release.
type changes struct {
	rows      []change
	latencies []latencyChange
}

// change has a row's runs. Those with the same index ran one after the other.
type change struct {
	name, guarantee string
	waits           bool
	today, released []run
}

type latencyChange struct {
	linger          string
	today, released latency
}

// ratio returns the median over the pairs of today's figure over the release's, and shows its range.
func (c change) ratio(figure func(run) float64) (ratio float64, text string) {
	var ratios []float64
	for i := range c.today {
		ratios = append(ratios, figure(c.today[i])/figure(c.released[i]))
	}
	ratio = medianOf(ratios, func(r float64) float64 { return r })
	return ratio, fmt.Sprintf("**%.2f** (%.2f to %.2f)", ratio, slices.Min(ratios), slices.Max(ratios))
}

// summary has the tables, and ends with the number of rows that miss the goal.
func (all changes) summary() (text string) {
	slower := 0
	judge := func(goals ...goal) string {
		if slices.ContainsFunc(goals, func(g goal) bool { return !g.met }) {
			slower++
		}
		return verdict(goals...)
	}
	speeds := newTable("Workload", "Guarantee", "Records", "Per CPU-second", "Ratio", "Per second", "Ratio", "Peak MB", "First record, s", "Goals")
	for _, c := range all.rows {
		t, r := median(c.today), median(c.released)
		cpu, cpuText := c.ratio(func(r run) float64 { return r.RecordsPerCPUSecond })
		rate, rateText := c.ratio(func(r run) float64 { return r.RecordsPerSecond })
		if c.waits {
			cpuText = "not judged"
		}
		speeds.row("`"+c.name+"`", "`"+c.guarantee+"`", short(t.Records), short(t.RecordsPerCPUSecond)+" / "+short(r.RecordsPerCPUSecond), cpuText,
			short(t.RecordsPerSecond)+" / "+short(r.RecordsPerSecond), rateText, fmt.Sprintf("%.0f / %.0f", t.PeakMB, r.PeakMB),
			fmt.Sprintf("%.2f / %.2f", t.FirstRecordSeconds, r.FirstRecordSeconds), judge(goal{"CPU", c.waits || cpu >= leastSpeed}, goal{"rate", rate >= leastSpeed}))
	}
	delays := newTable("Latency with", "Median, ms", "Ratio", "99th percentile, ms", "Goal")
	for _, c := range all.latencies {
		speed := c.released.Median / c.today.Median
		delays.row("`linger.ms="+c.linger+"`", fmt.Sprintf("%.1f / %.1f", c.today.Median, c.released.Median), fmt.Sprintf("**%.2f**", speed),
			fmt.Sprintf("%.1f / %.1f", c.today.P99, c.released.P99), judge(goal{"median", speed >= leastSpeed}))
	}
	for _, t := range []*table{speeds, delays} {
		if s := (section{text: t.String()}); !s.empty() {
			text += "\n" + s.text
		}
	}
	return fmt.Sprintf("%s\nrows=%d slower=%d\n", text, len(all.rows)+len(all.latencies), slower)
}
