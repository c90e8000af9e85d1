// Package cli is the plumbing that the examples share: flags, settings, signals and the embedded
// broker. It is apart so that each example's topology can be copied by itself.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/testutil/broker"
)

// partitions is the count of the topics that examples create.
const partitions = 4

// Command is one example program.
type Command struct {
	// Name is also its default application.id.
	Name string
	// Usage follows the name in the help text: its arguments, then what it does.
	Usage string
	// TakesArgs allows arguments beside the flags.
	TakesArgs bool
	// Defaults are settings that the command line can override.
	Defaults config.Map
	// Flags, if set, adds the example's own flags.
	Flags func(*flag.FlagSet)
	// Run does the work. Its context ends on an interrupt.
	Run func(context.Context, *Env) error
}

// Env is what a command runs with.
type Env struct {
	Args           []string
	Stdout, Stderr io.Writer
	Logger         *slog.Logger
	// Embedded is set if no brokers were given, so that the command runs on one of its own.
	Embedded bool

	name, http string
	defaults   config.Map
	given      []config.Source
}

// Main runs the command as the process, and exits. A second interrupt ends it at once.
func (c Command) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(c.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Execute runs the command and returns its exit code: 1 for a failure, 2 for a bad flag.
func (c Command) Execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	env := &Env{Stdout: stdout, Stderr: stderr, Logger: slog.New(slog.NewTextHandler(stderr, nil)), name: c.Name, defaults: config.Map{}}
	if err := c.parse(env, args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if err := c.run(ctx, env); err != nil {
		_, _ = fmt.Fprintf(stderr, "%s: %v\n", c.Name, err)
		return 1
	}
	return 0
}

func (c Command) parse(env *Env, args []string) error {
	flags := flag.NewFlagSet(c.Name, flag.ContinueOnError)
	flags.SetOutput(env.Stderr)
	flags.Usage = func() {
		_, _ = fmt.Fprintf(env.Stderr, "Usage: %s [flags] %s\n\n", c.Name, c.Usage)
		flags.PrintDefaults()
	}
	set := config.Map{}
	flags.Func("brokers", "`host:port` list (default: start an embedded broker)", func(v string) error {
		set[config.BootstrapServers] = v
		return nil
	})
	flags.Func("config", "a .properties `file` of settings", func(v string) error {
		env.given = append(env.given, config.File(v))
		return nil
	})
	flags.Func("set", "a setting as `key=value`; may be repeated", func(v string) error {
		key, value, ok := strings.Cut(v, "=")
		if !ok {
			return errors.New("write it as key=value")
		}
		set[strings.TrimSpace(key)] = value
		return nil
	})
	flags.StringVar(&env.http, "http", "", "serve the live page, metrics and health checks at this `address`")
	if c.Flags != nil {
		c.Flags(flags)
	}
	// Flags may come after arguments too.
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return err
		}
		rest := flags.Args()
		if used := len(args) - len(rest); len(rest) == 0 || (used > 0 && args[used-1] == "--") {
			env.Args = append(env.Args, rest...)
			break
		}
		env.Args, args = append(env.Args, rest[0]), rest[1:]
	}
	env.given = append([]config.Source{c.Defaults.From("the example's defaults")}, append(env.given, set.From("command line"))...)
	return nil
}

func (c Command) run(ctx context.Context, env *Env) error {
	if len(env.Args) > 0 && !c.TakesArgs {
		return fmt.Errorf("unexpected argument %q; see --help", env.Args[0])
	}
	const none = "no-brokers-given:1"
	env.defaults[config.BootstrapServers] = none
	cfg, err := config.NewReader(env.Sources()...)
	if err != nil {
		return err
	}
	if env.Embedded = cfg.Streams().String(config.BootstrapServers) == none; env.Embedded {
		b, err := broker.Start(broker.AutoCreateTopics(), broker.DefaultPartitions(partitions))
		if err != nil {
			return err
		}
		defer b.Close()
		env.defaults[config.BootstrapServers] = b.Addr()
		env.Logger.Info("started an embedded broker, which keeps nothing once this ends; use --brokers for Kafka", "address", b.Addr())
	}
	return c.Run(ctx, env)
}

// Sources returns the settings from the command line, with the brokers.
func (e *Env) Sources() []config.Source {
	return append([]config.Source{e.defaults.From("the example's defaults")}, e.given...)
}

// Watched reports whether --http was given.
func (e *Env) Watched() bool { return e.http != "" }

// CreateTopics creates those of the topics that are missing.
func (e *Env) CreateTopics(ctx context.Context, names ...string) error {
	cfg, err := config.NewReader(e.Sources()...)
	if err != nil {
		return err
	}
	client, err := admin.New(cfg.Admin(), conn.Env{Logger: e.Logger}, e.name+"-admin")
	if err != nil {
		return err
	}
	defer client.Close()
	specs := make([]admin.Spec, len(names))
	for i, name := range names {
		specs[i] = admin.Spec{Name: name, Partitions: partitions, Replication: int16(cfg.Streams().Int(config.ReplicationFactor))}
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Admin().Duration(config.DefaultAPITimeoutMs))
	defer cancel()
	return client.Create(ctx, specs...)
}
