package main

import (
	"errors"
	"time"
	_ "time/tzdata"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// windowKeys writes keys as the model spells them, so that every output is read alike.
var windowKeys = serde.Funcs(
	func(dst []byte, key windowed) ([]byte, error) { return append(dst, windowKey(key)...), nil },
	func([]byte) (windowed, error) { return windowed{}, errors.ErrUnsupported })

func windowKey(w windowed) string {
	return model.WindowKey(w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

func windowsOf(w model.Windows) streams.Windows {
	switch w.Shape {
	case model.Tumbling:
		return streams.Tumbling(ms(w.Size), ms(w.Grace))
	case model.Hopping:
		return streams.Hopping(ms(w.Size), ms(w.Advance), ms(w.Grace))
	case model.Daily:
		berlin, _ := time.LoadLocation("Europe/Berlin") // Build reports a nil zone.
		return streams.Daily(berlin, ms(w.Grace))
	case model.Custom:
		return streams.CustomWindows("spans", ms(w.Size), ms(w.Grace), func(at time.Time, add func(start, end time.Time)) {
			w.CustomSpans(at.UnixMilli(), func(start, end int64) { add(time.UnixMilli(start), time.UnixMilli(end)) })
		})
	case model.Sliding:
		return streams.Sliding(ms(w.Size), ms(w.Grace))
	}
	return streams.Sessions(ms(w.Size), ms(w.Grace))
}

func (s site) windowedTable() part {
	if s.Op != model.Aggregate && s.Op != model.Cogroup {
		return part{windowed: derive(s, s.in[0].windowed, s.in[len(s.in)-1].windowed, windowKey)}
	}
	if s.Fold.OfAll() {
		return part{windowed: s.rankWindows()}
	}
	var groups []streams.Grouped[windowed, int64]
	for _, in := range s.in {
		groups = append(groups, streams.WindowBy(in.stream.GroupByKey(), windowsOf(s.Windows)))
	}
	opts := s.storeOptions()
	if s.Windows.Shape == model.Sessions && s.Fold == model.Sum && !s.Merges {
		opts = append(opts, streams.MergeSessions(func(_ windowed, a, b int64) (int64, error) { return a + b, nil }))
	}
	return part{windowed: aggregate(s, groups, opts), second: func() stream { return streams.Late(groups[0]) }}
}

func (s site) finalResults() stream {
	var results streams.Stream[windowed, int64]
	if s.Op == model.Final {
		results = streams.Final(s.in[0].windowed)
	} else {
		results = s.in[0].windowed.SuppressUntilClosed(s.name).ToStream()
	}
	return streams.SelectKey(results, func(key windowed, _ int64) string { return windowKey(key) })
}
