// Shop turns a database's changes and a topic of payments into alerts, reports and PostgreSQL tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/examples/shop/pipeline"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/postgres"
)

const usage = `

Reads these topics, each partition in order of event time:
  shop.customers   Debezium JSON, with the key {"id":7} and the columns id and country
  shop.orders      Debezium JSON, with the key {"id":1} and the columns id, customer, product and cents
  shop.payments    A payment's id, and {"order":1,"card":"c9","ok":true,"ts_ms":1761372000000}

Writes each of these once, as text:
  shop.unpaid      The id and cents of an order with no ok payment within 15 minutes of its placing
  shop.revenue     DE/2025-10-26, and the cents of that day in Berlin, by the customer's country at the time
  shop.top         2025-10-26T02:00:00Z, and that hour's three most ordered products, as tea,mug,pot
  shop.suspects    The id and card of an ok payment that follows three failures within 10 minutes

Without --brokers it makes up a weekend's input, and prints the results. With --http, orders then keep
coming for the live page to show.`

var outputs = []serde.Topic[string, string]{pipeline.Unpaid, pipeline.Revenue, pipeline.Top, pipeline.Suspects}

func main() { command().Main() }

func command() cli.Command {
	var dsn string
	var toEnd bool
	return cli.Command{
		Name: "shop", Usage: usage,
		Flags: func(f *flag.FlagSet) {
			f.StringVar(&dsn, "postgres", "", "also fill the tables order_log and customer_totals, which it creates, in the database with this `DSN`")
			f.BoolVar(&toEnd, "to-end", false, "stop at the input's end, and close all windows for good")
		},
		Run: func(ctx context.Context, env *cli.Env) error { return run(ctx, env, dsn, toEnd) },
	}
}

func run(ctx context.Context, env *cli.Env, dsn string, toEnd bool) error {
	if _, err := env.Config(); err != nil {
		return err
	}
	var tables *pipeline.Tables
	if dsn != "" {
		pool, err := openDatabase(ctx, env, dsn)
		if err != nil {
			return fmt.Errorf("--postgres: %w", err)
		}
		defer pool.Close()
		tables = pipeline.InPostgres(pool)
	}
	topology, err := pipeline.New(tables).Build()
	if err != nil {
		return err
	}
	topics := []string{pipeline.Customers.Name, pipeline.Orders.Name, pipeline.Payments.Name}
	for _, topic := range outputs {
		topics = append(topics, topic.Name)
	}
	switch err := env.CreateTopics(ctx, topics...); {
	case err != nil:
		return err
	case env.Embedded:
		return demo(ctx, env, topology, env.Watched() && !toEnd)
	case !toEnd:
		return env.Serve(ctx, topology)
	}
	totals, err := env.RunToEnd(ctx, topology, streams.CloseWindowsAtEnd())
	if err == nil {
		env.Logger.Info("reached the end of the input", "processed", totals.Processed, "dropped", totals.Dropped)
	}
	return err
}

// openDatabase creates the tables. It waits for a server that is down, as the sinks do.
func openDatabase(ctx context.Context, env *cli.Env, dsn string) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, dsn)
	if err != nil {
		// pgx quotes the text, and cannot always find the password in one that is malformed.
		return nil, errors.New("the DSN cannot be used: write it as postgres://user:password@host:5432/database, and check any files that it names")
	}
	waits := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	err = backoff.RetryNotify(func() error {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		err := pipeline.CreateTables(attempt, pool)
		if postgres.IsOutage(err) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(waits, ctx), func(err error, _ time.Duration) { env.Logger.Warn("waiting for the database", "error", err) })
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}
