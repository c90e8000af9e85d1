// Command wordcount counts the words of text files through Kafka, and prints the most frequent.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/streams"
)

func main() { command().Main() }

func command() cli.Command {
	var top uint
	return cli.Command{
		Name: "wordcount",
		Usage: "[FILE...]\n\nPublishes the files' lines to the topic lines, counts their words into word-counts, and prints\n" +
			"the totals. With no file it counts whatever comes to lines, until interrupted.",
		TakesArgs: true,
		Flags:     func(f *flag.FlagSet) { f.UintVar(&top, "top", 20, "print the `N` most frequent words; 0 for all") },
		Run:       func(ctx context.Context, env *cli.Env) error { return run(ctx, env, top) },
	}
}

func run(ctx context.Context, env *cli.Env, top uint) error {
	t, err := topology()
	if err != nil {
		return err
	}
	// Every file is checked first, so that a bad one leaves nothing half published.
	files, err := openTexts(env.Args)
	defer files.close()
	if err != nil {
		return err
	}
	if _, err := env.Config(); err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, lines.Name, counts.Name); err != nil {
		return err
	}
	if len(files) == 0 {
		return env.Serve(ctx, t)
	}
	published, err := publish(ctx, env, files)
	if err != nil {
		return err
	}
	err = env.WithApp(t, nil, func(app *streams.App) error {
		stop := env.ShowProgress("counting lines", published, func() int64 { return app.Totals().Processed })
		totals, err := app.RunToEnd(ctx)
		if stop(); err == nil {
			env.Logger.Info("done", "lines", totals.Processed, "words", totals.Repartitioned, "dropped", totals.Dropped)
		}
		return err
	})
	if err != nil {
		return err
	}
	return report(ctx, env, top)
}

func publish(ctx context.Context, env *cli.Env, files texts) (n int64, err error) {
	p, err := env.Producer(config.Map{config.LingerMs: 20, config.BatchSize: 128 << 10})
	if err != nil {
		return 0, err
	}
	for _, f := range files {
		err = errors.Join(err, f.eachLine(func(line []byte) error {
			n++
			return p.Send(ctx, producer.Record{Topic: lines.Name, Value: line}, nil)
		}))
	}
	return n, errors.Join(err, p.Close(ctx))
}

func report(ctx context.Context, env *cli.Env, top uint) error {
	totals, err := cli.ReadTable(ctx, env, counts)
	if err != nil {
		return err
	}
	words := slices.SortedFunc(maps.Keys(totals), func(a, b string) int {
		return cmp.Or(cmp.Compare(totals[b], totals[a]), cmp.Compare(a, b))
	})
	if top > 0 {
		words = words[:min(top, uint(len(words)))]
	}
	out := bufio.NewWriter(env.Stdout)
	for _, word := range words {
		_, _ = fmt.Fprintf(out, "%s\t%d\n", word, totals[word]) // Flush returns any error.
	}
	return out.Flush()
}
