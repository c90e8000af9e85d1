// Command acks sends the same load with acks=0, 1 and all, and prints what each level costs.
//
// It gives the throughput of records sent as fast as possible, the latency of records sent one at a time, and
// how many the topic really stored. With acks=0 the clock stops when a record is written to the connection.
// The embedded broker replicates nothing, so use three real ones, as from make kafka NODES=3. If they share
// the client's cores, replication costs the same whether or not it is awaited, and only the latency differs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
)

func main() { command().Main() }

func command() cli.Command {
	var l load
	return cli.Command{
		Name:     "acks",
		Usage:    "\nSends the same load with acks=0, 1 and all, and prints throughput and latency.",
		Defaults: config.Map{config.LingerMs: 5},
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&l.topic, "topic", "perf-test", "the topic, created if missing; nothing else should write to it")
			flags.IntVar(&l.records, "records", 500_000, "records sent as fast as possible, for throughput")
			flags.IntVar(&l.probes, "probes", 1000, "records sent one at a time, for latency")
			flags.IntVar(&l.size, "size", 100, "`bytes` in each record")
		},
		Run: func(ctx context.Context, env *cli.Env) error { return compare(ctx, env, l) },
	}
}

func compare(ctx context.Context, env *cli.Env, l load) error {
	if l.records < 1 || l.probes < 1 || l.probes > 1e7 || l.size < 0 || l.size > 1<<30 {
		return errors.New("--records must be at least 1, --probes from 1 to 10 million, and --size from 0 to 1 GiB")
	}
	l.watched = new(watched)
	stop, err := env.Expose(l.watched.ready, l.watched.samples)
	if err != nil {
		return err
	}
	defer stop()
	if err := env.CreateTopics(ctx, l.topic); err != nil {
		return err
	}
	// An unreported run comes first, or the first level would pay for a broker's warming up.
	if _, err := l.run(ctx, env, "all"); err != nil {
		return err
	}

	table := tabwriter.NewWriter(env.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "acks\trecords/s\tMB/s\tp50 ms\tp99 ms\tsent\tstored\t")
	for _, acks := range []string{"0", "1", "all"} {
		r, err := l.run(ctx, env, acks)
		if err != nil {
			return fmt.Errorf("acks=%s: %w", acks, err)
		}
		rate := float64(l.records) / r.elapsed.Seconds()
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t%.1f\t%.3f\t%.3f\t%d\t%d\t\n",
			acks, rate, rate*float64(l.size)/1e6, millis(r.p50), millis(r.p99), r.sent, r.stored)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	note := "\nWith acks=0 the figures end when a record is written to the connection: no broker has confirmed it.\n"
	if env.Embedded {
		note += "Nothing is replicated on the embedded broker, so acks=1 and acks=all do the same work. Use --brokers with a real cluster.\n"
	}
	_, err = fmt.Fprint(env.Stdout, note)
	return err
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
