package main

import (
	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/streams"
)

func scored(_ string, v int64) (r streams.Ranked, _ error) {
	r.Item, r.Score = model.Scored(v)
	return r, nil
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

// ranked is the input of a TopN. Null values stay null.
func (s site) ranked() streams.Grouped[string, streams.Ranked] {
	return streams.MapValues(s.in[0].stream, scored).GroupByKey()
}

func (s site) rankRows() table {
	if s.Fold == model.Distinct {
		return streams.CountDistinctOfTable(streams.GroupTableBy(s.in[0].table, func(key string, v int64) (string, string, error) {
			item, _ := model.Scored(v)
			return s.NewKey(key, v), item, nil
		}), s.name)
	}
	return digests(streams.TopNOfTable(streams.GroupTableBy(s.in[0].table, func(key string, v int64) (string, streams.Ranked, error) {
		r, err := scored(key, v)
		return s.NewKey(key, v), r, err
	}), s.name, s.N))
}
