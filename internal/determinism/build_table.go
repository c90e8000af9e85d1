package main

import (
	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/streams"
)

func (s site) table() part {
	opts := s.storeOptions()
	switch s.Op {
	case model.FromTable:
		return stored(streams.FromTable(s.b, inputTopic(s.id), opts...))
	case model.ToTable:
		return stored(s.in[0].stream.ToTable(s.name, opts...))
	case model.Aggregate, model.Cogroup:
		if s.Fold.OfAll() {
			return part{table: s.rank()}
		}
		var groups []streams.Grouped[string, int64]
		for _, in := range s.in {
			groups = append(groups, in.stream.GroupByKey())
		}
		return stored(aggregate(s, groups, opts))
	case model.Materialize:
		return stored(s.in[0].table.Materialize(s.name))
	case model.Suppress:
		if s.Buffer > 0 {
			opts = append(opts, streams.BufferRecords(s.Buffer), streams.EmitEarly())
		}
		return part{table: s.in[0].table.Suppress(s.name, ms(s.Span), opts...)}
	case model.TableThrough:
		s.in[0].table.To(topic("own", s.id))
		return stored(streams.FromTable(s.b, topic("own", s.id)))
	case model.Regroup:
		return part{table: s.regroup().Filter(func(_ string, v int64) bool { return v != 0 })}
	case model.JoinForeign:
		if s.Join == model.Inner {
			return stored(streams.JoinForeignKey(s.in[0].table, s.in[1].table, s.name, s.Refers, s.inner, opts...))
		}
		return stored(streams.LeftJoinForeignKey(s.in[0].table, s.in[1].table, s.name, s.Refers, s.left, opts...))
	}
	return part{table: derive(s, s.in[0].table, s.in[len(s.in)-1].table, func(key string) string { return key })}
}

func stored(t table) part {
	store := t.Store()
	return part{table: t, store: &store}
}

func aggregate[K any](s site, groups []streams.Grouped[K, int64], opts []streams.Option) streams.Table[K, int64] {
	add := func(input int) func(K, int64, int64) (int64, error) {
		return func(_ K, v, sum int64) (int64, error) { return s.Add(input, v, sum), nil }
	}
	switch {
	case s.Op == model.Cogroup:
		all := streams.Cogroup(groups[0], add(0))
		for i := 1; i < len(groups); i++ {
			all = all.With(streams.Cogroup(groups[i], add(i)))
		}
		return all.Aggregate(s.name, opts...)
	case s.Fold == model.Count:
		return groups[0].Count(s.name, opts...)
	case s.Fold == model.Reduce:
		return groups[0].Reduce(s.name, add(0), opts...)
	}
	return streams.Aggregate(groups[0], s.name, add(0), opts...)
}

// derive is for the operators that take tables with or without windows. name spells a key as the model does.
func derive[K any](s site, left, right streams.Table[K, int64], name func(K) string) streams.Table[K, int64] {
	switch {
	case s.Op == model.FilterTable:
		return left.Filter(func(key K, v int64) bool { return s.Keeps(name(key), v) })
	case s.Op == model.MapTable:
		return streams.MapTableValues(left, func(key K, v int64) (int64, error) { return s.mapValue(name(key), v) })
	case s.Join == model.Inner:
		return streams.JoinTables(left, right, func(_ K, l, r int64) (int64, error) { return s.inner("", l, r) })
	case s.Join == model.Left:
		return streams.LeftJoinTables(left, right, func(_ K, l int64, r optional) (int64, error) { return s.left("", l, r) })
	}
	return streams.OuterJoinTables(left, right, func(_ K, l, r optional) (int64, error) { return s.outer("", l, r) })
}

func (s site) regroup() table {
	if s.Fold.OfAll() {
		return s.rankRows()
	}
	groups := streams.GroupTableBy(s.in[0].table, func(key string, v int64) (string, int64, error) { return s.NewKey(key, v), v, nil })
	switch s.Fold {
	case model.Count:
		return groups.Count(s.name)
	case model.Reduce:
		return groups.Reduce(s.name,
			func(_ string, sum, v int64) (int64, error) { return sum + v, nil },
			func(_ string, sum, v int64) (int64, error) { return sum - v, nil })
	}
	return streams.AggregateTable(groups, s.name,
		func(_ string, v, sum int64) (int64, error) { return sum + s.Add(0, v, 0), nil },
		func(_ string, v, sum int64) (int64, error) { return sum - s.Add(0, v, 0), nil })
}
