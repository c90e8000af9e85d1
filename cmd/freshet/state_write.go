package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/runtime/offline"
)

// shownChanges is how many rows a plan lists, and shownRunes how much of each key and value.
const shownChanges, shownRunes = 10, 120

type writeFlags struct {
	stateFlags
	rowFlags
	partition          int32
	execute, unchecked bool
}

func (f *writeFlags) register(cmd *cobra.Command) {
	f.stateFlags.register(cmd)
	f.rowFlags.register(cmd)
	cmd.Flags().Int32Var(&f.partition, "partition", -1, "the key's `partition`, if only the app's own code can tell it")
	cmd.Flags().BoolVar(&f.execute, "execute", false, "make the changes")
}

func newPutCommand() *cobra.Command {
	var f writeFlags
	var file, at string
	cmd := &cobra.Command{
		Use:   "put STORE (KEY VALUE | --file FILE)",
		Short: "Set rows of a stopped app's store",
		Long: `Set one row of a stopped app's store, or all those in a file such as dump writes. Every row is
checked against the store's serdes first, and then all are written in one transaction. Nothing
is sent downstream.

Without --execute it only shows what it would do.`,
		Example: `  freshet state put counts light 42 --config app.properties --execute
  freshet state put counts --file counts.jsonl --config app.properties --execute`,
		Args: func(cmd *cobra.Command, args []string) error {
			if fromFile := file != ""; fromFile && len(args) != 1 || !fromFile && len(args) != 3 {
				return fmt.Errorf("put takes STORE KEY VALUE, or STORE and --file; see %q", cmd.CommandPath()+" --help")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if file == "" {
				return f.edit(cmd, args[0], func(p *plan) error { return f.putTyped(p, args[1], args[2], at) })
			}
			in, name := cmd.InOrStdin(), "the input"
			if file != "-" {
				opened, err := os.Open(file)
				if err != nil {
					return err
				}
				defer func() { _ = opened.Close() }() // It was only read.
				in, name = opened, file
			}
			return f.edit(cmd, args[0], func(p *plan) error { return p.putAll(cmd.Context(), name, newLineReader(in)) })
		},
	}
	f.register(cmd)
	cmd.Flags().StringVar(&file, "file", "", "read JSON lines from this `file`, or from standard input if it is -")
	cmd.Flags().StringVar(&at, "time", "", "the row's `time` (default: the one that it has, or else the store's latest)")
	cmd.Flags().BoolVar(&f.unchecked, "unchecked", false, "also write what only the app's own code could check")
	for _, single := range []string{"window", "base64", "partition", "time"} {
		cmd.MarkFlagsMutuallyExclusive("file", single)
	}
	return cmd
}

func (f *writeFlags) putTyped(p *plan, key, value, at string) (err error) {
	row, place := offline.Row{Time: offline.NoTime}, offline.Place{}
	if _, row.Key, err = f.key(p.Store, key); err != nil {
		return err
	} else if row.Key == nil {
		return fmt.Errorf("the store %s has windows: name one with --window", p.Name)
	}
	if row.Value, err = f.encode("value", p.Values, value); err != nil {
		return err
	}
	if at != "" {
		parsed, err := parseInstant(at)
		if err != nil {
			return fmt.Errorf("--time: %w", err)
		}
		row.Time = int64(*parsed)
	}
	if f.partition >= 0 {
		place = offline.Place{Partition: f.partition, Of: p.Partitions()}
	}
	if err = p.put(row, place); errors.Is(err, offline.ErrUnplaced) {
		return fmt.Errorf("%w with --partition", err)
	}
	return err
}

func newDeleteCommand() *cobra.Command {
	var f writeFlags
	cmd := &cobra.Command{
		Use:   "delete STORE KEY",
		Short: "Delete a key from a stopped app's store",
		Long: `Delete a key from a stopped app's store: the rows that get prints, so all of its windows unless
--window names one. Nothing is sent downstream.

Without --execute it only shows what it would do.`,
		Example: "  freshet state delete counts light --config app.properties --execute",
		Args:    takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.edit(cmd, args[0], func(p *plan) error { return f.deleteTyped(p, args[1]) })
		},
	}
	f.register(cmd)
	return cmd
}

func (f *writeFlags) deleteTyped(p *plan, typed string) error {
	sel, err := f.selection(p.Store, typed)
	if err != nil {
		return err
	}
	var doomed []offline.Row // A scan must end before a write.
	for row, err := range sel.in(p.Rows) {
		if err != nil {
			return err
		} else if f.partition < 0 || row.Partition == f.partition {
			doomed = append(doomed, offline.Row{Key: bytes.Clone(row.Key), Time: offline.NoTime, Partition: row.Partition})
		}
	}
	if len(doomed) == 0 {
		return fmt.Errorf("the store %s has no key %q", p.Name, typed)
	}
	for _, row := range doomed {
		if err := p.put(row, offline.Place{Partition: row.Partition, Of: p.Partitions()}); err != nil {
			return err
		}
	}
	return nil
}

// edit has fill make a plan, prints that, and carries it out if told to.
func (f *writeFlags) edit(cmd *cobra.Command, name string, fill func(*plan) error) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	return f.openStore(cmd, name, func(app *offline.App, cluster *offline.Kafka, store *offline.Store) error {
		if err := store.Writable(); err != nil {
			return err
		}
		// A large store takes a while to copy, so this comes first as well as last.
		running := cluster.RequireStopped(ctx)
		if running != nil && f.execute {
			return running
		}
		return withRows(ctx, app, store, nil, func(rows *offline.Rows) (err error) {
			p := &plan{unchecked: f.unchecked, counts: map[offline.Outcome]int{}}
			if p.Edit, err = cluster.Edit(ctx, rows); err == nil {
				err = fill(p)
			}
			if err != nil {
				return fmt.Errorf("nothing was written: %w", err)
			}
			// A plan that nobody reads to its end is still carried out.
			switch p.print(out); {
			case p.writes() == 0:
				fmt.Fprintln(out, "\nThere is nothing to write.")
			case !f.execute && running != nil:
				fmt.Fprintf(out, "\nDry run: nothing was changed, and %v\n", running)
			case !f.execute:
				fmt.Fprintln(out, "\nDry run: nothing was changed. Add --execute to make these changes.")
			default:
				if err := p.Commit(ctx); err != nil {
					return err
				}
				fmt.Fprintf(out, "\nDone. Rows written: %d.\n", p.writes())
			}
			return nil
		})
	})
}

// plan is an edit, with an account of it.
type plan struct {
	*offline.Edit
	unchecked bool
	counts    map[offline.Outcome]int
	shown     []string
}

func (p *plan) putAll(ctx context.Context, name string, lines *lineReader) error {
	for n := 0; ctx.Err() == nil; n++ {
		l, err := lines.next()
		if errors.Is(err, io.EOF) && n == 0 {
			return fmt.Errorf("%s has no rows", name)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		var row offline.Row
		var place offline.Place
		if err == nil {
			row, place, err = l.row(p.Store, p.Partitions())
		}
		if err == nil {
			err = p.put(row, place)
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", name, lines.number(), err)
		}
	}
	return ctx.Err()
}

// put checks only what it changes, so that a row which the app wrote always passes.
func (p *plan) put(row offline.Row, place offline.Place) error {
	c, err := p.Put(row, place)
	if err != nil {
		return err
	}
	if c.Outcome == offline.Added {
		err = p.check("key", p.Keys, p.Inner(row.Key))
	}
	if c.Outcome == offline.Added || c.Outcome == offline.Changed && !bytes.Equal(c.Old, row.Value) {
		err = cmp.Or(err, p.check("value", p.Values, row.Value))
	}
	if p.counts[c.Outcome]++; c.Outcome >= offline.Added && len(p.shown) < shownChanges {
		key := rowCell(p.Keys, p.Inner(row.Key))
		if p.Windows != nil {
			_, start, _ := p.Windows.Split(row.Key)
			key += " at " + strings.Trim(string(instant(start).append(nil)), `"`)
		}
		p.shown = append(p.shown, fmt.Sprintf("%s\t%d\t%s\t%s", key, c.Partition, rowCell(p.Values, c.Old), rowCell(p.Values, row.Value)))
	}
	return err
}

func (p *plan) check(name string, c *schema.Codec, data []byte) error {
	switch doubt, err := c.Check(data); {
	case err != nil:
		return fmt.Errorf("the app could not decode the %s: %w", name, err)
	case doubt != "" && !p.unchecked:
		return fmt.Errorf("the %s may not fit, as %s: if it is right, add --unchecked", name, doubt)
	}
	return nil
}

func rowCell(c *schema.Codec, data []byte) string {
	if data == nil {
		return "-"
	}
	text := cmp.Or(plainText(c, data), `""`)
	if clipped := fmt.Sprintf("%.*s", shownRunes, text); clipped != text {
		text = clipped + "..."
	}
	return printable(text)
}

func (p *plan) writes() int {
	return p.counts[offline.Added] + p.counts[offline.Changed] + p.counts[offline.Deleted]
}

func (p *plan) print(out io.Writer) {
	fmt.Fprintf(out, "Store %s: %d to add, %d to change, %d to delete, %d as they are.\n",
		p.Name, p.counts[offline.Added], p.counts[offline.Changed], p.counts[offline.Deleted], p.counts[offline.Unchanged])
	if n := p.counts[offline.Expired]; n > 0 {
		fmt.Fprintf(out, "Left out, since they are older than what the store keeps: %d.\n", n)
	}
	if len(p.shown) == 0 {
		return
	}
	table := newTable(out, "KEY\tPARTITION\tWAS\tBECOMES")
	if fmt.Fprintln(table, strings.Join(p.shown, "\n")); p.writes() > len(p.shown) {
		fmt.Fprintf(table, "and %d more\n", p.writes()-len(p.shown))
	}
	_ = table.Flush()
}
