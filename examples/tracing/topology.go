package main

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var (
	orders    = serde.NewTopic("traced-orders", serde.String(), serde.String())
	shipments = serde.NewTopic("traced-shipments", serde.String(), serde.String())
)

// topology turns each order, a list of items, into a shipment for each item. Headers pass through
// every operator and internal topic by themselves, so only the two spans mention tracing.
func topology(tracer trace.Tracer) (*streams.Topology, error) {
	b := streams.NewBuilder()
	received := span(streams.From(b, orders), tracer, "receive")
	items := streams.FlatMap(received, func(order, list string, emit func(item, order string)) error {
		for item := range strings.FieldsSeq(list) {
			emit(item, order)
		}
		return nil
	}, streams.Named("split"))
	span(items.Repartition("by-item"), tracer, "ship").To(shipments)
	return b.Build()
}

// span covers what the rest of the sub-topology does with each record, as a child of the span in
// its headers, and puts itself there in turn.
func span[K, V any](s streams.Stream[K, V], tracer trace.Tracer, name string) streams.Stream[K, V] {
	return streams.Process(s, name, func(t *streams.Task, forward func(streams.Record[K, V])) (streams.Processor[K, V], error) {
		return func(r streams.Record[K, V]) error {
			ctx, span := tracer.Start(extract(t.Context(), r.Headers), name, trace.WithSpanKind(trace.SpanKindConsumer),
				trace.WithAttributes(attribute.String("messaging.destination.name", t.Position().Topic)))
			defer span.End()
			r.Headers = inject(ctx, r.Headers)
			forward(r)
			return nil
		}, nil
	}, streams.KeyUnchanged())
}

// extract reads the W3C trace context in a record's headers.
func extract(ctx context.Context, headers []serde.Header) context.Context {
	fields := propagation.MapCarrier{}
	for _, h := range headers {
		fields[h.Key] = string(h.Value)
	}
	return propagation.TraceContext{}.Extract(ctx, fields)
}

// inject replaces the trace context in headers with that of ctx.
func inject(ctx context.Context, headers []serde.Header) []serde.Header {
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, fields)
	for key, value := range fields {
		headers = slices.DeleteFunc(headers, func(h serde.Header) bool { return h.Key == key })
		headers = append(headers, serde.Header{Key: key, Value: []byte(value)})
	}
	return headers
}
