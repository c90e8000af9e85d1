package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/interop/release"
)

type options struct {
	release  string
	released bool
	weed     string
	unpaid   int
	backlogs []scenario
	trials   []trial
}

// trial is a run that has a cluster to itself.
type trial struct {
	name string
	// upgrades is set if it needs the release's binaries.
	upgrades bool
	run      func(h *harness, ctx context.Context, name string) error
}

var trials = []trial{
	{"upgrade-exactly-once", true, rolling{settings: []string{exactlyOnce}}.run},
	{"upgrade-defaults", true, rolling{}.run},
	{"reopen-directory-at-least-once", true, reopening{written: atLeastOnce}.run},
	{"reopen-directory-exactly-once", true, reopening{written: exactlyOnce}.run},
	{"reopen-changelogs-at-least-once", true, reopening{written: atLeastOnce, newDisk: true}.run},
	{"reopen-changelogs-exactly-once", true, reopening{written: exactlyOnce, newDisk: true}.run},
	{"slow-callback", false, (*harness).runSlowCallback},
	{"shop", false, (*harness).runShop},
	{"shop-savepoint", false, (*harness).runShopSavepointInDirectory},
	{"shop-savepoint-s3", false, (*harness).runShopSavepointInS3},
	{heldName, false, (*harness).runHeld},
}

func main() {
	var o options
	flag.StringVar(&o.release, "release", release.Commit, "the `commit` to upgrade from")
	flag.BoolVar(&o.released, "released", false, "give the backlog and the slow callback to that commit, to show that the checks can fail")
	flag.IntVar(&o.unpaid, "unpaid", 100, "how many orders to add to the backlog that are never paid")
	flag.StringVar(&o.weed, "weed", "weed", "the `program` of SeaweedFS")
	only := flag.String("only", "", "do the runs whose names match this `pattern`")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, "backlog: -only:", err)
		os.Exit(2)
	}
	o.backlogs = slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !pattern.MatchString(s.name) })
	o.trials = slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !pattern.MatchString(t.name) })
	if flag.NArg() > 0 || o.unpaid < 0 || o.unpaid > maxUnpaid || len(o.backlogs)+len(o.trials) == 0 {
		fmt.Fprintf(os.Stderr, "backlog: it takes no arguments, -unpaid must be from 0 to %d, and -only must match some run; see -help\n", maxUnpaid)
		os.Exit(2)
	}
	if !run(o) {
		os.Exit(1)
	}
}

func run(o options) (passed bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "freshet-backlog-")
	if err != nil {
		fmt.Println("FAILED:", err)
		return false
	}
	h := &harness{options: o, dir: dir, began: time.Now()}
	ctx, h.fail = context.WithCancelCause(ctx)
	defer h.fail(nil)
	err = h.runAll(ctx)
	last, passed := fmt.Sprintf("runs=%d %s", h.runs, summary(h.total)), clean(h.total)
	// The first failure is the cause; the rest follow from it.
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		last, passed = fmt.Sprint("FAILED: ", err), false
	}
	if passed {
		_ = os.RemoveAll(dir) // At worst a temporary folder remains.
	} else {
		h.logf("logs and state are kept in %s", dir)
	}
	fmt.Println(last)
	return passed
}
