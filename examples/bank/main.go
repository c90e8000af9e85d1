// Command bank books transfers between accounts exactly once, and prints the balances.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/google/uuid"

	"github.com/freshet-go/freshet/examples/bank/ledger"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/streams"
)

func main() { command().Main() }

func command() cli.Command {
	var transfers uint
	return cli.Command{
		Name: "bank",
		Usage: "\n\nPublishes random transfers to the topic transfers, one in ten of them twice, books them into\n" +
			"statements, and prints each account's balance in cents.",
		Flags: func(f *flag.FlagSet) {
			f.UintVar(&transfers, "transfers", 1000, "publish `N` transfers; with 0, book whatever comes until interrupted")
		},
		Run: func(ctx context.Context, env *cli.Env) error { return run(ctx, env, transfers) },
	}
}

func run(ctx context.Context, env *cli.Env, transfers uint) error {
	b := streams.NewBuilder()
	ledger.Add(b)
	topology, err := b.Build()
	if err != nil {
		return err
	}
	if _, err := env.Config(); err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, ledger.Transfers.Name, ledger.Statements.Name); err != nil {
		return err
	}
	if transfers == 0 {
		return env.Serve(ctx, topology)
	}
	if err := publish(ctx, env, transfers); err != nil {
		return err
	}
	if _, err := env.RunToEnd(ctx, topology); err != nil {
		return err
	}
	return report(ctx, env)
}

func publish(ctx context.Context, env *cli.Env, n uint) (err error) {
	p, err := env.Producer(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	transfers := producer.To(p, ledger.Transfers)
	names := []string{"ada", "bo", "cy", "di", "ed"}
	for i := range n {
		pair := rand.Perm(len(names))
		t := ledger.Transfer{ID: uuid.NewString(), From: names[pair[0]], To: names[pair[1]], Cents: 1 + rand.Int64N(10_000)}
		if err = transfers.Send(ctx, t.From, t, nil); err == nil && i%10 == 0 {
			err = transfers.Send(ctx, t.From, t, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func report(ctx context.Context, env *cli.Env) error {
	latest, err := cli.ReadTable(ctx, env, ledger.Statements)
	if err != nil {
		return err
	}
	var total ledger.Account
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		a := latest[name].Account
		total.Balance, total.Postings = total.Balance+a.Balance, total.Postings+a.Postings
		fmt.Fprintf(env.Stdout, "%s\t%d\t%d postings\n", name, a.Balance, a.Postings)
	}
	_, err = fmt.Fprintf(env.Stdout, "total\t%d\t%d postings\n", total.Balance, total.Postings)
	return err
}
