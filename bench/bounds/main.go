// Command bounds checks that an app's resident memory stays within memory.max.bytes and the allowance
// beyond it, on input that is made to strain it. Each row runs in a process of its own, on Apache
// Kafka, and its results are checked. It needs Linux, a JDK and Maven.
//
// Each row runs with the default budget, and with one of 64 MiB. The rows are:
//
//   - zstd: 200 partitions, each with a batch that inflates to 10 MB.
//   - codecs: 80 such, in gzip, snappy, LZ4 and zstd.
//   - restore: those as a table, which is then restored.
//   - global: those as a global table.
//   - aligned: 100 such in zstd, whose tasks wait for each other.
//   - records: 200 such in zstd, with records of 1 MB.
//   - batches: 400 partitions, each with an uncompressed batch of 1 MB.
//   - oversize: batches that would inflate to 200 MB, and are refused.
//   - unmatched: one record releases 2 million of a left join.
//   - suppressed: one record releases a million suppressed counts.
//   - fan-out: one record joins a million.
//   - partitions: a million keys counted on 200 partitions.
//   - headers: 20,000 keys counted, with 1,000 headers a record.
//   - writes: one record forwards 5 million keys to a Count, and is refused.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/observe"
)

// allowance is what the docs allow beyond the budget, in MiB.
const allowance = 64

// budgets are the values of memory.max.bytes, in MiB. The first is the default.
var budgets = []int64{512, 64}

func main() {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	job := flag.String("job", "", "be the app that this `JSON` describes")
	only := flag.String("only", "", "run only these `rows`, separated by commas: "+strings.Join(names, ", "))
	broker := flag.String("broker", "", "use the broker at this `address` rather than start one")
	budget := flag.Int64("budget", 0, "run only with this many `MiB` of memory.max.bytes")
	profiles := flag.String("profiles", "", "write a profile of each run's largest heap to this `folder`")
	flag.Parse()
	if *budget > 0 {
		budgets = []int64{*budget}
	}
	var err error
	if *job != "" {
		err = runApp(*job)
	} else if chosen := strings.Split(*only, ","); *only == "" {
		err = run(rows, *broker, *profiles)
	} else if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
		err = fmt.Errorf("no row %q: choose among %s", chosen[i], strings.Join(names, ", "))
	} else {
		err = run(slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(chosen, r.name) }), *broker, *profiles)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bounds:", err)
		os.Exit(1)
	}
}

func run(chosen []row, broker, profiles string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if broker == "" {
		fmt.Fprintln(os.Stderr, "starting Apache Kafka", apache.Current)
		cluster, err := apache.Start(ctx, apache.Options{JVMFlags: []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}})
		if err != nil {
			return err
		}
		defer cluster.Close()
		broker = cluster.Addr()
	}
	observer, err := observe.New(broker)
	if err != nil {
		return err
	}
	defer observer.Close()

	var errs []error
	fmt.Printf("%-12s %7s %6s %6s %8s  %s\n", "row", "budget", "bound", "peak", "time", "(memory in MiB)")
	for _, r := range chosen {
		h := &harness{row: r, broker: broker, observer: observer, profiles: profiles, prefix: fmt.Sprint("bounds-", time.Now().UnixMilli())}
		err := h.load(ctx)
		for i := 0; err == nil && i < len(budgets); i++ {
			began, bound := time.Now(), budgets[i]+allowance
			peak, err := h.measure(ctx, budgets[i])
			if err == nil && peak > bound {
				err = fmt.Errorf("%d MiB is over the bound", peak)
			}
			verdict := "ok"
			if err != nil {
				verdict, errs = "FAILED", append(errs, fmt.Errorf("%s at %d MiB: %w", r.name, budgets[i], err))
			}
			fmt.Printf("%-12s %7d %6d %6d %8s  %s\n", r.name, budgets[i], bound, peak, time.Since(began).Round(time.Second), verdict)
		}
		if err = errors.Join(err, h.unload(ctx), ctx.Err()); err != nil {
			return errors.Join(append(errs, fmt.Errorf("%s: %w", r.name, err))...)
		}
	}
	return errors.Join(errs...)
}
