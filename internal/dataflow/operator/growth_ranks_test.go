//go:build unix

package operator_test

import (
	"strconv"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/streams"
)

func rankRows() []growthRow {
	type top = streams.Table[string, []streams.Ranked]
	scored := func(k, v string) (string, streams.Ranked, error) {
		score, err := strconv.ParseFloat(v, 64)
		return "hot", streams.Ranked{Item: k, Score: score}, err
	}
	ofRows := ofTable(func(s textStream) top {
		return streams.TopNOfTable(streams.GroupTableBy(s.ToTable("t", streams.WithoutCache()), scored), "s", 2)
	})
	// Each row gets the score that score gives, which is below all before it.
	falling := func(rows int, score func(i int) int) func(int) record.Outgoing {
		return func(i int) record.Outgoing {
			r := growthRecord("a", score(i), i)
			r.Key = strconv.AppendInt(nil, int64(i%rows), 10)
			return r
		}
	}
	return []growthRow{
		{name: "top", record: every(10, "a"), build: ofTable(func(s textStream) top { return streams.TopN(streams.Map(s, scored).GroupByKey(), "s", 3) })},
		{name: "top-of-table", record: ownKeys(every(10, "a")), build: ofRows},
		{name: "top-of-table-turnover", record: falling(10, func(i int) int { return -i }), disorder: 4, build: ofRows},
		// One row stays far below the top, and another keeps leaving it from a new place in between.
		{name: "top-of-table-gap", disorder: 2, build: ofRows, record: func(i int) record.Outgoing {
			r := growthRecord("a", i, i)
			switch r.Key = []byte("visitor"); {
			case i < 2:
				r.Key, r.Value = r.Value, []byte([]string{"1e9", "-1e9"}[i])
			case i%2 == 1:
				r.Value = nil
			}
			return r
		}},
		{name: "distinct-of-table", record: ownKeys(every(10, "a")), build: ofTable(func(s textStream) streams.Table[string, int64] {
			return streams.CountDistinctOfTable(streams.GroupTableBy(s.ToTable("t"), func(_, v string) (string, string, error) { return "hot", v, nil }), "s")
		})},
		{name: "days", record: every(60_000, "a"), build: ofTable(func(s textStream) streams.Table[streams.Windowed[string], int64] {
			return streams.WindowBy(s.GroupByKey(), streams.Daily(time.UTC, forever)).Count("s")
		})},
	}
}
