package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check settings",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newExplainCommand())
	return cmd
}

func newExplainCommand() *cobra.Command {
	var asJSON, standalone bool
	cmd := &cobra.Command{
		Use:   "explain [--json] [--producer] FILE",
		Short: "Print each client's effective settings and where they came from",
		Long: `Explain reads a .properties file as an app would, and prints each client's
effective settings and where they came from, with secrets hidden. It opens the
key stores that the file names, but connects to nothing.

Warnings go to standard error. The exit status is 1 if the file is invalid, or
is not enough by itself to log in.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			load := config.New
			if standalone {
				load = config.NewProducer
			}
			cfg, err := load(config.File(args[0]))
			if err != nil {
				return err
			}
			missing, err := checkSecurity(cfg)
			for _, warning := range append(cfg.Warnings(), missing...) {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return errors.Join(encoder.Encode(cfg.Explain()), err)
			}
			return errors.Join(printSettings(cmd.OutOrStdout(), cfg.Explain()), err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, `print {client: {key: {"value": ..., "origin": ...}}}`)
	cmd.Flags().BoolVar(&standalone, "producer", false, "read the file as a standalone producer's")
	return cmd
}

// checkSecurity does what creating the clients would. A store that is missing
// is only a warning, as the file may be meant for another machine.
func checkSecurity(cfg *config.Config) (missing []string, err error) {
	_, registryErr := security.NewTLS(cfg.Registry(), nil)
	if registryErr != nil {
		registryErr = fmt.Errorf("schema.registry.%w", registryErr)
	}
	found := []error{registryErr}
	for _, view := range []config.View{cfg.Producer(), cfg.MainConsumer(), cfg.RestoreConsumer(), cfg.GlobalConsumer(), cfg.Admin()} {
		found = append(found, conn.Check(view)...)
	}
	seen := map[string]bool{}
	for _, problem := range found {
		if problem == nil || seen[problem.Error()] {
			continue
		}
		seen[problem.Error()] = true
		if errors.Is(problem, fs.ErrNotExist) {
			missing = append(missing, strings.Split(problem.Error(), "\n")...)
		} else {
			err = errors.Join(err, problem)
		}
	}
	return missing, err
}

func printSettings(out io.Writer, all map[string]map[string]config.Setting) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	separator := ""
	for _, client := range []string{"streams", "producer", "main.consumer", "restore.consumer", "global.consumer", "admin", "registry", "topic"} {
		settings, ok := all[client]
		if !ok {
			continue
		}
		fmt.Fprintf(w, "%s[%s]\n", separator, client)
		separator = "\n"
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if s := settings[key]; !beside(key, s, settings) {
				fmt.Fprintf(w, "%s\t%s\t%s\n", cell(key), cell(s.Value), s.Origin)
			}
		}
	}
	return w.Flush()
}

// beside reports whether a setting is beside the point: an empty default, or a
// default for TLS or SASL where that is off.
func beside(key string, s config.Setting, settings map[string]config.Setting) bool {
	protocol, ok := settings[config.SecurityProtocol]
	off := strings.Contains(key, "ssl.") && !strings.HasSuffix(protocol.Value, "SSL") ||
		strings.HasPrefix(key, "sasl.") && !strings.HasPrefix(protocol.Value, "SASL")
	return s.Origin == "default" && (s.Value == "" || ok && off)
}

// cell keeps a value to one line, free of control characters, and shortens inline certificates.
func cell(s string) string {
	if strings.HasPrefix(s, "-----BEGIN") {
		return fmt.Sprintf("(%d bytes of PEM)", len(s))
	}
	if s == "" {
		return `""`
	}
	return printable(s)
}
