package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
)

type restoreFlags struct {
	appFlags
	partitions         int32
	keyed              []string
	loops, newInput    string
	overwrite, execute bool
}

func (f *restoreFlags) restore(ctx context.Context, c savepoint.Cluster, place savepoint.Place, out io.Writer) error {
	id := c.Config.Streams().String(config.ApplicationID)
	opening, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	s, err := savepoint.Open(opening, place)
	if err != nil {
		return err
	}
	r, err := savepoint.Prepare(ctx, c, s, savepoint.Options{Tasks: f.partitions, Keyed: f.keyed, Loops: f.loops, NewInput: f.newInput})
	if err != nil {
		return err
	}
	if err := requireUnclaimed(ctx, c, id, r); err != nil {
		return err
	}
	if err := printRestore(out, id, r); err != nil {
		return err
	}
	switch unasked := r.Overwrites && !f.overwrite; {
	case unasked && f.execute:
		return fmt.Errorf("the app %q has state or offsets, so nothing was changed: add --overwrite to replace them, or choose another --application-id", id)
	case unasked:
		fmt.Fprintln(out, "\nDry run: nothing was changed. The app has state or offsets: add --overwrite --execute to replace them.")
	case !f.execute:
		fmt.Fprintln(out, "\nDry run: nothing was changed. Add --execute to make these changes.")
	default:
		if err := r.Execute(ctx); err != nil {
			return err
		}
		fmt.Fprintf(out, "\nDone. Start %s as usual.\n", id)
	}
	return nil
}

// requireUnclaimed keeps a restore away from the topics of an app with a similar id.
func requireUnclaimed(ctx context.Context, c savepoint.Cluster, id string, r *savepoint.Restore) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	topics, err := c.Admin.AllTopics(ctx)
	if err != nil {
		return err
	}
	known, err := readRecords(ctx, c.Access, id, topics)
	for _, topic := range r.Deleted {
		if other := known.claimed[topic]; other != "" {
			return fmt.Errorf("the topic %s belongs to the app %s: choose another --application-id", topic, other)
		}
	}
	return err
}

func printRestore(out io.Writer, id string, r *savepoint.Restore) error {
	s := r.Savepoint
	fmt.Fprintf(out, "Restore of %s from the savepoint of %s, made at %s\n", id, printable(s.ApplicationID), s.Created.Format(time.RFC3339))
	table := newTable(out, "INPUT TOPIC\tPARTITIONS\tGOES ON FROM")
	for _, in := range r.Inputs {
		fmt.Fprintf(table, "%s\t%d\t%s\n", printable(in.Topic), in.Partitions, inputFate(in, r.Plan.Routings[in.Topic]))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	table = newTable(out, "INTERNAL TOPIC\tPARTITIONS\tRECORDS\tACTION")
	sinks := false
	for _, t := range r.Plan.Topics {
		partitions, records, action := fmt.Sprint(t.Partitions), int64(0), "create"
		if saved := s.Topic(t.From); saved != nil {
			if records = saved.Records(); len(saved.Partitions) != int(t.Partitions) {
				partitions = fmt.Sprintf("%d -> %d", len(saved.Partitions), t.Partitions)
			}
		}
		switch {
		case slices.Contains(r.Kept, t.Name):
			records, action = 0, "keep, with its sink's checkpoint"
		case slices.Contains(r.Deleted, t.Name):
			action = "replace"
		}
		sinks = sinks || t.Input != nil && t.Input.Role == graph.SinkLog
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", t.Name, partitions, humanize.Comma(records), action)
	}
	for _, name := range r.Deleted {
		if !slices.ContainsFunc(r.Plan.Topics, func(t *rescale.Topic) bool { return t.Name == name }) {
			fmt.Fprintf(table, "%s\t-\t-\tdelete\n", printable(name))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out)
	for _, note := range r.Plan.Notes {
		fmt.Fprintf(out, "Note: %s.\n", printable(note))
	}
	printUnsaved(out, s)
	fmt.Fprintln(out, "Output topics are left alone. What the app has written since the savepoint, it writes again.")
	if sinks {
		fmt.Fprintln(out, "So it does to its sinks' tables: an upsert catches up, and an append gets those rows twice.")
	}
	if id != s.ApplicationID {
		fmt.Fprintf(out, "It writes where its code says, so point it away from the outputs of %s if that still runs.\n", printable(s.ApplicationID))
	}
	if s.Manifest.Guarantee == config.AtLeastOnce {
		fmt.Fprintln(out, "The app ran at-least-once, so records that were in flight may be processed again, as after a crash.")
	}
	return nil
}

func inputFate(in savepoint.Input, routing graph.Routing) (text string) {
	switch {
	case in.Partitions == 0:
		return "nowhere: it is gone"
	case in.Skipped:
		text = "its end, where the records that waited in it are written again"
	case in.Remade:
		text = "its start, since it is another topic than the one that was read"
	case in.Lost > 0:
		text = fmt.Sprintf("the saved offsets, but %s after those have been DELETED, so the app will stop and say how to go on", humanize.Comma(in.Lost))
	default:
		text = "the saved offsets"
	}
	if routing.Routers > 0 {
		text += fmt.Sprintf("; routed to %d tasks", routing.Tasks)
	}
	return text
}
