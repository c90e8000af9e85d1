package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/examples/shop/pipeline"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// demo runs the shop on made-up input, and prints the results. If it is live, orders keep coming instead.
func demo(ctx context.Context, env *cli.Env, topology *streams.Topology, live bool) (err error) {
	p, err := env.Producer(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()
	s := &script{ctx: ctx, producer: p}
	if s.weekend(); s.err != nil {
		return s.err
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	if live {
		return s.serve(env, topology)
	}
	if _, err := env.RunToEnd(ctx, topology, streams.CloseWindowsAtEnd()); err != nil {
		return err
	}
	for _, topic := range outputs {
		results, err := cli.ReadTable(ctx, env, topic)
		if err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(results)) {
			if _, err := fmt.Fprintf(env.Stdout, "%s\t%s\t%s\n", topic.Name, key, results[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// script writes the input, until its first error.
type script struct {
	ctx              context.Context
	producer         *producer.Producer
	err              error
	now              time.Time
	orders, payments int
}

var products = []string{"tea", "mug", "tea", "pot", "urn", "tea", "mug"}

// weekend has the first and last hour of a Sunday that has 25 hours in Berlin, and the hours around them.
func (s *script) weekend() {
	saturday := time.Date(2025, time.October, 25, 21, 0, 0, 0, time.UTC)
	s.now = saturday
	s.change(pipeline.Customers.Name, "r", 0, `"country":"DE"`)
	s.change(pipeline.Customers.Name, "r", 1, `"country":"PL"`)
	for n := range 24 {
		hour := []time.Duration{0, 1, 25, 26}[n/6]
		if s.now = saturday.Add(hour*time.Hour + time.Duration(n%6)*10*time.Minute); n == 15 {
			s.change(pipeline.Customers.Name, "u", 1, `"country":"FR"`)
		}
		s.order(n%2, products[n%len(products)], 100*(n+1))
		for failures := 0; n == 8 && failures < 3; failures++ {
			s.pay(n%4, false)
		}
		s.pay(n%4, n%10 != 3)
	}
}

// serve runs the shop, and places 50 orders a second.
func (s *script) serve(env *cli.Env, topology *streams.Topology) error {
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- env.Serve(ctx, topology) }()
	for tick := time.Tick(20 * time.Millisecond); s.err == nil; {
		select {
		case err := <-done:
			return err
		case s.now = <-tick:
		}
		customer := rand.IntN(1 + s.orders/10)
		s.change(pipeline.Customers.Name, "u", customer, fmt.Sprintf(`"country":%q`, []string{"DE", "FR", "PL"}[rand.IntN(3)]))
		s.order(customer, products[rand.IntN(len(products))], 100+rand.IntN(5000))
		s.pay(customer, rand.IntN(5) > 0)
	}
	if stop(); s.ctx.Err() != nil {
		return <-done
	}
	return errors.Join(s.err, <-done)
}

func (s *script) order(customer int, product string, cents int) {
	s.orders++
	s.change(pipeline.Orders.Name, "c", s.orders, fmt.Sprintf(`"customer":%d,"product":%q,"cents":%d`, customer, product, cents))
}

// pay is for the last order.
func (s *script) pay(card int, ok bool) {
	s.payments, s.now = s.payments+1, s.now.Add(time.Millisecond)
	s.send(pipeline.Payments.Name, fmt.Sprint("p", s.payments), fmt.Sprintf(`{"order":%d,"card":"c%d","ok":%t,"ts_ms":%d}`, s.orders, card, ok, s.now.UnixMilli()))
}

func (s *script) change(topic, op string, id int, columns string) {
	s.send(topic, fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"op":%q,"after":{"id":%d,%s},"source":{"ts_ms":%d}}`, op, id, columns, s.now.UnixMilli()))
}

func (s *script) send(topic, key, value string) {
	if s.err == nil {
		s.err = producer.To(s.producer, serde.NewTopic(topic, serde.String(), serde.String())).Send(s.ctx, key, value, nil)
	}
}
