// Orders joins orders to their payments, and the paid ones to their customers' addresses.
package main

import (
	"context"

	"github.com/freshet-go/freshet/examples/internal/cli"
)

func main() {
	cli.Command{
		Name: "orders",
		Usage: `

Reads orders such as o1 {"customer":"c1","cents":250}, order-payments such as p1 {"order":"o1","cents":250}
and customers such as c1 {"address":"1 Quay St"}, and writes to shipments and unpaid-orders.`,
		Run: run,
	}.Main()
}

func run(ctx context.Context, env *cli.Env) error {
	t, err := topology()
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, orders.Name, payments.Name, customers.Name, unpaid.Name, shipments.Name); err != nil {
		return err
	}
	return env.Serve(ctx, t)
}
