package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

func newStatusCommand() *cobra.Command {
	var f appFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show an app's members, tasks and lag",
		Long: `Show an app's members, the tasks of each, and the lag of every partition that it reads.

It asks only the brokers, so it also works when the app is stopped or stuck.`,
		Example: "  freshet status --brokers localhost:9092 --application-id shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.run(cmd, func(ctx context.Context, cluster manifest.Access, id string) error {
				return status(ctx, cmd.OutOrStdout(), cluster.Admin, id)
			})
		},
	}
	f.register(cmd)
	return cmd
}

func status(ctx context.Context, out io.Writer, cluster *admin.Client, id string) error {
	g, err := cluster.DescribeGroup(ctx, id)
	if err != nil {
		return err
	}
	switch g.State {
	case admin.StateDead:
		return fmt.Errorf("there is no group %q: the app has never run on this cluster, or its offsets have expired", id)
	case admin.StateEmpty:
		fmt.Fprintf(out, "%s: stopped\n", id)
	case admin.StateStable:
		fmt.Fprintf(out, "%s: running\n", id)
	default:
		fmt.Fprintf(out, "%s: rebalancing (%s); tasks may be missing below\n", id, printable(g.State))
	}
	if g.State == admin.StateStable && !group.IsOurs(g.Protocol) {
		fmt.Fprintln(out, "Its members are not Freshet instances, so their tasks are not shown.")
	}
	if err := printMembers(out, g.Members); err != nil {
		return err
	}
	return printLag(ctx, out, cluster, id, g.Members)
}

func printMembers(out io.Writer, members []admin.Member) error {
	if len(members) == 0 {
		return nil
	}
	table := newTable(out, "#\tCLIENT\tINSTANCE\tHOST\tENDPOINT\tTHREADS\tACTIVE\tSTANDBY\tWARMING UP")
	var refusals []string
	for i, m := range members {
		// Either may be missing or foreign, and then its columns stay empty.
		claim, _ := assign.ParseClaim(m.Subscription)
		grant, _ := assign.ParseGrant(m.Assignment)
		threads := "-"
		if claim.Threads > 0 {
			threads = strconv.Itoa(claim.Threads)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", i+1, printable(m.ClientID), printable(m.InstanceID),
			printable(strings.TrimPrefix(m.Host, "/")), printable(claim.Endpoint), threads,
			taskList(grant.Active), taskList(grant.Standby), taskList(grant.Warmup))
		if grant.Error != "" {
			refusals = append(refusals, fmt.Sprintf("Member %d cannot run: %s", i+1, printable(grant.Error)))
		}
	}
	for _, refusal := range refusals {
		fmt.Fprintln(table, refusal)
	}
	return table.Flush()
}

func taskList(tasks []assign.TaskID) string {
	names := make([]string, len(tasks))
	for i, task := range tasks {
		names[i] = task.String()
	}
	return printable(strings.Join(names, ","))
}

func printLag(ctx context.Context, out io.Writer, cluster *admin.Client, id string, members []admin.Member) error {
	commits, err := cluster.AllCommitted(ctx, id, false)
	if err != nil {
		return err
	}
	owners := make(map[record.TopicPartition]string)
	for tp := range commits {
		owners[tp] = "-"
	}
	for i, m := range members {
		for _, tp := range m.Partitions {
			owners[tp] = strconv.Itoa(i + 1)
		}
	}
	topics, err := cluster.Topics(ctx, topicsOf(owners)...)
	if err != nil {
		return err
	}
	// Every partition is shown, since one that nobody reads or commits lags most of all.
	tps := partitionsOf(topics, slices.Collect(maps.Keys(topics)))
	if len(tps) == 0 {
		fmt.Fprintln(out, "\nIt has no partitions assigned and no offsets committed.")
		return nil
	}
	starts, ends, err := bounds(ctx, cluster, tps)
	if err != nil {
		return err
	}
	table := newTable(out, "TOPIC\tPARTITION\tMEMBER\tCOMMITTED\tEND\tLAG")
	var total int64
	for _, tp := range tps {
		lag := max(ends[tp]-max(commits[tp].Offset, starts[tp]), 0)
		total += lag
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%d\t%d\n", printable(tp.Topic), tp.Partition, printable(owners[tp]), offsetCell(commits, tp), ends[tp], lag)
	}
	fmt.Fprintf(table, "\nTotal lag: %d\n", total)
	return table.Flush()
}

func newTable(out io.Writer, header string) *tabwriter.Writer {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", header)
	return table
}

func offsetCell(commits map[record.TopicPartition]record.Commit, tp record.TopicPartition) string {
	if commit, ok := commits[tp]; ok {
		return strconv.FormatInt(commit.Offset, 10)
	}
	return "-"
}

func bounds(ctx context.Context, cluster *admin.Client, tps []record.TopicPartition) (starts, ends map[record.TopicPartition]int64, err error) {
	if starts, err = cluster.Offsets(ctx, admin.Start, tps); err == nil {
		ends, err = cluster.Offsets(ctx, admin.End, tps)
	}
	return starts, ends, err
}

// topicsOf returns the topics in a map's keys, sorted.
func topicsOf[V any](byPartition map[record.TopicPartition]V) []string {
	names := make([]string, 0, len(byPartition))
	for tp := range byPartition {
		names = append(names, tp.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// partitionsOf returns all partitions of the named topics, sorted.
func partitionsOf(topics map[string]admin.Topic, names []string) (tps []record.TopicPartition) {
	for _, name := range names {
		for p := range topics[name].Partitions {
			tps = append(tps, record.TopicPartition{Topic: name, Partition: p})
		}
	}
	slices.SortFunc(tps, func(a, b record.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return slices.Compact(tps)
}
