package main

import (
	"github.com/freshet-go/freshet/config"
)

// workload is one row of the comparison.
type workload struct {
	name string
	// target is the goal for Freshet's records per CPU-second over Java's.
	target float64
	// memory is the goal for Freshet's peak memory over Java's.
	memory float64
	// trial returns the work, with sizes passed through scaled.
	trial func(scaled func(int64) int64) (trial, error)
	// freshetTopology replaces the trial's on Freshet's side.
	freshetTopology string
}

// trial is work that either side can be given.
type trial struct {
	topology string
	inputs   []input
	settings map[string]string
	// With restore, the one input is the store's changelog.
	restore bool
	// whole times the run from its first record, rather than after a warm-up.
	whole bool
	// table says that the output is counts, of which each key's last matters.
	table bool
	// ordered says that raw output must keep each key's order.
	ordered bool
	// lossy says that the output may fall short, as the side is known to drop records.
	lossy bool
	// yield is the number of output records, or the sum of a table's counts, for each unit of input.
	yield float64
	// digester, if set, replaces the usual one. The yield is then unknown, but must be something.
	digester func() digester
}

func streamOf(topology string, inputs ...input) trial {
	return trial{topology: topology, inputs: inputs, yield: 1 / float64(len(inputs))}
}

func tableOf(topology string, in input) trial {
	return trial{topology: topology, inputs: []input{in}, table: true, yield: 1}
}

func restoreOf(records int64) trial {
	return trial{topology: "count", inputs: []input{changelog(records)}, restore: true}
}

func wordcount(scaled func(int64) int64) (trial, error) {
	in, err := book(scaled(300))
	t := tableOf("wordcount", in)
	t.whole = true
	return t, err
}

func hopping(settings map[string]string) func(func(int64) int64) (trial, error) {
	return func(scaled func(int64) int64) (trial, error) {
		t := tableOf("window", bids(scaled(4e6)))
		t.yield, t.settings = 5, settings
		return t, nil
	}
}

const quarter, twoFifths = 0.25, 0.4

// exactlyOnce spells out what the defaults are, so Java's runs of window serve for window-eos too.
var exactlyOnce = map[string]string{config.ProcessingGuarantee: config.ExactlyOnceV2, config.CommitIntervalMs: "100"}

var workloads = []workload{
	{name: "copy", target: 6, memory: quarter, trial: func(scaled func(int64) int64) (trial, error) {
		return streamOf("copy", raw(scaled(10e6), 1e6, 100)), nil
	}},
	{name: "json", target: 4, memory: quarter, trial: func(scaled func(int64) int64) (trial, error) {
		return streamOf("json", bids(scaled(4e6))), nil
	}},
	{name: "wordcount", target: 8, memory: quarter, trial: wordcount},
	{name: "wordcount-combined", target: 30, memory: quarter, trial: wordcount, freshetTopology: "wordcount-combined"},
	{name: "window", target: 10, memory: quarter, trial: hopping(nil)},
	{name: "window-eos", target: 8, memory: quarter, trial: hopping(exactlyOnce)},
	{name: "session", target: 22, memory: quarter, trial: func(scaled func(int64) int64) (trial, error) {
		return tableOf("session", bids(scaled(1.5e6))), nil
	}},
	{name: "join", target: 5, memory: twoFifths, trial: func(scaled func(int64) int64) (trial, error) {
		return streamOf("join", pairedBids("left", scaled(1.5e6)), pairedBids("right", scaled(1.5e6))), nil
	}},
	{name: "keys", target: 5, memory: twoFifths, trial: func(scaled func(int64) int64) (trial, error) {
		return tableOf("count", raw(scaled(10e6), scaled(10e6), 8)), nil
	}},
	{name: "restore", target: 7, memory: twoFifths, trial: func(scaled func(int64) int64) (trial, error) {
		return restoreOf(scaled(10e6)), nil
	}},
}
