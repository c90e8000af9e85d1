package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/bench/internal/floor"
	"github.com/freshet-go/freshet/bench/internal/nexmark"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

type options struct {
	against, only, broker, collector, out, page string
	scale                                       float64
	runs                                        int
	java, profile, keep, report                 bool
	settings                                    map[string]string
}

// harness is one invocation's settings and its hold on the broker.
type harness struct {
	options
	admin   *kadm.Client
	results *results
	loaded  map[string]bool // input topics
	// releaseDir has this program as built on the last release, once a step has needed it.
	releaseDir string
	// changes are the rows so far of a comparison with the release.
	changes changes
	// javaRuns holds Java's runs by its job, since workloads share them.
	javaRuns map[string][]run
}

// step is a workload or a check.
type step struct {
	name string
	run  func(*harness, context.Context) error
}

func steps() []step {
	var all []step
	for _, w := range workloads {
		all = append(all, step{w.name, func(h *harness, ctx context.Context) error { return h.compare(ctx, w) }})
	}
	return append(all, step{"latency", (*harness).latency}, step{"idle", (*harness).idle},
		step{"scaling", (*harness).scaling}, step{timersName, (*harness).timers},
		step{"async", (*harness).async}, step{"sink", (*harness).sink}, step{"savepoint", (*harness).savepoint},
		step{"page", (*harness).openPage}, step{"watermarks", (*harness).watermarks})
}

func main() {
	o := options{settings: map[string]string{}}
	job := flag.String("job", "", "be Freshet's side of the run that this `JSON` describes")
	asFloor := flag.Bool("floor", false, "with -job, be the floor instead")
	flag.StringVar(&o.against, "against", "java", "compare with java, flink, or the last release")
	flag.StringVar(&o.only, "only", "", "run only these `names`, separated by commas: "+strings.Join(namesOf(steps()), ", ")+
		"; java stands for the workloads and latency; or against flink: "+strings.Join(namesOf(nexmarkSteps()), ", ")+
		"; or against the release: "+strings.Join(namesOf(releaseSteps()), ", "))
	flag.Float64Var(&o.scale, "scale", 1, "multiply the sizes of the inputs by this")
	flag.IntVar(&o.runs, "runs", 3, "report the median of this many runs")
	flag.StringVar(&o.broker, "broker", "", "use the broker at this `address` rather than start one")
	flag.StringVar(&o.collector, "collector", "", "Java's garbage collector, Parallel or G1 (default: try both, keep the better)")
	flag.BoolVar(&o.java, "java", true, "run Java or Flink too")
	flag.BoolVar(&o.profile, "profile", false, "write Freshet's CPU and allocation profiles beside the results")
	flag.BoolVar(&o.keep, "keep", false, "leave the input topics on the broker, for the next invocation")
	flag.BoolVar(&o.report, "report", false, "run nothing, and rewrite the page's tables and chart from the results")
	flag.StringVar(&o.out, "out", "out", "the `folder` of the results, into which new ones are merged")
	flag.StringVar(&o.page, "page", "../docs/performance.md", "the `file` that -report rewrites")
	flag.Func("set", "give both sides this `key=value` setting; may be repeated", func(s string) error {
		key, value, found := strings.Cut(s, "=")
		if o.settings[key] = value; !found {
			return errors.New("it has no =")
		}
		return nil
	})
	flag.Parse()

	var err error
	if *job != "" {
		err = runJob(*job, *asFloor)
	} else {
		err = bench(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// runJob is a process that the harness has started.
func runJob(text string, asFloor bool) error {
	var job app.Job
	switch err := json.Unmarshal([]byte(text), &job); {
	case err != nil:
		return err
	case asFloor:
		return floor.Run(job)
	case job.Topology == timersName:
		return runTimers(job)
	case slices.Contains(namesOf(nexmarkSteps()), job.Topology):
		return nexmark.Run(job)
	case job.Settings[config.ApplicationServer] != "":
		job.Attach = serveMonitor(job.Settings[config.ApplicationServer])
	}
	return app.Run(job)
}

func bench(o options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	h := &harness{options: o, loaded: map[string]bool{}, javaRuns: map[string][]run{}}
	if h.results, err = readResults(o.out); err != nil {
		return err
	}
	if o.report {
		return h.results.rewrite(o.page)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer func() { _ = os.RemoveAll(h.releaseDir) }() // At worst a temporary folder remains.
	if o.against == "release" {
		if err := h.buildRelease(ctx); err != nil {
			return err
		}
	}
	if h.broker == "" {
		say("starting Apache Kafka %s", apache.Current)
		cluster, err := apache.Start(ctx, apache.Options{
			JVMFlags:   []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"},
			Properties: map[string]string{"log.segment.delete.delay.ms": "1000", "log.cleaner.backoff.ms": "3600000"},
		})
		if err != nil {
			return err
		}
		defer cluster.Close()
		h.broker = cluster.Addr()
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(h.broker), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	h.admin = kadm.NewClient(client)
	defer h.unload(ctx)

	// One failure should not cost the other figures of a long run.
	var errs []error
	for i, s := range chosen {
		say("%s (%d of %d)", s.name, i+1, len(chosen))
		if err := s.run(h, ctx); err != nil {
			say("%s FAILED: %v", s.name, err)
			errs = append(errs, fmt.Errorf("%s: %w", s.name, err))
		}
		if err := errors.Join(h.results.write(o.out), ctx.Err()); err != nil {
			return err
		}
	}
	if o.against == "release" {
		fmt.Print(h.changes.summary())
	} else {
		fmt.Print(h.results.summary())
	}
	return errors.Join(errs...)
}

// choose checks the options, and returns the steps to run.
func (o options) choose() ([]step, error) {
	all := map[string][]step{"java": steps(), "flink": nexmarkSteps(), "release": releaseSteps()}[o.against]
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: name workloads with -only", flag.Arg(0))
	case !(o.scale >= 0.01 && o.scale <= 10):
		return nil, fmt.Errorf("-scale is %v, but must be from 0.01 to 10", o.scale)
	case all == nil:
		return nil, fmt.Errorf("-against is %q, but must be java, flink or release", o.against)
	case o.runs < 1:
		return nil, fmt.Errorf("-runs is %d, but must be at least 1", o.runs)
	case o.collector != "" && !slices.Contains(collectors, o.collector):
		return nil, fmt.Errorf("-collector is %q, but must be %s", o.collector, strings.Join(collectors, " or "))
	}
	if o.only == "" {
		return all, nil
	}
	wanted := strings.Split(o.only, ",")
	if i := slices.Index(wanted, "java"); i >= 0 && o.against == "java" {
		wanted = append(slices.Replace(wanted, i, i+1, "latency"), namesOf(all[:len(workloads)])...)
	}
	for _, name := range wanted {
		if !slices.Contains(namesOf(all), name) {
			return nil, fmt.Errorf("no workload %q: choose among %s", name, strings.Join(namesOf(all), ", "))
		}
	}
	return slices.DeleteFunc(all, func(s step) bool { return !slices.Contains(wanted, s.name) }), nil
}

func namesOf(steps []step) (names []string) {
	for _, s := range steps {
		names = append(names, s.name)
	}
	return names
}

var began = time.Now()

// say prints progress.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%7s  %s\n", time.Since(began).Round(time.Second), fmt.Sprintf(format, args...))
}
