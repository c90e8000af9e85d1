package main

import (
	"math"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/sketch"
)

func scored(_ string, v int64) (r streams.Ranked, _ error) {
	r.Item, r.Score = model.Scored(v)
	return r, nil
}

func item(_ string, v int64) (string, error) {
	name, _ := model.Scored(v)
	return name, nil
}

// lift makes every score positive, since only there does a sketch give the lower of two neighbours.
const lift = 10

func score(_ string, v int64) (float64, error) {
	_, n := model.Scored(v)
	return n + lift, nil
}

// digests turns rankings into the numbers that the model has for them.
func digests[K any](top streams.Table[K, []streams.Ranked]) streams.Table[K, int64] {
	return streams.MapTableValues(top, func(_ K, best []streams.Ranked) (digest int64, _ error) {
		for _, r := range best {
			digest = model.Digest(digest, r.Item, r.Score)
		}
		return digest, nil
	})
}

func estimates[K any](sets streams.Table[K, sketch.Set]) streams.Table[K, int64] {
	return streams.MapTableValues(sets, func(_ K, s sketch.Set) (int64, error) { return s.Count(), nil })
}

// medians gives 0 for a group that has emptied.
func medians[K any](all streams.Table[K, sketch.Distribution]) streams.Table[K, int64] {
	return streams.MapTableValues(all, func(_ K, d sketch.Distribution) (int64, error) {
		n := d.Count()
		if n == 0 {
			return 0, nil
		}
		return model.Digest(n, "", math.Round(d.Percentile(50))-lift), nil
	})
}

// grouped is the node's input with other values. Null values stay null.
func grouped[V any](s site, f func(string, int64) (V, error)) streams.Grouped[string, V] {
	return streams.MapValues(s.in[0].stream, f).GroupByKey()
}

func regrouped[V any](s site, f func(string, int64) (V, error)) streams.GroupedTable[string, V] {
	return streams.GroupTableBy(s.in[0].table, func(key string, v int64) (string, V, error) {
		value, err := f(key, v)
		return s.NewKey(key, v), value, err
	})
}

func (s site) rank() table {
	switch s.Fold {
	case model.Distinct:
		return estimates(sketch.Distinct(grouped(s, item), s.name, s.storeOptions()...))
	case model.Median:
		return medians(sketch.Percentiles(grouped(s, score), s.name, s.storeOptions()...))
	}
	return digests(streams.TopN(grouped(s, scored), s.name, s.N, s.storeOptions()...))
}

func (s site) rankWindows() windowedTable {
	windows := windowsOf(s.Windows)
	switch s.Fold {
	case model.Distinct:
		return estimates(sketch.Distinct(streams.WindowBy(grouped(s, item), windows), s.name, s.storeOptions()...))
	case model.Median:
		return medians(sketch.Percentiles(streams.WindowBy(grouped(s, score), windows), s.name, s.storeOptions()...))
	}
	return digests(streams.TopN(streams.WindowBy(grouped(s, scored), windows), s.name, s.N, s.storeOptions()...))
}

func (s site) rankRows() table {
	switch s.Fold {
	case model.Distinct:
		return streams.CountDistinctOfTable(regrouped(s, item), s.name)
	case model.Median:
		return medians(sketch.PercentilesOfTable(regrouped(s, score), s.name))
	}
	return digests(streams.TopNOfTable(regrouped(s, scored), s.name, s.N))
}
