package layout_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

func TestABusyKeysJoinRecordsAgreeWithAModel(t *testing.T) {
	const retention = 1500
	type stored struct {
		time  int64
		value string
	}
	p, j, random := joinPartition(t), layout.JoinWindow("s", retention, 0).NewFormat().(*layout.JoinRecords), rand.New(rand.NewPCG(3, 1))
	j.Attach(p)
	model := map[string][]stored{}
	for i := range int64(3000) {
		key, r := []string{"hot", "hot", "hot", fmt.Sprint(i % 9)}[random.IntN(4)], stored{1000 + i - random.Int64N(100)*10, fmt.Sprint(i)}
		j.Add(p, []byte(key), []byte(r.value), r.time, nil, true)
		if model[key] = append(model[key], r); i%1100 == 700 {
			j.Spill(p, 0.5)
		}
		from := j.Clock() - random.Int64N(retention+100)
		var want, got []stored
		for _, r := range model[key] {
			if r.time >= from && r.time <= from+5 && r.time > j.Clock()-retention {
				want = append(want, r)
			}
		}
		slices.SortStableFunc(want, func(a, b stored) int { return cmp.Compare(a.time, b.time) })
		require.Equal(t, want != nil, j.Has(p, []byte(key), from, from+5), i)
		j.Find(p, []byte(key), from, from+5, func(value []byte, time int64) { got = append(got, stored{time, string(value)}) })
		require.Equal(t, want, got, i)
	}
}

func TestASuppressBufferYieldsItsOldestInWhateverOrderTheyCame(t *testing.T) {
	p, s, random := joinPartition(t), layout.Suppress("s").NewFormat().(*layout.SuppressBuffer), rand.New(rand.NewPCG(4, 1))
	model := map[string]int64{}
	for round := range int64(60) {
		for range []int{1, 5, 400}[random.IntN(3)] {
			key, since := fmt.Sprint(random.IntN(2000)), round*50-random.Int64N(1000)
			s.Replace(p, []byte(key), s.Entry(p, []byte(key)), (&layout.Held{Since: since}).Append(nil))
			model[key] = since
		}
		want := slices.SortedFunc(maps.Keys(model), func(a, b string) int { return cmp.Or(cmp.Compare(model[a], model[b]), cmp.Compare(a, b)) })
		want = want[:min(len(want), []int{1, 200, 2000}[random.IntN(3)])]
		got, keepEvery := []string{}, []int{2, 5000}[random.IntN(2)]
		for key := range s.Oldest(p) {
			if len(got) == len(want) {
				break
			}
			if got = append(got, string(key)); len(got)%keepEvery != 0 {
				delete(model, string(key))
				s.Replace(p, key, s.Entry(p, key), nil)
			}
		}
		require.Equal(t, want, got, round)
	}
}
