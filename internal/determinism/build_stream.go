package main

import (
	"context"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func (s site) stream() part {
	switch s.Op {
	case model.From:
		return part{stream: streams.From(s.b, inputTopic(s.id))}
	case model.Branch:
		matched, rest := s.in[0].stream.Branch(s.Keeps)
		return part{stream: matched, second: func() stream { return rest }}
	case model.Detect:
		return s.detect(s.in[0].stream)
	case model.Rest, model.Late, model.Timeouts:
		return part{stream: s.in[0].second()}
	case model.Final, model.UntilClosed:
		return part{stream: s.finalResults()}
	case model.JoinStreams, model.Lookup, model.JoinGlobal:
		return part{stream: s.join(s.in[0].stream, s.in[1])}
	}
	return part{stream: s.transform(s.in[0].stream)}
}

func (s site) transform(in stream) stream {
	switch s.Op {
	case model.Filter:
		return in.Filter(s.Keeps)
	case model.Peek:
		return in.Peek(func(string, int64) {})
	case model.MapValues:
		return streams.MapValues(in, s.mapValue)
	case model.MapAsync:
		return streams.MapValuesAsync(in, func(_ context.Context, key string, v int64) (int64, error) { return s.mapValue(key, v) },
			streams.CallTimeout(ms(100))) // Several must fit in one transaction.
	case model.FlatMapValues:
		return streams.FlatMapValues(in, func(key string, v int64, emit func(int64)) error {
			for _, value := range s.Copies(key, v) {
				emit(value)
			}
			return nil
		})
	case model.MapHeaders:
		return in.MapHeaders(func(_ string, _ int64, old []serde.Header) []serde.Header {
			return headers(s.NewHeader(headerText(old)))
		})
	case model.Map:
		return streams.Map(in, func(key string, v int64) (string, int64, error) { return s.NewKey(key, v), s.NewValue(key, v), nil })
	case model.FlatMap:
		return streams.FlatMap(in, func(key string, v int64, emit func(string, int64)) error {
			for _, value := range s.Copies(key, v) {
				emit(s.NewKey(key, value), value)
			}
			return nil
		})
	case model.SelectKey:
		return streams.SelectKey(in, s.NewKey)
	case model.RotateKey:
		return streams.SelectKey(in, func(key string, _ int64) string { return s.Rotated(key) })
	case model.Gate:
		return s.gate(in)
	case model.KeyTimer:
		return s.keyTimer(in)
	case model.SortByTime:
		return in.SortByTime(s.name, ms(s.Grace), s.tieBreak())
	case model.Merge:
		return in.Merge(s.in[1].stream)
	case model.Repartition:
		if s.Partitions > 0 {
			return in.Repartition(s.name, streams.Partitions(s.Partitions))
		}
		return in.Repartition(s.name)
	case model.Through:
		in.To(topic("own", s.id))
		return streams.From(s.b, topic("own", s.id))
	case model.Deduplicate:
		if s.ByValue {
			return streams.DeduplicateBy(in, s.name, ms(s.Span), func(_ string, v int64) int64 { return v })
		}
		return in.Deduplicate(s.name, ms(s.Span))
	}
	panic("no stream comes of " + s.Op)
}

func (s site) join(in stream, other part) stream {
	within := streams.JoinWindow{Before: ms(s.Before), After: ms(s.After), Grace: ms(s.Grace)}
	var opts []streams.Option
	if s.JoinGrace {
		opts = append(opts, streams.JoinGrace(ms(s.Grace)))
	}
	switch inner := s.Join == model.Inner; {
	case s.Op == model.Lookup && inner:
		return streams.Join(in, other.table, s.name, s.inner, opts...)
	case s.Op == model.Lookup:
		return streams.LeftJoin(in, other.table, s.name, s.left, opts...)
	case s.Op == model.JoinGlobal && inner:
		return streams.JoinGlobal(in, other.global, s.Refers, s.inner)
	case s.Op == model.JoinGlobal:
		return streams.LeftJoinGlobal(in, other.global, s.Refers, s.left)
	case inner:
		return streams.JoinStreams(in, other.stream, s.name, within, s.inner)
	case s.Join == model.Left:
		return streams.LeftJoinStreams(in, other.stream, s.name, within, s.left)
	}
	return streams.OuterJoinStreams(in, other.stream, s.name, within, s.outer)
}
