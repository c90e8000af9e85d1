// Fraud raises an alert for each five minutes in which a card is used too often, or in two countries.
package main

import (
	"context"

	"github.com/freshet-go/freshet/examples/internal/cli"
)

func main() {
	cli.Command{
		Name: "fraud",
		Usage: `

Reads payments such as {"card":"c1","country":"NZ","cents":250,"at":"2025-01-01T12:00:00Z"} from
the topic payments, and writes to fraud-alerts and late-payments.`,
		Run: run,
	}.Main()
}

func run(ctx context.Context, env *cli.Env) error {
	t, err := topology()
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, payments.Name, latePayments.Name, alerts.Name); err != nil {
		return err
	}
	return env.Serve(ctx, t)
}
