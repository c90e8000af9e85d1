package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// combiner makes the operator that folds records into partial results, from the coders of their topic.
type combiner func(op *task.Op, keys, values *task.RefCoder, next operator.RefSink) operator.RefSink

// partials folds the stream into partial results of those types, and repartitions them.
func (s *stream) partials(c *call, a aggregation, types *operator.Types, key codec.Serde, combine combiner) *stream {
	at := add(c, a.name+" (combine)", s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		topic := out.Node.Children[0].To.Sink.Internal.Name(op.ApplicationID)
		return combine(op, task.NewRefCoder(op, key, topic, true), task.NewRefCoder(op, a.result, topic, false), types.Records.Next(out))
	}, s.at)
	at.node.Reorders = true // A partial result has the time of its latest record.
	// Partial results must never be read as plain records, nor the reverse, so the topic differs.
	return (&stream{at: at, types: types, key: key, value: a.result}).repartition(c, a.name+"-combined")
}

// combined aggregates the stream by way of partial results.
func (s *stream) combined(c *call, a aggregation) *table {
	return s.partials(c, a, a.types, keySerde(c, s.key), func(op *task.Op, keys, values *task.RefCoder, next operator.RefSink) operator.RefSink {
		return operator.Combine(op, keys, values, a.fold, next)
	}).aggregate(c, a.merging())
}

// combined aggregates the windows by way of a partial result for each pane. Their topic has the inner keys,
// as it would without Combine.
func (w *windowing) combined(c *call, value codec.Serde, a aggregation) *table {
	if w.shape.Kind == window.Session || w.shape.Kind == window.Sliding {
		c.fail("Combine needs windows whose bounds do not depend on the records: leave it out for sessions and sliding windows")
	}
	if !w.inner.rekeyed {
		return w.aggregate(c, w.keyed(c, a.name, value), a)
	}
	key := keySerde(c, w.inner.key)
	plain := &operator.Types{Key: key.Type, Value: a.types.Value, Records: operator.PlainLink(key.Type)}
	partials := w.wrapped(w.inner.with(key, value)).partials(c, a, plain, key, func(op *task.Op, keys, values *task.RefCoder, next operator.RefSink) operator.RefSink {
		return operator.CombinePanes(op, keys, values, operator.Panes{
			Shape: w.shape, WindowInput: w.input(operator.WindowInput{Values: w.types.Value, Fold: a.fold, Blind: a.blind}),
			Split: func(k ref) (ref, *time.Time, *time.Time) { return k.(windowedKey).parts() },
		}, next)
	})
	at := add(w.call, "", plain.Records, func(_ *task.Op, out graph.Outputs) operator.RefSink {
		next, windowed := a.types.Records.Next(out), a.types.Key.New()
		return func(k, v ref, m task.Meta) {
			key.Type.Copy(innerKey(windowed), k)
			next(windowed, v, m)
		}
	}, partials.at)
	return w.aggregate(c, &stream{at: at, types: a.types, key: w.keySerde(key), value: a.result}, a.merging())
}
