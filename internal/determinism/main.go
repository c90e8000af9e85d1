// Command determinism checks that the input alone decides an app's results. It generates topologies
// from all operators, with input that is in order within each partition up to their grace. It runs
// each under shuffled schedules, cache sizes, partition counts, commits, instances and crashes. In
// every other schedule a savepoint moves the state to another number of tasks, in mid-backlog. It
// compares what every node gave, and the drop counts, with a model that shares no code with Freshet.
//
// The model refuses only what depends on the order of arrival by definition:
//   - the order of a key's records from several partitions, for ToTable, Deduplicate or a fold;
//   - a table's updates in between, and so the times of joined rows, groups that have emptied,
//     lookups in a suppressed table, and the count of a versioned table's outdated updates;
//   - which record's headers a pair or a table's row has;
//   - a lookup in a plain table that can be ahead of it, unless the row has stopped changing;
//   - a lookup in a table of held results, unless the input up to its time has released the row;
//   - a lookup in a table that comes from, or waits for, the stream's own input;
//   - whether a row outlives its time to live while its task reads nothing later;
//   - global tables that change.
package main

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// everyKind is a number of topologies in which every kind of store must have been moved.
const everyKind = 300

// campaign is a range of topologies and schedules. A seed and a number decide each.
type campaign struct {
	seed              uint64
	first, topologies int
	schedules         int
	watermarks        bool
}

func main() {
	var c campaign
	flag.Uint64Var(&c.seed, "seed", rand.Uint64N(1e9), "decides all topologies, input and schedules; random if left out")
	flag.IntVar(&c.first, "first", 0, "the number of the first topology")
	flag.IntVar(&c.topologies, "topologies", 500, "how many topologies to run")
	flag.IntVar(&c.schedules, "schedules", 10, "how many schedules to run each under")
	flag.BoolVar(&c.watermarks, "watermarks", true, "false switches watermarks off, which must give mismatches")
	show := flag.Int("show", 3, "how many topologies with a mismatch to shrink and print")
	flag.Parse()
	if flag.NArg() > 0 || c.first < 0 || c.topologies < 1 || c.schedules < 1 || *show < 0 {
		flag.Usage()
		os.Exit(2)
	}
	debug.SetGCPercent(800) // Little is live at a time.
	fmt.Printf("seed=%d\n", c.seed)
	found := c.run()
	c.report(os.Stdout, found, *show)
	unmoved := unmovedKinds()
	fmt.Printf("kinds of store moved to other tasks: %d of %d\n", len(storeKinds)-len(unmoved), len(storeKinds))
	if len(unmoved) > 0 {
		fmt.Printf("never moved: %s\n", strings.Join(unmoved, ", "))
	}
	if len(found) > 0 || len(unmoved) > 0 && c.topologies >= everyKind && c.schedules > 1 {
		os.Exit(1)
	}
}

// run returns the mismatches, in order.
func (c campaign) run() []*mismatch {
	found := make([][]*mismatch, c.topologies)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < c.topologies; i = int(next.Add(1) - 1) {
				found[i] = c.check(c.first + i)
			}
		})
	}
	workers.Wait()
	return slices.Concat(found...)
}

func (c campaign) check(topology int) (found []*mismatch) {
	m := generate(c.seed, topology)
	for number := range c.schedules {
		s := newSchedule(c.seed, topology, number)
		if differences := run(m, s, c.watermarks); len(differences) > 0 {
			found = append(found, &mismatch{topology, m, s, differences})
		}
	}
	return found
}

// report prints the first mismatch of some topologies, and then the totals.
func (c campaign) report(w io.Writer, found []*mismatch, show int) {
	firsts := slices.CompactFunc(slices.Clone(found), func(a, b *mismatch) bool { return a.topology == b.topology })
	var numbers []int
	for i, f := range firsts {
		if numbers = append(numbers, f.topology); i < show {
			f.shrink(c.watermarks)
			f.print(w)
			fmt.Fprintf(w, "Repeat: go run ./internal/determinism -seed %d -first %d -topologies 1 -schedules %d -watermarks=%t\n",
				c.seed, f.topology, c.schedules, c.watermarks)
		}
	}
	if len(numbers) > 0 {
		fmt.Fprintf(w, "\n%d topologies have mismatches, first %v\n", len(numbers), numbers[:min(len(numbers), 40)])
	}
	fmt.Fprintf(w, "topologies=%d schedules=%d mismatches=%d\n", c.topologies, c.topologies*c.schedules, len(found))
}
