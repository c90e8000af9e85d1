package main

import (
	"cmp"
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

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/chaos/app"
	"github.com/freshet-go/freshet/interop/chaos/check"
)

// specVariable makes this program an instance of the app under test.
const specVariable = "FRESHET_CHAOS_APP"

type options struct {
	mode, kafka, guarantee string
	rounds, brokers        int
	seed                   uint64
	keep                   bool
	broken                 map[string]bool
	workloads              []check.Workload
	overrides              map[string]any
}

// What the harness itself can break.
const breakOffsets, breakTakeover = "offsets", "takeover"

var breakable = []string{breakOffsets, app.BreakIdle, app.BreakWatermarks, breakTakeover, app.BreakUpgrade}

// modes return the last line to print, and whether it is a pass.
var modes = map[string]func(*harness, context.Context) (string, bool, error){
	"faults":  (*harness).runFaults,
	"restart": (*harness).runRestart,
	"pauses":  (*harness).runPauses,
}

func main() {
	if text := os.Getenv(specVariable); text != "" {
		var spec app.Spec
		if err := json.Unmarshal([]byte(text), &spec); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", specVariable, err)
			os.Exit(2)
		}
		os.Exit(app.Main(spec))
	}
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	passed := run(ctx, o)
	if stop(); !passed {
		os.Exit(1)
	}
}

func parseFlags() (o options, err error) {
	var names []string
	for _, w := range check.Workloads {
		if w.Name != "counts" {
			names = append(names, w.Name)
		}
	}
	flag.StringVar(&o.mode, "mode", "faults", "faults; restart, to measure the replay after a crash; or pauses, to measure those of rebalances")
	flag.IntVar(&o.rounds, "rounds", 3, fmt.Sprintf("rounds of %d faults, or of a stop and a start in the mode pauses", len(deck)))
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the schedule and the input")
	flag.StringVar(&o.kafka, "kafka", apache.Current, "the brokers' release: "+apache.Current+" or "+apache.Previous)
	flag.IntVar(&o.brokers, "brokers", 3, "number of brokers; the mode faults needs at least 3")
	flag.StringVar(&o.guarantee, "guarantee", config.ExactlyOnceV2, "the app's processing.guarantee")
	o.broken = map[string]bool{}
	flag.Func("break", "`features` to break, to show that their checks can fail: any of "+strings.Join(breakable, ","), func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if o.broken[name] = true; !slices.Contains(breakable, name) {
				return fmt.Errorf("choose from %s", strings.Join(breakable, ", "))
			}
		}
		return nil
	})
	flag.BoolVar(&o.keep, "keep", false, "keep the logs and data of a run that passes")
	chosen := flag.String("workloads", strings.Join(names, ","), "what the app runs in the mode faults")
	o.overrides = map[string]any{}
	flag.Func("set", "a setting of the app as `key=value`; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write it as key=value")
		}
		o.overrides[key] = value
		return nil
	})
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
	case modes[o.mode] == nil:
		return o, fmt.Errorf("-mode is %q, not faults, restart or pauses", o.mode)
	case o.rounds < 1:
		return o, errors.New("-rounds must be at least 1")
	case o.kafka != apache.Current && o.kafka != apache.Previous:
		return o, fmt.Errorf("-kafka is %q, not %s or %s", o.kafka, apache.Current, apache.Previous)
	case o.guarantee != config.ExactlyOnceV2 && o.guarantee != config.AtLeastOnce:
		return o, fmt.Errorf("-guarantee is %q, not %s or %s", o.guarantee, config.ExactlyOnceV2, config.AtLeastOnce)
	case o.mode == "faults" && o.brokers < 3:
		return o, errors.New("-brokers must be at least 3 for one to be killed")
	case o.mode != "faults":
		*chosen = "counts"
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.IndexFunc(check.Workloads, func(w check.Workload) bool { return w.Name == name })
		if i < 0 {
			return o, fmt.Errorf("there is no workload %q; choose from %s", name, strings.Join(names, ", "))
		}
		o.workloads = append(o.workloads, check.Workloads[i])
	}
	return o, nil
}

func run(ctx context.Context, o options) (passed bool) {
	dir, err := os.MkdirTemp("", "freshet-chaos-")
	if err != nil {
		fmt.Println("FAILED:", err)
		return false
	}
	h, ctx := newHarness(ctx, o, dir)
	h.logf("starting Kafka %s; logs are in %s", o.kafka, dir)
	var last string
	if err = h.open(ctx); err == nil {
		last, passed, err = modes[o.mode](h, ctx)
	}
	// The first failure is the cause; the rest follow from it.
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		last, passed = fmt.Sprint("FAILED: ", err), false
	}
	h.close()
	if passed && !o.keep {
		_ = os.RemoveAll(dir) // At worst a temporary folder remains.
	} else {
		h.logf("logs and data are kept in %s", dir)
	}
	fmt.Println(last)
	return passed
}
