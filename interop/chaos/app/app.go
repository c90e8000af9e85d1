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
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/streams"
)

// Spec is what one process runs.
type Spec struct {
	Name string
	// Apps has the workloads of each application.id.
	Apps map[string][]string
	// Running lists the apps that run from the start. Others wait for a Start.
	Running  []string
	Settings map[string]any
	// Postgres is the DSN of the database, if a workload has tables.
	Postgres string
	// Release is how many stateless steps to add, so that a rolling deploy changes the topology.
	Release int
	// Misfit, if set, is the one of Misfits to change.
	Misfit string
	// Broken has the features to go without.
	Broken map[string]bool
}

// Misfits are the stores that a topology can change so that it would misread them: the first in its
// window size, and the second in its value type.
var Misfits = []string{"visits", "queues"}

// The keys of Spec.Broken.
const (
	BreakIdle       = "idle"
	BreakWatermarks = "watermarks"
	BreakUpgrade    = "upgrade"
)

// The commands. Start is followed by a space and an application.id. The end of the input is a Stop too.
const (
	Start  = "start"
	Stop   = "stop"
	Dump   = "dump"
	Pause  = "pause"
	Resume = "resume"
)

// Event is one message to the harness. One of its fields is set.
type Event struct {
	// Phase is "running" if all the started apps are, and otherwise that of one which is not.
	Phase string `json:",omitempty"`
	// Restored counts the changelog records that a finished restore applied.
	Restored int64 `json:",omitempty"`
	// Stores answers Dump with the rows of the active tasks, by store and key.
	Stores map[string]Rows `json:",omitzero"`
	// Problem is why the process cannot go on.
	Problem string `json:",omitempty"`
}

// Rows are a store's values, as JSON, by key.
type Rows map[string]json.RawMessage

// ExitUncommitted is the exit code of a requested stop whose last commit failed, as it may during
// another fault.
const ExitUncommitted = 3

type process struct {
	Spec
	log         *slog.Logger
	database    *pgxpool.Pool
	running     sync.WaitGroup
	uncommitted atomic.Bool
	// stores belongs to the goroutine that takes commands.
	stores map[*streams.App][]store

	mu     sync.Mutex
	phases map[string]streams.Phase
}

// Main runs the process, and returns its exit code.
func Main(spec Spec) int {
	p := &process{
		Spec: spec, log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		stores: map[*streams.App][]store{}, phases: map[string]streams.Phase{},
	}
	before := goleak.IgnoreCurrent()
	ctx, stop := context.WithCancel(context.Background())
	if spec.Postgres != "" {
		var err error
		if p.database, err = pgxpool.New(ctx, spec.Postgres); err != nil {
			die(err)
		}
	}
	for _, id := range spec.Running {
		p.start(ctx, id)
	}
	if len(spec.Running) == 0 {
		tell(Event{Phase: string(streams.Running)})
	}
	for in := bufio.NewScanner(os.Stdin); in.Scan() && in.Text() != Stop; {
		switch command, id, _ := strings.Cut(in.Text(), " "); command {
		case Start:
			p.start(ctx, id)
		case Dump:
			tell(p.dump(ctx))
		case Pause:
			for app := range p.stores {
				app.Pause()
			}
		case Resume:
			for app := range p.stores {
				app.Resume()
			}
		}
	}
	stop()
	if p.running.Wait(); p.database != nil {
		p.database.Close()
	}
	if leak := awaitGoroutines(before); leak != nil {
		die(leak)
	}
	if p.uncommitted.Load() {
		return ExitUncommitted
	}
	return 0
}

// tell writes an event at once, so that those of several goroutines do not mix.
func tell(e Event) {
	_ = json.NewEncoder(os.Stdout).Encode(e) // If the harness is gone, the input ends too.
}

func die(err error) {
	tell(Event{Problem: err.Error()})
	os.Exit(1)
}

func (p *process) start(ctx context.Context, id string) {
	app, err := p.build(id)
	if err != nil {
		die(err)
	}
	p.setPhase(id, streams.Created)
	p.running.Go(func() {
		if err := app.Run(ctx); ctx.Err() == nil {
			die(fmt.Errorf("the app %s stopped by itself: %w", id, err))
		} else if err != nil {
			p.log.Error("the stop failed", "app", id, "error", err)
			p.uncommitted.Store(true)
		}
	})
}

func (p *process) setPhase(id string, to streams.Phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.phases[id] = to
	all := string(streams.Running)
	for id, phase := range p.phases {
		if phase != streams.Running {
			all = fmt.Sprint(phase, " in the app ", id)
		}
	}
	tell(Event{Phase: all})
}

func (p *process) build(id string) (*streams.App, error) {
	plan := &plan{Builder: streams.NewBuilder(), Spec: p.Spec, database: p.database, settings: config.Map{config.ApplicationID: id}}
	for _, name := range p.Apps[id] {
		add := workloads[name]
		if add == nil {
			return nil, fmt.Errorf("the workload %s has no topology", name)
		}
		add(plan)
	}
	topology, err := plan.Build()
	if err != nil {
		return nil, err
	}
	bridge.Graph(topology).NoWatermarks = plan.noWatermarks
	cfg, err := config.New(config.Map(p.Settings), plan.settings)
	if err != nil {
		return nil, err
	}
	app, err := streams.New(topology, cfg, append(plan.options, streams.Logger(p.log.With("app", id)),
		streams.OnPhase(func(_, to streams.Phase) { p.setPhase(id, to) }),
		streams.OnRestore(func(r streams.Restore) {
			if r.Done {
				tell(Event{Restored: r.Records})
			}
		}))...)
	p.stores[app] = plan.stores
	return app, err
}

func (p *process) dump(ctx context.Context) Event {
	e := Event{Stores: map[string]Rows{}}
	for app, stores := range p.stores {
		for _, s := range stores {
			rows, err := s.read(ctx, app)
			if err != nil {
				return Event{Problem: fmt.Sprintf("reading the store %s: %v", s.name, err)}
			}
			e.Stores[s.name] = rows
		}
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
