package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/security"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// appFlags name one app on one cluster.
type appFlags struct {
	brokers, file, id string
	set               []string
	timeout           time.Duration
}

func (f *appFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.id, "application-id", "", "the app's `id` (default: application.id from --config)")
	flags.StringVar(&f.brokers, "brokers", "", "comma-separated `host:port` list (default: bootstrap.servers from --config)")
	flags.StringVar(&f.file, "config", "", "read settings, such as credentials, from this .properties `file`")
	flags.StringArrayVar(&f.set, "set", nil, "one `key=value` setting, which wins over --config; may be repeated")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "give up after this long; savepoint and state allow it for each wait")
}

func (f *appFlags) config() (*config.Config, error) {
	var sources []config.Source
	if f.file != "" {
		sources = append(sources, config.File(f.file))
	}
	given := config.Map{}
	for _, setting := range f.set {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			return nil, errors.New("each --set needs the form key=value") // not echoed: it may be a secret
		}
		given[key] = value
	}
	if f.brokers != "" {
		given[config.BootstrapServers] = f.brokers
	}
	if f.id != "" {
		given[config.ApplicationID] = f.id
	}
	if f.file == "" && given[config.BootstrapServers] == nil {
		return nil, errors.New("name the cluster with --brokers, or with bootstrap.servers in --config")
	}
	cfg, err := config.NewReader(append(sources, given.From("command line"))...)
	if err == nil && cfg.Streams().String(config.ApplicationID) == "" {
		return nil, errors.New("name the app with --application-id, or with application.id in --config")
	}
	return cfg, err
}

// run calls do with access to the cluster and the app's ID, within the timeout.
func (f *appFlags) run(cmd *cobra.Command, do func(ctx context.Context, cluster manifest.Access, id string) error) error {
	return f.connect(cmd, func(cfg *config.Config, cluster manifest.Access) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		return do(ctx, cluster, cfg.Streams().String(config.ApplicationID))
	})
}

// connect is run for work of any length, which must bound each of its own waits by the timeout.
func (f *appFlags) connect(cmd *cobra.Command, do func(cfg *config.Config, cluster manifest.Access) error) error {
	if f.timeout <= 0 {
		return errors.New("--timeout must be positive, such as 1m")
	}
	cfg, err := f.config()
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, warning := range cfg.Warnings() {
		log.Warn(warning)
	}
	env := conn.Env{Logger: log, Tokens: new(security.SharedTokens)}
	cluster := manifest.Access{Reader: cfg.RestoreConsumer(), Writer: cfg.Admin(), Env: env, ClientID: "freshet-" + cmd.Name()}
	if cluster.Admin, err = admin.New(cfg.Admin(), cluster.Env, cluster.ClientID); err != nil {
		return err
	}
	defer cluster.Admin.Close()
	return do(cfg, cluster)
}

// printable makes text that others chose safe for a terminal and a table.
func printable(text string) string {
	if text == "" {
		return "-"
	}
	if strings.ContainsFunc(strings.ToValidUTF8(text, "\x00"), func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
