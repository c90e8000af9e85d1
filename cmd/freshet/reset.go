package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

type resetFlags struct {
	appFlags
	to, back             string
	inputs, delete, keep []string
	execute, keepState   bool
}

func newResetCommand() *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Move a stopped app's input offsets and delete its internal topics",
		Long: `Move a stopped app's input offsets and delete its internal topics, so that it starts
again with empty state. Output topics are left alone. It deletes only the topics that the
app's record lists. If the app has no record yet and a topic's name could also belong to
another app, it changes nothing until --delete-topics or --keep-topics decides.

With --keep-state it deletes nothing, and keeps event time. Unless --to or --by-duration is
given, it then moves only the offsets that are outside their logs, to the nearer end.

Without --execute it only shows what it would do. It warns of each input whose records would
count twice, or be missing from the stores.`,
		Example: `  freshet reset --brokers localhost:9092 --application-id shop
  freshet reset --config app.properties --to 2026-03-01T00:00:00Z --execute
  freshet reset --config app.properties --by-duration 6h --execute
  freshet reset --config app.properties --keep-state --execute`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			to, err := parseDestination(f.to)
			if to.nearest = f.keepState && !cmd.Flags().Changed("to"); cmd.Flags().Changed("by-duration") {
				to, err = destinationBack(f.back)
			}
			if err != nil {
				return err
			}
			return f.run(cmd, func(ctx context.Context, access manifest.Access, id string) error {
				r := &reset{flags: f, access: access, cluster: access.Admin, id: id, out: cmd.OutOrStdout()}
				return r.run(ctx, to)
			})
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "earliest", "`where` to move the inputs: earliest, latest, an offset, or a time such as 2026-03-01T00:00:00Z")
	flags.StringVar(&f.back, "by-duration", "", "move the inputs to this `long` before now, such as 6h or P2D")
	flags.StringSliceVar(&f.inputs, "input-topics", nil, "the `topics` to move (default: all that the app has committed for)")
	flags.StringSliceVar(&f.delete, "delete-topics", nil, "unclear `topics` that are this app's")
	flags.StringSliceVar(&f.keep, "keep-topics", nil, "`topics` that must not be deleted")
	flags.BoolVar(&f.execute, "execute", false, "make the changes")
	flags.BoolVar(&f.keepState, "keep-state", false, "keep the stores and event time, and only move offsets")
	cmd.MarkFlagsMutuallyExclusive("to", "by-duration")
	cmd.MarkFlagsMutuallyExclusive("keep-state", "delete-topics")
	cmd.MarkFlagsMutuallyExclusive("keep-state", "keep-topics")
	return cmd
}

// reset is one run of the command.
type reset struct {
	flags   resetFlags
	access  manifest.Access
	cluster *admin.Client
	id      string
	out     io.Writer

	topics   map[string]admin.Topic
	records  records
	before   map[record.TopicPartition]record.Commit
	inputs   []string
	verdicts []verdict
	// after has the commits to make, and moved those of them whose offset is chosen anew.
	after map[record.TopicPartition]record.Commit
	moved map[record.TopicPartition]bool
}

func (r *reset) run(ctx context.Context, to destination) (err error) {
	if err = cluster.RequireStopped(ctx, r.cluster, r.id); err != nil {
		return err
	}
	if r.topics, err = r.cluster.AllTopics(ctx); err != nil {
		return err
	}
	if r.before, err = r.cluster.AllCommitted(ctx, r.id, true); err != nil {
		return err
	}
	if r.records, err = readRecords(ctx, r.access, r.id, r.topics); err != nil {
		return err
	}
	r.records.fillIn(r.before, r.id, r.topics)
	if err = r.planTopics(ctx); err != nil {
		return err
	}
	if len(r.inputs)+len(r.verdicts)+len(r.before) == 0 {
		return fmt.Errorf("app %q has no committed offsets and no internal topics on this cluster; check its id, or name its --input-topics", r.id)
	}
	stores := r.storeFates()
	if r.flags.keepState {
		r.verdicts = nil
	}
	if err = r.planOffsets(ctx, to); err != nil {
		return err
	}
	if err = r.print(); err != nil {
		return err
	}
	if err = r.warn(ctx, stores); err != nil {
		return err
	}

	var unclear error
	if topics := r.topicsTo(fateUnclear); len(topics) > 0 {
		unclear = fmt.Errorf("nothing was changed: Kafka does not show whose the unclear topics are. Name each one in "+
			"--delete-topics if it is this app's, or in --keep-topics if not: %s", strings.Join(topics, ","))
	}
	switch {
	case r.flags.execute && unclear != nil:
		return unclear
	case r.flags.execute:
		return r.execute(ctx)
	case unclear != nil:
		fmt.Fprintf(r.out, "\nDry run: %v\n", unclear)
	default:
		fmt.Fprintln(r.out, "\nDry run: nothing was changed. Add --execute to make these changes.")
	}
	return nil
}

// planTopics sorts topics into inputs and internal ones.
func (r *reset) planTopics(ctx context.Context) error {
	for _, topic := range r.flags.inputs {
		if _, ok := r.topics[topic]; !ok {
			return fmt.Errorf("--input-topics names %q, which does not exist or may not be described", topic)
		}
	}
	reads, judge := topicsOf(r.before), r.records.judge
	if r.records.manifest == nil {
		e, err := gatherEvidence(ctx, r.cluster, r.id, reads)
		if err != nil {
			return err
		}
		judge = func(topic string) verdict {
			if r.records.claimed[topic] != "" {
				return r.records.judge(topic)
			}
			return e.judge(topic)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(r.topics)) {
		_, internal := internalName(r.id, topic)
		read, named := slices.Contains(reads, topic), slices.Contains(r.flags.inputs, topic)
		// A group never commits for its own changelogs, so one that it reads is an input.
		internal = r.records.owns(topic) || internal && !r.records.listsInput(topic) && (!read || !isChangelog(topic))
		v := verdict{topic: topic, fate: fateKeep, reason: "it is the app's record, and is brought up to date"}
		switch {
		case topic == manifest.Topic(r.id):
		case internal && !named:
			v = judge(topic)
		case named || read && len(r.flags.inputs) == 0:
			r.inputs = append(r.inputs, topic)
			continue
		default:
			continue
		}
		v, err := r.overrule(v)
		if err != nil {
			return err
		}
		r.verdicts = append(r.verdicts, v)
	}
	for _, topic := range slices.Concat(r.flags.delete, r.flags.keep) {
		_, exists := r.topics[topic]
		_, internal := internalName(r.id, topic)
		judged := slices.ContainsFunc(r.verdicts, func(v verdict) bool { return v.topic == topic })
		// One that is to go may be gone already, after a reset that was interrupted.
		if gone := (internal || topic == manifest.Topic(r.id)) && !exists && !slices.Contains(r.flags.keep, topic); !judged && !gone {
			return fmt.Errorf("%q is not among the topics that could be internal to app %q; run without --delete-topics and --keep-topics to list them", topic, r.id)
		}
	}
	return nil
}

func (r *reset) overrule(v verdict) (verdict, error) {
	remove, keep := slices.Contains(r.flags.delete, v.topic), slices.Contains(r.flags.keep, v.topic)
	switch {
	case remove && keep:
		return v, fmt.Errorf("%s is in both --delete-topics and --keep-topics", v.topic)
	case remove && v.proven:
		return v, fmt.Errorf("will not delete %s, which %s", v.topic, v.reason)
	case remove:
		v.fate, v.reason = fateDelete, "--delete-topics"
	case keep:
		v.fate, v.reason = fateKeep, "--keep-topics"
	}
	return v, nil
}

func (r *reset) topicsTo(f fate) (topics []string) {
	for _, v := range r.verdicts {
		if v.fate == f {
			topics = append(topics, v.topic)
		}
	}
	return topics
}

// readTopics lists the topics that the app reads, and that stay.
func (r *reset) readTopics() []string {
	internal := slices.Concat(r.topicsTo(fateDelete), r.topicsTo(fateUnclear))
	read := slices.DeleteFunc(slices.Concat(topicsOf(r.before), r.inputs), func(topic string) bool {
		return slices.Contains(internal, topic) || r.topics[topic].Partitions == 0
	})
	slices.Sort(read)
	return slices.Compact(read)
}

func (r *reset) print() error {
	fmt.Fprintf(r.out, "Reset of %s\n", r.id)
	if read := r.readTopics(); len(read) == 0 {
		fmt.Fprintln(r.out, "\nNo input offsets are committed. To set some, name the --input-topics.")
	} else {
		table := newTable(r.out, "INPUT TOPIC\tPARTITION\tFROM\tTO")
		for _, tp := range partitionsOf(r.topics, read) {
			to := "unchanged"
			if r.moved[tp] {
				to = offsetCell(r.after, tp)
			}
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", printable(tp.Topic), tp.Partition, offsetCell(r.before, tp), to)
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	if r.flags.keepState {
		fmt.Fprintln(r.out, "\nIts stores and event time are kept.")
		return nil
	}
	if len(r.verdicts) == 0 {
		fmt.Fprintln(r.out, "\nIt has no internal topics.")
		return nil
	}
	table := newTable(r.out, "INTERNAL TOPIC\tACTION\tWHY")
	for _, v := range r.verdicts {
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(v.topic), v.fate, printable(v.reason))
	}
	return table.Flush()
}

func (r *reset) execute(ctx context.Context) error {
	// A killed instance's open transaction could still commit offsets over ours.
	if _, err := r.cluster.Committed(ctx, r.id, true, partitionsOf(r.topics, topicsOf(r.after))); err != nil {
		return err
	}
	if err := cluster.RequireStopped(ctx, r.cluster, r.id); err != nil {
		return err
	}
	// Offsets go first, as the broker refuses them if the app has started since. Repartition topics go
	// after changelogs, and the record last: they are the evidence that a second attempt would need.
	doomed := r.topicsTo(fateDelete)
	remove := func(which func(string) bool) error {
		return r.cluster.DeleteTopics(ctx, slices.DeleteFunc(slices.Clone(doomed), func(topic string) bool { return !which(topic) })...)
	}
	err := r.cluster.SetCommitted(ctx, r.id, r.after)
	if err == nil && r.flags.keepState {
		err = r.keepPositions(ctx)
	} else if err == nil {
		err = r.records.clearPositions(ctx)
	}
	if err == nil {
		err = remove(func(topic string) bool { return isChangelog(topic) && !manifest.IsTopic(topic) })
	}
	if err == nil {
		err = remove(func(topic string) bool { return !isChangelog(topic) })
	}
	if m := r.records.manifest; err == nil && m != nil && !r.flags.keepState {
		err = r.records.client.Write(ctx, m.AfterReset(func(topic string) bool { return r.topics[topic].Partitions > 0 && !slices.Contains(doomed, topic) }))
	}
	if err == nil {
		err = remove(manifest.IsTopic)
	}
	if err != nil {
		return fmt.Errorf("the reset may be half done; run it again, with the app stopped, before starting the app: %w", err)
	}
	fmt.Fprintf(r.out, "\nDone. Input topics moved: %d. Internal topics deleted: %d.\n", len(topicsOf(r.moved)), len(doomed))
	return nil
}
