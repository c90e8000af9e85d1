// Command held is the app of the backlog's run of that name. It counts each key of the topic held-in by
// the hour, and writes the counts to held-out once their hour has closed.
package main

import (
	"context"
	"errors"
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
	brokers := flag.String("brokers", "", "bootstrap.servers")
	flag.Func("set", "a setting, as `key=value`", func(setting string) error {
		key, value, ok := strings.Cut(setting, "=")
		if settings[key] = value; !ok {
			return errors.New("it has no =")
		}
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
	in := streams.From(b, serde.NewTopic("held-in", serde.String(), serde.String()))
	closed := streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("counts").SuppressUntilClosed("closed")
	streams.SelectKey(closed.ToStream(), func(w streams.Windowed[string], _ int64) string { return w.Key }).
		To(serde.NewTopic("held-out", serde.String(), serde.Int64()))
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
