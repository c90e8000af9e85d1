package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/offline"
)

func newStateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Read and mend an app's stores",
		Long: `Read and mend an app's committed state, without its code.

A store is copied to a temporary directory, which TMPDIR chooses, so it may be larger than
memory. --timeout bounds each wait for the brokers, and not the whole command.`,
	}
	cmd.AddCommand(newListCommand(), newGetCommand(), newDumpCommand(), newPutCommand(), newDeleteCommand())
	cmd.SetFlagErrorFunc(func(sub *cobra.Command, err error) error {
		if strings.HasPrefix(err.Error(), "unknown shorthand flag") {
			err = fmt.Errorf("%w; for a key or value that starts with a minus, give the flags, then --, then the arguments", err)
		}
		return cmd.Parent().FlagErrorFunc()(sub, err)
	})
	return cmd
}

// stateFlags say whose state is read, and from where.
type stateFlags struct {
	appFlags
	savepoint string
}

func (f *stateFlags) registerReading(cmd *cobra.Command) {
	f.register(cmd)
	cmd.Flags().StringVar(&f.savepoint, "savepoint", "", "read the savepoint in this `place`, a directory or s3://bucket/prefix, and not Kafka")
}

// open calls do with the app. The cluster is nil for a savepoint.
func (f *stateFlags) open(cmd *cobra.Command, do func(*offline.App, *offline.Kafka) error) error {
	if cmd.Flags().Changed("savepoint") {
		place, err := openPlace(f.savepoint)
		if err != nil {
			return err
		}
		app, err := offline.OpenSavepoint(cmd.Context(), place)
		if err != nil {
			return err
		}
		return do(app, nil)
	}
	return f.connect(cmd, func(cfg *config.Config, access manifest.Access) error {
		cluster := &offline.Kafka{Access: access, ID: cfg.Streams().String(config.ApplicationID), Producer: cfg.Producer(), Timeout: f.timeout}
		app, err := cluster.Open(cmd.Context())
		if err != nil {
			return err
		}
		return do(app, cluster)
	})
}

// openStore is open for one store.
func (f *stateFlags) openStore(cmd *cobra.Command, name string, do func(*offline.App, *offline.Kafka, *offline.Store) error) error {
	return f.open(cmd, func(app *offline.App, cluster *offline.Kafka) error {
		store, err := app.Store(name)
		if err != nil {
			return err
		}
		cfg, _ := f.config() // A savepoint needs no settings, and any others have been checked.
		if err := useRegistry(cmd.Context(), cfg, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)), cmp.Or(store.Owners, store.Keys), store.Values); err != nil {
			return err
		}
		return do(app, cluster, store)
	})
}

// withRows calls do with a copy of a store, or of one key's part of it, and then deletes that.
func withRows(ctx context.Context, app *offline.App, store *offline.Store, only []byte, do func(*offline.Rows) error) error {
	signal.Ignore(syscall.SIGPIPE) // Or a reader that stops early, as head does, would leave the copy behind.
	rows, err := app.Load(ctx, store, only)
	if err != nil {
		return err
	}
	if err = do(rows); errors.Is(err, syscall.EPIPE) {
		err = nil
	}
	return errors.Join(err, rows.Close())
}

func newListCommand() *cobra.Command {
	var f stateFlags
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the stores, with their kinds and serdes",
		Example: "  freshet state list --config app.properties",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.open(cmd, func(app *offline.App, _ *offline.Kafka) error {
				return listStores(cmd.Context(), cmd.OutOrStdout(), app)
			})
		},
	}
	f.registerReading(cmd)
	return cmd
}

func listStores(ctx context.Context, out io.Writer, app *offline.App) error {
	stores, err := app.Stores()
	if err != nil {
		return err
	}
	if fmt.Fprintf(out, "Stores of %s: %d\n", printable(app.ID), len(stores)); len(stores) == 0 {
		return nil
	}
	typed := func(goType string, c *schema.Codec) string {
		return printable(goType + " (" + cmp.Or(c.Encoding, "opaque") + ")")
	}
	table := newTable(out, "STORE\tKIND\tKEY\tVALUE\tPARTITIONS\tTOPIC")
	for _, s := range stores {
		kind, partitions := s.Kind, "-"
		if s.Global != "" {
			kind = "global"
		}
		if s.Topic != "" {
			n, err := app.Source.Partitions(ctx, s.Topic)
			if err != nil {
				return err
			} else if n > 0 {
				partitions = strconv.Itoa(int(n))
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", printable(s.Name), printable(kind), typed(s.Key, cmp.Or(s.Owners, s.Keys)), typed(s.Value, s.Values), partitions, printable(s.Topic))
	}
	return table.Flush()
}

func newGetCommand() *cobra.Command {
	var f stateFlags
	var arg rowFlags
	cmd := &cobra.Command{
		Use:   "get STORE KEY",
		Short: "Print a key's value",
		Long: `Print a key's value and nothing else, or fail if it has none. A key with windows, or with rows
in several partitions, is printed as dump would. So are the rows that an operator, such as a
pattern or a join, keeps for a key. A value that only the app can decode is printed in base64.`,
		Example: `  freshet state get counts light --config app.properties
  freshet state get hourly light --window 2026-03-01T09:00:00Z --savepoint backups/monday`,
		Args: takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.openStore(cmd, args[0], func(app *offline.App, _ *offline.Kafka, store *offline.Store) error {
				sel, err := arg.selection(store, args[1])
				if err != nil {
					return err
				}
				return withRows(cmd.Context(), app, store, sel.key, func(rows *offline.Rows) error {
					return printKey(cmd.Context(), cmd.OutOrStdout(), rows, sel.in(rows), sel.whole != nil, args[1])
				})
			})
		},
	}
	f.registerReading(cmd)
	arg.register(cmd)
	return cmd
}

func printKey(ctx context.Context, out io.Writer, rows *offline.Rows, found iter.Seq2[offline.Row, error], single bool, typed string) error {
	var value string
	n := 0
	for row, err := range found {
		if err != nil {
			return err
		} else if n++; n > 1 {
			break
		}
		value = plainText(rows.Values, row.Value)
	}
	switch {
	case n == 0:
		return fmt.Errorf("the store %s has no key %q", rows.Name, typed)
	case n == 1 && single:
		_, err := fmt.Fprintln(out, value)
		return err
	}
	return printLines(ctx, out, rows, found)
}

func newDumpCommand() *cobra.Command {
	var f stateFlags
	cmd := &cobra.Command{
		Use:   "dump STORE",
		Short: "Print a store as JSON lines, which put takes back",
		Long: `Print each row of a store as a line of JSON, one partition after another. What cannot be shown
exactly is in key_base64 or value_base64. A versioned store has a line for each version.`,
		Example: "  freshet state dump counts --config app.properties > counts.jsonl",
		Args:    takes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.openStore(cmd, args[0], func(app *offline.App, _ *offline.Kafka, store *offline.Store) error {
				return withRows(cmd.Context(), app, store, nil, func(rows *offline.Rows) error {
					return printLines(cmd.Context(), cmd.OutOrStdout(), rows, rows.All())
				})
			})
		},
	}
	f.registerReading(cmd)
	return cmd
}

func printLines(ctx context.Context, out io.Writer, rows *offline.Rows, all iter.Seq2[offline.Row, error]) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	var line []byte
	for row, err := range all {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			line = appendLine(line[:0], rows, row)
			_, err = buffered.Write(line)
		}
		if err != nil {
			return err
		}
	}
	return buffered.Flush()
}
