package streams

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/security"
	"github.com/freshet-go/freshet/internal/runtime/engine"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// App is one instance of a topology. Instances with the same application.id share its tasks.
// Its methods are safe for concurrent use. It runs once.
type App struct {
	bridgedApp
	engine instance
	// These are for LoadStore.
	env       conn.Env
	renames   []upgrade.Rename
	placement *placement
}

// instance is an engine. Behind an interface, its generic parts are not compiled again in each
// package that names an App.
type instance interface {
	Run(ctx context.Context, bounded bool) (finished bool, err error)
	SetPaused(paused bool)
}

type bridgedApp = bridge.App

// New checks that the topology can run with the settings. It neither connects nor opens anything.
// It takes [Logger], [TLS], [SASL], [OnPhase], [OnRestore], [StopTimeout], [AllowEmptyState],
// [RenamedType], [AlignSources] and [CloseWindowsAtEnd].
func New(topology *Topology, cfg *config.Config, opts ...Option) (*App, error) {
	if topology == nil || cfg == nil {
		return nil, errors.New("streams.New needs a topology and settings")
	}
	c := newCall("New", opts)
	o := engine.Options{Graph: bridge.Graph(topology), Config: cfg}
	for _, names := range all[[]string](c, "AllowEmptyState") {
		o.EmptyState.Stores = append(o.EmptyState.Stores, names...)
		o.EmptyState.AnyNew = o.EmptyState.AnyNew || len(names) == 0
	}
	if o.Env.Logger, _ = option[*slog.Logger](c, "Logger"); o.Env.Logger == nil {
		o.Env.Logger = slog.Default()
	}
	o.CloseAtEnd, o.AlignSpan = flag(c, "CloseWindowsAtEnd"), timeSpan(c, "AlignSources")
	o.Renames = all[upgrade.Rename](c, "RenamedType")
	o.Env.TLS, _ = option[*tls.Config](c, "TLS")
	o.Env.SASL, _ = option[sasl.Mechanism](c, "SASL")
	o.Env.Tokens = new(security.SharedTokens)
	if d, ok := option[time.Duration](c, "StopTimeout"); ok {
		if o.StopTimeout = d; d <= 0 {
			c.fail("StopTimeout is %s, but must be positive", d)
		}
	}
	phaseListeners, restoreListeners := all[func(from, to Phase)](c, "OnPhase"), all[func(Restore)](c, "OnRestore")
	o.OnPhase = func(from, to status.Phase) {
		for _, f := range phaseListeners {
			f(Phase(from.String()), Phase(to.String()))
		}
	}
	o.OnRestore = func(r status.Restore) {
		for _, f := range restoreListeners {
			f(Restore(r))
		}
	}
	e, err := engine.New(o)
	if err = errors.Join(append(c.finish(), err)...); err != nil {
		return nil, err
	}
	return &App{bridge.NewApp(e.View()), e, o.Env, o.Renames, topology.placement}, nil
}

// Run processes records until ctx ends. It then commits, leaves the group, and returns nil.
//
// Failures of the cluster are ridden out for task.timeout.ms. Any other failure stops the app with
// nothing committed past it; one that is a record's is a [*RecordError].
func (a *App) Run(ctx context.Context) error {
	_, err := a.engine.Run(ctx, false)
	return publicError(err)
}

// RunToEnd is Run for the input that exists when it is called. It returns once the app's instances
// have together committed all of that, and all that it led to in repartition topics. If ctx ends
// sooner, it commits what is done and returns ctx's error.
func (a *App) RunToEnd(ctx context.Context) (Totals, error) {
	finished, err := a.engine.Run(ctx, true)
	if err == nil && !finished {
		err = fmt.Errorf("stopped before the end of the input: %w", context.Cause(ctx))
	}
	return a.Totals(), publicError(err)
}

// Totals counts the work that one instance has committed.
type Totals struct {
	// Processed counts the records of input topics, dropped ones included.
	Processed int64
	// Repartitioned counts the records read from internal topics.
	Repartitioned int64
	// Produced counts the records written to topics other than changelogs.
	Produced int64
	// Dropped counts by reason, such as "null_key", "late", "skipped" or "dead_lettered".
	Dropped map[string]int64
}

// Totals returns the work committed so far.
func (a *App) Totals() Totals { return Totals(bridge.View(a).Counters().Totals) }

// Pause stops processing and timers after the batches in hand. The instance keeps its tasks, and
// goes on committing, restoring and answering queries. It may be called before Run.
func (a *App) Pause() { a.engine.SetPaused(true) }

// Resume undoes Pause.
func (a *App) Resume() { a.engine.SetPaused(false) }

// Phase is where an app is in its life.
type Phase string

// An app moves among Rebalancing, Restoring and Running. In all three, its tasks that are ready
// process records. It ends as Stopped or Failed.
const (
	Created     Phase = "created"
	Rebalancing Phase = "rebalancing" // it is waiting for the group, or going back to its last commit
	Restoring   Phase = "restoring"   // some store is catching up with its topic
	Running     Phase = "running"
	Stopping    Phase = "stopping"
	Stopped     Phase = "stopped"
	Failed      Phase = "failed"
)

// Phase returns where the app is in its life.
func (a *App) Phase() Phase { return Phase(bridge.View(a).Phase().String()) }

// OnPhase has f told of each change of the app's phase, in order. It must not block.
func OnPhase(f func(from, to Phase)) Option { return Option{"OnPhase", f} }

// Restore is how far one partition of a store has been read from its topic.
type Restore struct {
	Store, Topic string
	Partition    int32
	// Start is the offset where this restore began, Position the next one, and End the goal.
	// Records counts those applied.
	Start, Position, End, Records int64
	Done                          bool
}

// OnRestore has f told each second, and at the end, of every store that holds up a task. It may
// be called from several goroutines, and must not block.
func OnRestore(f func(Restore)) Option { return Option{"OnRestore", f} }

// Logger sets the app's logger, in place of slog's default.
func Logger(l *slog.Logger) Option { return Option{"Logger", l} }

// TLS makes every client connect with TLS, in place of the ssl.* settings.
func TLS(c *tls.Config) Option { return Option{"TLS", c} }

// SASL makes every client log in with a franz-go mechanism, in place of the sasl.* settings.
func SASL(m sasl.Mechanism) Option { return Option{"SASL", m} }

// StopTimeout bounds the last commit once Run's context has ended. By default, callbacks that are
// running have up to 40 seconds to return, and the commit then has 20. Leaving the cluster can take
// up to 5 seconds more.
func StopTimeout(d time.Duration) Option { return Option{"StopTimeout", d} }

// AllowEmptyState lets the named stores start empty, or go on with what their changelogs have,
// although their input has been processed before, as when a store is added to a running app. Without
// it that is refused, since it is also what a renamed store or a lost changelog looks like. Take a
// name out once the app has run with it, so that a later loss stops the app.
//
// With no names it allows only stores that the app did not have when it last ran, and only if no
// other store has gone at the same time.
func AllowEmptyState(stores ...string) Option { return Option{"AllowEmptyState", slices.Clone(stores)} }
