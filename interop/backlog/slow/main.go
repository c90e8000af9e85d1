// Command slow copies and counts records. A record whose value is a duration takes that long.
// It has the examples' flags --brokers and --set.
package main

import (
	"context"
	"flag"
	"log"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func main() {
	settings := config.Map{}
	brokers := flag.String("brokers", "", "`host:port` list")
	flag.Func("set", "a setting as `key=value`; may be repeated", func(text string) error {
		key, value, _ := strings.Cut(text, "=")
		settings[key] = value
		return nil
	})
	flag.Parse()
	settings[config.BootstrapServers] = *brokers
	if err := run(settings); err != nil {
		log.Fatal(err)
	}
}

func run(settings config.Map) error {
	b := streams.NewBuilder()
	done := streams.MapValues(streams.From(b, serde.NewTopic("jobs", serde.String(), serde.String())), func(_, job string) (string, error) {
		if pause, err := time.ParseDuration(job); err == nil {
			time.Sleep(pause)
		}
		return job, nil
	})
	done.To(serde.NewTopic("jobs-done", serde.String(), serde.String()))
	done.GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		return err
	}
	cfg, err := config.New(settings)
	if err != nil {
		return err
	}
	app, err := streams.New(topology, cfg)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return app.Run(ctx)
}
