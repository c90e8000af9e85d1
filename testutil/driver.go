// Package testutil tests a topology with no broker. Its [Driver] runs the same task code as an
// app, on the calling goroutine, with a fake clock.
//
// Topics have three partitions unless you say otherwise, so a test shows mistakes in keying that
// one partition would hide. As in an app, each partition's task has a stream time of its own.
package testutil

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/driver"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/streams"
)

// Driver runs a topology. Each record sent is processed at once, with all that follows from it
// through internal topics. It is not safe for concurrent use. Once a record has failed, every
// call returns that error.
type Driver struct {
	core     *driver.Driver
	topology *streams.Topology
}

// Option adjusts [NewDriver].
type Option struct{ apply func(*options) }

type options struct {
	driver.Options
	settings []config.Source
	dir      string
	err      error
}

// Partitions sets the partition count of the named topics, or with none named, of all others.
func Partitions(n int, topics ...string) Option {
	return Option{func(o *options) {
		if n < 1 || n > math.MaxInt16 {
			o.err = fmt.Errorf("testutil.Partitions is %d, but must be from 1 to %d", n, math.MaxInt16)
		} else if len(topics) == 0 {
			o.Partitions = int32(n)
		}
		for _, topic := range topics {
			o.TopicPartitions[topic] = int32(n)
		}
	}}
}

// Settings gives the driver an app's settings. The application.id is "test" unless they say otherwise.
func Settings(settings config.Source) Option {
	return Option{func(o *options) { o.settings = append(o.settings, settings) }}
}

// StartAt sets the fake wall clock, which otherwise starts at the beginning of 2025, UTC.
func StartAt(t time.Time) Option { return Option{func(o *options) { o.Now = t.UnixMilli() }} }

// ManualCommit commits only at [Driver.Commit], so that caches merge updates as they do in an app.
// Otherwise a commit follows every record.
func ManualCommit() Option { return Option{func(o *options) { o.ManualCommit = true }} }

// Shuffle tests that results do not depend on timing. Records that are sent then only gather, as a
// backlog. [Driver.Commit], and each call that commits or moves the clock, works that off under a
// schedule drawn from the seed: tasks run at different speeds on up to three instances, caches
// shrink, commits come at any point, and instances crash, as under exactly-once.
func Shuffle(seed uint64) Option {
	return Option{func(o *options) { o.Shuffle = rand.New(rand.NewPCG(seed, 0)) }}
}

// StateDir keeps the stores on disk, in an empty directory, rather than in memory.
func StateDir(dir string) Option { return Option{func(o *options) { o.dir = dir }} }

// Logger receives the warnings that an app would log. They are otherwise discarded.
func Logger(l *slog.Logger) Option {
	return Option{func(o *options) { o.Logger = cmp.Or(l, o.Logger) }}
}

// NewDriver starts a topology's tasks.
func NewDriver(topology *streams.Topology, opts ...Option) (*Driver, error) {
	if topology == nil {
		return nil, errors.New("testutil.NewDriver needs a topology")
	}
	o := options{
		Options: driver.Options{
			Logger: slog.New(slog.DiscardHandler), Partitions: 3, TopicPartitions: map[string]int32{},
			Now: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		},
		settings: []config.Source{config.Map{"application.id": "test", "bootstrap.servers": "localhost:9092"}},
	}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	if o.err != nil {
		return nil, o.err
	}
	cfg, err := config.New(o.settings...)
	if err != nil {
		return nil, err
	}
	// Tests date their records freely, whatever the fake clock says.
	if o.Settings = task.SettingsFrom(cfg); !cfg.Streams().IsSet(config.EventTimeAfterMaxMs) {
		o.MaxAhead = 0
	}
	if o.dir == "" {
		o.DB = state.OpenMemory()
	} else if o.DB, err = state.Open(o.dir, state.Options{MemoryBytes: 16 << 20, Logger: o.Logger}); err != nil {
		return nil, err
	}
	core, err := driver.New(bridge.Graph(topology), o.Options)
	if err != nil {
		return nil, bridge.PublicError(topology, err)
	}
	return &Driver{core, topology}, nil
}

// Now returns the fake wall clock.
func (d *Driver) Now() time.Time { return time.UnixMilli(d.core.Now) }

// Advance moves the wall clock forward, fires the timers that are due, and closes windows by
// [streams.IdleTimeout].
func (d *Driver) Advance(by time.Duration) error {
	if by < 0 {
		return fmt.Errorf("the clock cannot go back by %s", -by)
	}
	return bridge.PublicError(d.topology, d.core.Advance(by.Milliseconds()))
}

// CloseWindows closes every window, as [streams.CloseWindowsAtEnd] does. No record can be sent afterwards.
func (d *Driver) CloseWindows() error { return bridge.PublicError(d.topology, d.core.CloseWindows()) }

// Commit flushes the caches, and processes what comes out of them.
func (d *Driver) Commit() error { return bridge.PublicError(d.topology, d.core.Commit()) }

// Restart commits, and then acts as if the app had moved to a new machine: processors start again,
// and stores are rebuilt from their changelogs.
func (d *Driver) Restart() error { return bridge.PublicError(d.topology, d.core.Restart()) }

// Rescale moves the state to that many tasks, as a savepoint and its restore with --partitions and
// --keyed-stores do, and commits. With [Shuffle] the savepoint falls anywhere in the backlog. It returns
// the tool's notes, which say what keeps its count, and why.
func (d *Driver) Rescale(tasks int, keyedStores ...string) (notes []string, err error) {
	if tasks < 1 || tasks > math.MaxInt16 {
		return nil, fmt.Errorf("the task count is %d, but must be from 1 to %d", tasks, math.MaxInt16)
	}
	notes, err = d.core.Rescale(int32(tasks), keyedStores)
	return notes, bridge.PublicError(d.topology, err)
}

// Upgrade is [Driver.Restart] with the next release's topology, and applies its [streams.Migrate]
// options. As an app does, it refuses one that would misread the state; the driver then goes on
// with the old. It takes [streams.RenamedType].
func (d *Driver) Upgrade(next *streams.Topology, opts ...streams.Option) error {
	if next == nil {
		return errors.New("the driver needs a topology to upgrade to")
	}
	hazards, err := next.CheckUpgrade(d.core.WithMigrationsMade(d.topology.Describe(), bridge.Graph(next)), opts...)
	for _, h := range hazards {
		if h.Risk == streams.Misreads {
			err = errors.Join(err, errors.New(h.Text))
		}
	}
	if err != nil {
		return err
	}
	d.topology = next
	return bridge.PublicError(next, d.core.Upgrade(bridge.Graph(next)))
}

// Dropped counts the records dropped so far, by reason, such as "null_key" or "late".
func (d *Driver) Dropped() map[string]int64 { return d.core.Dropped() }

// Metric returns a metric that processors have defined, summed over them and their tasks: a counter's
// or gauge's value, or by NAME_sum and NAME_count those of a histogram. It reports whether there is one.
func (d *Driver) Metric(name string) (value float64, ok bool) {
	for _, v := range d.core.Metrics.Snapshot() {
		switch histogram := v.Kind == meter.Distribution; {
		case histogram && name == v.Name+"_count":
			value, ok = value+float64(v.Count), true
		case histogram && name == v.Name+"_sum", !histogram && name == v.Name:
			value, ok = value+v.Sum, true
		}
	}
	return value, ok
}

// Close ends the tasks and frees the stores.
func (d *Driver) Close() error { return d.core.Close() }
