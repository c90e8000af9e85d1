// Command tracing follows orders through a topology with OpenTelemetry, and prints their traces.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
)

func main() { command().Main() }

func command() cli.Command {
	return cli.Command{
		Name:      "tracing",
		Usage:     "[ORDER...]\n\nPublishes orders, each a list of items such as \"tea milk\", ships their items, and prints the traces.",
		TakesArgs: true,
		Run:       run,
	}
}

func run(ctx context.Context, env *cli.Env) error {
	// A service would give the provider an OTLP exporter instead.
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("tracing")
	t, err := topology(tracer)
	if err != nil {
		return err
	}
	if err := env.CreateTopics(ctx, orders.Name, shipments.Name); err != nil {
		return err
	}
	if err := checkOut(ctx, env, tracer); err != nil {
		return err
	}
	if _, err := env.RunToEnd(ctx, t); err != nil {
		return err
	}
	printChildren(env.Stdout, recorder.Ended(), trace.SpanID{}, 0)
	return nil
}

// checkOut stands for the service upstream, where each trace begins.
func checkOut(ctx context.Context, env *cli.Env, tracer trace.Tracer) error {
	lists := env.Args
	if len(lists) == 0 {
		lists = []string{"tea milk", "bread"}
	}
	p, err := env.Producer(nil)
	if err != nil {
		return err
	}
	for i, list := range lists {
		traced, span := tracer.Start(ctx, "checkout", trace.WithSpanKind(trace.SpanKindProducer))
		_, err = p.SendSync(ctx, producer.Record{Topic: orders.Name, Key: fmt.Append(nil, "order-", i+1), Value: []byte(list), Headers: inject(traced, nil)})
		if span.End(); err != nil {
			break
		}
	}
	return errors.Join(err, p.Close(ctx))
}

func printChildren(out io.Writer, spans []sdktrace.ReadOnlySpan, parent trace.SpanID, depth int) {
	for _, s := range spans {
		if s.Parent().SpanID() == parent {
			fmt.Fprintf(out, "%s %s%s\n", s.SpanContext().TraceID(), strings.Repeat("  ", depth), s.Name())
			printChildren(out, spans, s.SpanContext().SpanID(), depth+1)
		}
	}
}
