// Globalview loads a topic, prints the latest value of each key in key order, and exits.
// With state.dir set, the next run reads only what is new.
//
//	go run ./examples/globalview --brokers localhost:9092 --topic customers --set retries=5
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

func main() { command().Main() }

func command() cli.Command {
	var name string
	return cli.Command{
		Name:  "globalview",
		Usage: "--topic T\n\nPrints key<TAB>value for each key of a topic, in key order.",
		Flags: func(flags *flag.FlagSet) { flags.StringVar(&name, "topic", "", "the `topic` to load") },
		Run: func(ctx context.Context, env *cli.Env) error {
			if name == "" {
				return errors.New("name one topic, with --topic")
			}
			topic := serde.NewTopic(name, serde.String(), serde.String())
			if env.Embedded {
				if err := writeSample(ctx, env, topic); err != nil {
					return err
				}
			}
			return view(ctx, env, topic)
		},
	}
}

func view(ctx context.Context, env *cli.Env, topic serde.Topic[string, string]) (err error) {
	cfg, err := config.NewReader(env.Sources()...)
	if err != nil {
		return err
	}
	m, err := globalstate.New(cfg, globalstate.Logger(env.Logger))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	table, err := globalstate.NewTable(m, topic)
	if err != nil {
		return err
	}
	stop, err := expose(env, m)
	if err != nil {
		return err
	}
	defer stop()
	if err := m.Load(ctx); err != nil {
		return err
	}

	out := bufio.NewWriter(env.Stdout)
	for e, err := range table.All(ctx) {
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s\t%s\n", printable(e.Key), printable(e.Value)); err != nil {
			return err
		}
	}
	return out.Flush()
}

// printable quotes what would break a line in two or steer a terminal.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	return strconv.Quote(s)
}

// writeSample gives the embedded broker, which starts empty, something to show.
func writeSample(ctx context.Context, env *cli.Env, topic serde.Topic[string, string]) error {
	env.Logger.Info("writing sample records", "topic", topic.Name)
	if err := env.CreateTopics(ctx, topic.Name); err != nil {
		return err
	}
	cfg, err := config.NewProducer(env.Sources()[0])
	if err != nil {
		return err
	}
	p, err := producer.New(cfg)
	if err != nil {
		return err
	}
	writer := producer.To(p, topic)
	for _, pair := range [][2]string{{"JPY", "yen"}, {"EUR", "ecu"}, {"CHF", "franc"}, {"EUR", "euro"}} {
		if _, err = writer.SendSync(ctx, pair[0], pair[1]); err != nil {
			break
		}
	}
	return errors.Join(err, p.Close(ctx))
}
