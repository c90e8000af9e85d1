package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/chaos/app"
	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// Short timeouts let a run get through many faults.
const (
	sessionTimeout     = 4 * time.Second
	transactionTimeout = 8 * time.Second
)

// scope is what a fault acts on. Faults with different targets overlap.
type scope int

const (
	oneInstance scope = iota
	spareInstance
	everyInstance
	oneBroker
	theDatabase
	oneTopic
)

// regulars is how many instances always come back. The spare is next.
const regulars = 3

type kind struct {
	name   string
	scope  scope
	inject func(*fault, context.Context) error
}

// fault is one entry of the schedule.
type fault struct {
	kind
	h      *harness
	target int // an instance, or a broker from 0
	gap    time.Duration
	rng    *rand.Rand
	// detail says how it went, for the log.
	detail string
	// missed is set if it found nothing to act on, and then it does not count.
	missed bool
}

// deal shuffles the deck. The seed fixes the order, targets and durations; the timing is the machine's.
func deal(rng *rand.Rand) []*fault {
	var faults []*fault
	first := rng.IntN(regulars)
	for _, i := range rng.Perm(len(deck)) {
		f := &fault{kind: deck[i], target: rng.IntN(regulars), rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}
		f.gap = f.upTo(2 * time.Second)
		switch f.scope {
		case oneInstance:
			f.target, first = first%regulars, first+1
		case spareInstance:
			f.target = regulars
		}
		faults = append(faults, f)
	}
	return faults
}

func (f *fault) upTo(limit time.Duration) time.Duration {
	return time.Duration(f.rng.Int64N(int64(limit)))
}

func (h *harness) runFaults(ctx context.Context) (string, bool, error) {
	maps.Copy(h.settings, map[string]any{
		config.SessionTimeoutMs: sessionTimeout.Milliseconds(),
		// Fewer requests let three brokers and four instances share two cores.
		config.CommitIntervalMs: 500, config.FetchMaxWaitMs: 500,
		config.RepartitionPurgeIntervalMs: 20000, config.StateCleanupDelayMs: 10000,
		// An odd seed has standbys and an even one has none, so tasks also move by a restore.
		config.NumStandbyReplicas: h.seed % 2,
	})
	if h.guarantee == config.ExactlyOnceV2 {
		h.settings[config.TransactionTimeoutMs] = transactionTimeout.Milliseconds()
	}
	if err := h.preload(ctx); err != nil {
		return "", false, err
	}
	h.logf("the brokers are ready")
	stopFeed := h.feed(ctx, 5)
	if err := h.startApps(ctx); err != nil {
		return "", false, err
	}
	finishDialogues := h.converse(ctx)
	rng, tally := rand.New(rand.NewPCG(h.seed, 0)), map[string]int{}
	total := 0
	for h.round = 1; h.round <= h.rounds; h.round++ {
		faults := deal(rng)
		if err := h.play(ctx, faults); err != nil {
			return "", false, err
		}
		h.logProgress(ctx)
		for _, f := range slices.DeleteFunc(faults, func(f *fault) bool { return f.missed }) {
			tally[f.name]++
			total++
		}
		if err := h.catchUp(ctx, patience); err != nil {
			return "", false, err
		}
		h.logf("round %d: caught up after %d faults", h.round, total)
	}
	stopFeed()
	finishDialogues()
	verdict, err := h.judge(ctx)
	h.logf("faults: %v; stops whose last commit failed: %d", tally, h.uncommitted.Load())
	text, clean := summary(verdict)
	return fmt.Sprintf("faults=%d %s", total, text), clean, err
}

// startApps waits for the main app to run and for Java to have had its turn. The other apps then
// start, and meet faults from their first moment.
func (h *harness) startApps(ctx context.Context) error {
	for _, in := range h.instances[:regulars] {
		if err := in.start(); err != nil {
			return err
		}
	}
	if h.apps[check.Takeover.App()] != nil {
		if err := h.javaFirst(ctx); err != nil {
			return err
		}
	}
	if err := h.catchUp(ctx, patience); err != nil {
		return err
	}
	for _, w := range h.workloads {
		if !w.Alone {
			continue
		}
		h.started = append(h.started, w.App())
		for _, in := range h.instances[:regulars] {
			fmt.Fprintln(in.current.Load().commands, app.Start, w.App())
		}
	}
	h.logf("the apps %v have started", h.started)
	return nil
}

// logProgress shows how much of each backlog and dialogue the faults have met.
func (h *harness) logProgress(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, w := range h.workloads {
		if w.NewDialogue != nil {
			h.logf("%s has given %d results so far", w.Name, h.heard.Load())
		}
		if w.Backlog == nil {
			continue
		}
		ends, endsErr := h.observer.Ends(ctx, w.Inputs...)
		if behind, err := h.observer.Behind(ctx, w.App(), ends, w.Inputs); endsErr == nil && err == nil {
			h.logf("%s has %d of %d records left", w.Name, behind.Sum(), ends.Sum())
		}
	}
}

// play starts each fault once its target is free, and waits for them all.
func (h *harness) play(ctx context.Context, faults []*fault) error {
	if h.broken[breakOffsets] {
		for _, in := range h.instances {
			defer in.breakCommits()()
		}
	}
	var running errgroup.Group
	for _, f := range faults {
		f.h = h
		running.Go(func() error { return f.run(ctx) })
		if observe.Sleep(ctx, f.gap) != nil {
			break
		}
	}
	return running.Wait()
}

func (f *fault) run(ctx context.Context) error {
	if f.scope == oneInstance || f.scope == spareInstance {
		defer f.h.instances[f.target].take()()
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	began := time.Now()
	if err := f.inject(f, ctx); err != nil {
		f.h.fail(fmt.Errorf("%s: %w", f.name, err))
		return err
	}
	if f.missed {
		f.detail += " (missed, not counted)"
	}
	f.h.logf("%s %s, over %.1fs", f.name, f.detail, time.Since(began).Seconds())
	return nil
}
