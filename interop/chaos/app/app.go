// Package app is the process under test. The harness talks to it in lines: commands go to its
// standard input, and events come as JSON from its standard output.
package app

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
)

// Spec is what one process runs.
type Spec struct {
	Name      string
	Workloads []string
	Settings  map[string]any
	// Release is how many stateless steps to add, so that a rolling deploy changes the topology.
	Release int
}

// The commands. The end of the input is a Stop too.
const (
	Stop = "stop"
	Dump = "dump"
)

// Event is one message to the harness. One of its fields is set.
type Event struct {
	Phase string `json:",omitempty"`
	// Restored counts the changelog records that a finished restore applied.
	Restored int64 `json:",omitempty"`
	// Stores answers Dump with the rows of the active tasks, by store and key.
	Stores map[string]Rows `json:",omitzero"`
	// Problem fails the run.
	Problem string `json:",omitempty"`
}

// Rows are a store's values, as JSON, by key.
type Rows map[string]json.RawMessage

// ExitUncommitted is the exit code of a requested stop whose last commit failed, as it may during
// another fault.
const ExitUncommitted = 3

// Main runs the process, and returns its exit code.
func Main(spec Spec) int {
	var mu sync.Mutex
	tell := func(e Event) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(os.Stdout).Encode(e) // If the harness is gone, the input ends too.
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	app, stores, err := build(spec, log, tell)
	if err != nil {
		tell(Event{Problem: err.Error()})
		return 1
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		defer stop()
		for in := bufio.NewScanner(os.Stdin); in.Scan() && in.Text() == Dump; {
			tell(dump(ctx, app, stores))
		}
	}()

	before := goleak.IgnoreCurrent()
	err = app.Run(ctx)
	if ctx.Err() == nil {
		tell(Event{Problem: fmt.Sprintf("it stopped by itself: %v", err)})
		return 1
	}
	if leak := awaitGoroutines(before); leak != nil {
		tell(Event{Problem: leak.Error()})
		return 1
	}
	if err != nil {
		log.Error("the stop failed", "error", err)
		return ExitUncommitted
	}
	return 0
}

func build(spec Spec, log *slog.Logger, tell func(Event)) (*streams.App, []store, error) {
	p := &plan{Builder: streams.NewBuilder(), Spec: spec}
	for _, name := range spec.Workloads {
		add := workloads[name]
		if add == nil {
			return nil, nil, fmt.Errorf("the workload %s has no topology", name)
		}
		add(p)
	}
	topology, err := p.Build()
	if err != nil {
		return nil, nil, err
	}
	cfg, err := config.New(config.Map(spec.Settings))
	if err != nil {
		return nil, nil, err
	}
	app, err := streams.New(topology, cfg, streams.Logger(log),
		streams.OnPhase(func(_, to streams.Phase) { tell(Event{Phase: string(to)}) }),
		streams.OnRestore(func(r streams.Restore) {
			if r.Done {
				tell(Event{Restored: r.Records})
			}
		}))
	return app, p.stores, err
}

func dump(ctx context.Context, app *streams.App, stores []store) Event {
	e := Event{Stores: map[string]Rows{}}
	for _, s := range stores {
		rows, err := s.read(ctx, app)
		if err != nil {
			return Event{Problem: fmt.Sprintf("reading the store %s: %v", s.name, err)}
		}
		e.Stores[s.name] = rows
	}
	return e
}

// awaitGoroutines gives goroutines that are on their way out time to go, on a slow machine.
func awaitGoroutines(before goleak.Option) (leak error) {
	for deadline := time.Now().Add(10 * time.Second); ; {
		if leak = goleak.Find(before); leak == nil || time.Now().After(deadline) {
			return leak
		}
	}
}
