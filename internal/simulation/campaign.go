package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// campaign is one run after another, until enough faults have struck or a run fails.
type campaign struct {
	seed   uint64
	faults int
	only   int    // the number of the run to repeat, or -1 for all in turn
	world  string // the binary
	out    io.Writer
}

// totals are the sum of a campaign's runs.
type totals struct {
	check.Result
	runs   int
	failed *run // the first
}

func (c campaign) simulate() (passed bool, err error) {
	if c.world == "" {
		dir, err := os.MkdirTemp("", "freshet-simulation-")
		if err != nil {
			return false, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if c.world, err = buildWorld(dir); err != nil {
			return false, err
		}
	}
	t := c.run()
	if t.failed != nil {
		c.explain(t.failed)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Faults)) {
		fmt.Fprintf(c.out, "%7d %s\n", t.Faults[name], name)
	}
	given := maps.Clone(t.Codes)
	maps.DeleteFunc(given, func(_ string, n int) bool { return n == 0 })
	fmt.Fprintf(c.out, "runs=%d virtual-minutes=%.0f commits-amid-faults=%d error-codes=%d/%d restarts-after-errors=%d right-stops=%d runs-ended-by-a-loss=%d\n",
		t.runs, t.Seconds/60, t.Commits, len(given), len(t.Codes), t.Restarts, t.RightStops, t.Unfinished)
	fmt.Fprintf(c.out, "faults=%d %v\n", t.Struck(), t.Tally)
	return t.failed == nil, nil
}

func (c campaign) run() totals {
	t := totals{Result: check.NewResult()}
	var mu sync.Mutex
	next := func() (number int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if t.failed != nil || t.Struck() >= c.faults {
			return 0, false
		}
		if t.runs++; c.only >= 0 {
			return c.only, true
		}
		return t.runs - 1, true
	}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for number, ok := next(); ok; number, ok = next() {
				r := runWorld(c.world, c.seed, number)
				mu.Lock()
				if t.Add(r.Result); r.Failed() && t.failed == nil {
					t.failed = r
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return t
}

// explain prints a failed run's history. The steps of commits and rebalances go only to a file.
func (c campaign) explain(r *run) {
	fmt.Fprintf(c.out, "Run %d failed. Its history, in virtual seconds:\n", r.number)
	for line := range strings.Lines(r.history) {
		if fields := strings.Fields(line); len(fields) < 2 || fields[1] != "." {
			fmt.Fprint(c.out, line)
		}
	}
	fmt.Fprintf(c.out, "\nRun %d has %v:\n  %s\n", r.number, r.Tally, strings.Join(r.Findings, "\n  "))
	if f, err := os.CreateTemp("", "freshet-history-*.txt"); err == nil {
		defer f.Close()
		fmt.Fprint(f, r.history)
		fmt.Fprintf(c.out, "The history with each commit and rebalance: %s\n", f.Name())
	}
	fmt.Fprintf(c.out, "Repeat it until it fails: go run ./internal/simulation -seed %d -run %d\n\n", c.seed, r.number)
}
