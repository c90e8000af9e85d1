// Sessions turns a clickstream into one summary for each user's visit.
package main

import (
	"context"

	"github.com/freshet-go/freshet/examples/internal/cli"
)

func main() {
	cli.Command{
		Name: "sessions",
		Usage: `

Reads clicks such as {"page":"/shoes","at":"2025-01-01T12:00:00Z"}, keyed by user, from the topic
clicks, and writes each finished visit to the topic visits.`,
		Run: run,
	}.Main()
}

func run(ctx context.Context, env *cli.Env) error {
	t, err := topology()
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, clicks.Name, visits.Name); err != nil {
		return err
	}
	return env.Serve(ctx, t)
}
