// Lookup prices orders by calling a slow HTTP service, many calls at a time.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
)

func main() { command().Main() }

type options struct {
	orders      uint
	concurrency int
	delay       time.Duration
}

func command() cli.Command {
	var o options
	return cli.Command{
		Name: "lookup",
		Usage: `

Starts a price service on this machine, publishes orders such as {"product":"tea","quantity":2} to
the topic orders, and prices them into priced-orders.`,
		Flags: func(f *flag.FlagSet) {
			f.UintVar(&o.orders, "orders", 10000, "publish `N` orders; with 0, price whatever comes until interrupted")
			f.IntVar(&o.concurrency, "concurrency", 32, "make `N` calls at once for each partition")
			f.DurationVar(&o.delay, "delay", 10*time.Millisecond, "how long the service takes to answer")
		},
		Run: func(ctx context.Context, env *cli.Env) error { return run(ctx, env, o) },
	}
}

func run(ctx context.Context, env *cli.Env, o options) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	prices := &service{delay: o.delay}
	server := &http.Server{Handler: prices, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // If it fails, so do the calls.
	defer server.Close()

	// The default transport keeps only two idle connections to a host, and would dial for most calls.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	defer client.CloseIdleConnections()
	t, err := topology(catalog{client, "http://" + listener.Addr().String()}, o.concurrency)
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, orders.Name, priced.Name); err != nil {
		return err
	}
	if o.orders == 0 {
		return env.Serve(ctx, t)
	}
	if err := publish(ctx, env, o.orders); err != nil {
		return err
	}
	began := time.Now()
	totals, err := env.RunToEnd(ctx, t)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "priced %d orders in %s, with %d calls of %s each\n",
		totals.Produced, time.Since(began).Round(time.Millisecond), prices.calls.Load(), o.delay)
	return err
}

func publish(ctx context.Context, env *cli.Env, n uint) error {
	p, err := env.Producer(nil)
	if err != nil {
		return err
	}
	writer, products := producer.To(p, orders), slices.Sorted(maps.Keys(prices))
	for i := uint(0); i < n && err == nil; i++ {
		order := Order{Product: products[i%uint(len(products))], Quantity: int64(1 + i%4)}
		err = writer.Send(ctx, fmt.Sprint("customer-", i%1000), order, nil)
	}
	return errors.Join(err, p.Close(ctx))
}
