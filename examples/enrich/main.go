// Enrich prices orders from a global table of products.
package main

import (
	"context"

	"github.com/freshet-go/freshet/examples/internal/cli"
)

func main() {
	cli.Command{
		Name: "enrich",
		Usage: `

Loads products such as tea {"name":"Green tea","cents":300}, then reads product-orders such as
o1 {"product":"tea","quantity":2}, and writes to priced-orders.`,
		Run: run,
	}.Main()
}

func run(ctx context.Context, env *cli.Env) error {
	t, err := topology()
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, orders.Name, products.Name, priced.Name); err != nil {
		return err
	}
	return env.Serve(ctx, t)
}
