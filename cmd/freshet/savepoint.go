package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
)

const placeHelp = `PLACE is a directory, or s3://bucket/prefix. For S3 it reads AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and
AWS_SESSION_TOKEN, or else the shared credentials file and AWS_PROFILE; and AWS_REGION and AWS_ENDPOINT_URL.
--timeout bounds each stretch with no progress, and not the whole command.`

func newSavepointCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "savepoint",
		Short: "Save an app's state, and roll back, clone or rescale an app from it",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newSaveCommand(), newRestoreCommand())
	return cmd
}

func onePlace(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one PLACE, which is a directory or s3://bucket/prefix; see %q", cmd.CommandPath()+" --help")
	}
	return nil
}

func newSaveCommand() *cobra.Command {
	var f appFlags
	cmd := &cobra.Command{
		Use:   "create PLACE",
		Short: "Save a running or stopped app as of one consistent cut",
		Long: `Save a running or stopped app as of one consistent cut: its stores, timers and held results, the
records in its repartition topics, its event time and its input offsets.

` + placeHelp,
		Example: `  freshet savepoint create backups/monday --config app.properties
  freshet savepoint create s3://backups/shop/monday --brokers localhost:9092 --application-id shop`,
		Args: onePlace,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.withPlace(cmd, args[0], func(c savepoint.Cluster, place savepoint.Place) error {
				s, err := savepoint.Create(cmd.Context(), c, place)
				if err != nil {
					return err
				}
				records, bytes := s.Size()
				fmt.Fprintf(cmd.OutOrStdout(), "Saved %s in %s: %s records, %s.\n", s.ApplicationID, printable(place.String()), humanize.Comma(records), humanize.IBytes(uint64(bytes)))
				printUnsaved(cmd.OutOrStdout(), s)
				return printOffsets(cmd.OutOrStdout(), s)
			})
		},
	}
	f.register(cmd)
	return cmd
}

func newRestoreCommand() *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore PLACE",
		Short: "Make a stopped or new app from a savepoint",
		Long: `Make the app that --application-id names from a savepoint: the saved app's id for a rollback, or
another for a clone. Output topics are left alone. If it fails halfway, run it again; the app does not
start until then. Without --execute it only checks the savepoint and shows what it would do.

` + placeHelp,
		Example: `  freshet savepoint restore backups/monday --config app.properties --overwrite --execute
  freshet savepoint restore backups/monday --config app.properties --application-id shop-2 --partitions 12`,
		Args: onePlace,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("partitions") && (f.partitions < 1 || f.partitions > math.MaxInt16) {
				return fmt.Errorf("--partitions is %d, but must be from 1 to %d", f.partitions, math.MaxInt16)
			}
			if f.loops != "" && f.loops != savepoint.SkipLoops && f.loops != savepoint.RereadLoops {
				return errors.New("--loops must be skip or reread")
			}
			if f.newInput != "" && f.newInput != savepoint.FromStart && f.newInput != savepoint.SameOffsets {
				return errors.New("--new-input must be start or offsets")
			}
			return f.withPlace(cmd, args[0], func(c savepoint.Cluster, place savepoint.Place) error {
				return f.restore(cmd.Context(), c, place, cmd.OutOrStdout())
			})
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.Int32Var(&f.partitions, "partitions", 0, "give each part of the app that has state or a repartition topic this `number` of tasks (default: as saved)")
	flags.StringSliceVar(&f.keyed, "keyed-stores", nil, "processors' `stores` whose keys are those of their records, if the plan asks")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace the state and offsets that the app has")
	flags.StringVar(&f.loops, "loops", "", "`skip` or reread the newer records of a topic that the app both writes and reads")
	flags.StringVar(&f.newInput, "new-input", "", "`where` to go on in an input that was made again or copied, if the plan asks: start, or offsets for the saved ones")
	flags.BoolVar(&f.execute, "execute", false, "make the changes")
	return cmd
}

// withPlace calls do with the cluster and a savepoint's place.
func (f *appFlags) withPlace(cmd *cobra.Command, text string, do func(savepoint.Cluster, savepoint.Place) error) error {
	place, err := openPlace(text)
	if err != nil {
		return err
	}
	// Whatever the settings say of the app, what was aborted is no part of its state.
	f.set = append(f.set, "restore.consumer."+config.IsolationLevel+"=read_committed")
	return f.connect(cmd, func(cfg *config.Config, access manifest.Access) error {
		shown := &progressLines{out: cmd.ErrOrStderr(), last: time.Now()}
		return do(savepoint.Cluster{Access: access, Config: cfg, Timeout: f.timeout, Progress: shown.update}, place)
	})
}

// progressLines prints a line every few seconds, which suits a job's log as well as a terminal.
type progressLines struct {
	out  io.Writer
	mu   sync.Mutex
	last time.Time
}

func (p *progressLines) update(stage string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.last) >= 2*time.Second && total > 0 {
		p.last, done = time.Now(), min(done, total)
		fmt.Fprintf(p.out, "%s: %s of %s (%d%%)\n", stage, humanize.Comma(done), humanize.Comma(total), 100*done/total)
	}
}

func printUnsaved(out io.Writer, s *savepoint.Savepoint) {
	for _, sub := range s.Manifest.Outline.Subs {
		for _, store := range sub.Stores {
			if store.Changelog == "" {
				fmt.Fprintf(out, "The store %s has no changelog of its own, so it is not in the savepoint. It starts empty, or with SourceAsChangelog from its input.\n", printable(store.Name))
			}
		}
	}
}

// printOffsets says from where the input is still needed.
func printOffsets(out io.Writer, s *savepoint.Savepoint) error {
	table := newTable(out, "INPUT TOPIC\tPARTITION\tNEEDED FROM")
	for _, t := range s.Topics {
		if _, internal := s.Manifest.Topics[t.Name]; internal {
			continue
		}
		for i, p := range t.Partitions {
			offset := "-"
			if p.Commit != nil {
				offset = fmt.Sprint(p.Commit.Offset)
			}
			fmt.Fprintf(table, "%s\t%d\t%s\n", printable(t.Name), i, offset)
		}
	}
	return table.Flush()
}
