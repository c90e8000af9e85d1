package layout_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func joinPartition(t testing.TB) *state.Partition {
	p, err := state.OpenMemory().Partition(state.ID{Store: "s"}, true)
	require.NoError(t, err)
	return p
}

func localKeys(p *state.Partition) (n int) {
	for range p.Scan(nil, nil, false) {
		n++
	}
	return n
}

func found(j *layout.JoinRecords, p *state.Partition, key string) (all string) {
	j.Find(p, []byte(key), 0, 1<<40, func(value []byte, _ int64) { all += string(value) })
	return all
}

func TestJoinRecordsSurviveEachChangeOfRole(t *testing.T) {
	p, spec := joinPartition(t), layout.JoinWindow("s", 10_000, 0)
	attach := func() *layout.JoinRecords {
		j := spec.NewFormat().(*layout.JoinRecords)
		j.Attach(p)
		return j
	}
	j := attach()
	j.Add(p, []byte("k"), []byte("a"), 6000, nil, true)
	j.Add(p, []byte("k"), []byte("b"), 100, nil, true)
	j.Add(p, []byte("k"), []byte("c"), 6000, nil, true)
	j.Spill(p, 0.7)
	j.Save(p)
	assert.Equal(t, "bac", found(attach(), p, "k"), "reopened")

	// Java repeats a sequence number after a restart.
	standby := spec.NewFormat()
	for _, value := range []string{"d", "e"} {
		require.NoError(t, standby.Apply(p, &record.Record{Key: []byte("k\x00\x00\x00\x00\x00\x00\x17\x70\x00\x00\x00\x01"), Value: []byte(value)}))
	}
	j = attach()
	j.Add(p, []byte("k"), []byte("f"), 6000, nil, true)
	assert.Equal(t, "bacdef", found(j, p, "k"), "promoted")
}

func TestManyPartnersComeInOrderFromMemoryAndDisk(t *testing.T) {
	p, j := joinPartition(t), layout.JoinWindow("s", 2000, 0).NewFormat().(*layout.JoinRecords)
	j.Attach(p)
	random := rand.New(rand.NewPCG(1, 2))
	var byTime [1500]string
	for i := range 2000 {
		time, value := 3*random.Int64N(500), fmt.Sprint(i, " ")
		byTime[time] += value
		j.Add(p, []byte("k"), []byte(value), time, nil, i >= 1500)
	}
	assert.Equal(t, strings.Join(byTime[:], ""), found(j, p, "k"))
}

func TestExpiredJoinRecordsAndVersionsAreFreed(t *testing.T) {
	records, versions := joinPartition(t), joinPartition(t)
	j, v := layout.JoinWindow("s", 2000, 0).NewFormat().(*layout.JoinRecords), layout.Versioned("s", 2000).NewFormat()
	j.Attach(records)
	for i := range int64(5000) {
		j.Add(records, fmt.Append(nil, i), []byte("v"), i*100, nil, i < 4000)
		v.Put(versions, []byte("hot"), []byte("v"), i*100)
		v.Put(versions, fmt.Append(nil, i), nil, i*100)
	}
	assert.LessOrEqual(t, localKeys(records), 3*30)
	assert.Less(t, j.IndexBytes(), int64(2000))
	assert.LessOrEqual(t, localKeys(versions), 4*32+2)
}

func TestVersionsAgreeWithAModel(t *testing.T) {
	const history = 3000
	p, v, random := joinPartition(t), layout.Versioned("s", history).NewFormat().(*layout.Versions), rand.New(rand.NewPCG(9, 1))
	model, keys, clock := map[string]map[int64][]byte{}, []string{"", "a", "a\x00", "b"}, int64(history)
	v.Put(p, []byte("clock"), nil, clock)
	asOf := func(key string, at int64) (value []byte, since int64) {
		since = -1
		for time, version := range model[key] {
			if time <= at && time > since {
				value, since = version, time
			}
		}
		return value, since
	}
	for i := range 3000 {
		key, time, value := keys[random.IntN(4)], clock+500-random.Int64N(40)*100, fmt.Append(nil, i)
		if random.IntN(3) == 0 {
			value = nil
		}
		_, latest := asOf(key, layout.Latest)
		if stored := v.Put(p, []byte(key), value, time); assert.Equal(t, time >= clock-history, stored) && stored {
			require.Equal(t, time < latest, v.Stale)
			if clock = max(clock, time); model[key] == nil {
				model[key] = map[int64][]byte{}
			}
			model[key][time] = value
		}
		key, time = keys[random.IntN(4)], clock-random.Int64N(31)*100
		want, _ := asOf(key, time)
		got, _, ok := v.Get(p, []byte(key), time)
		require.Equal(t, []any{string(want), want != nil}, []any{string(got), ok}, i)
	}
}

func FuzzJoinChangelogs(f *testing.F) {
	f.Add([]byte("k\x00\x00\x00\x00\x00\x00\x03\xe8\x00\x00\x00\x01"), []byte("a"), int64(1000))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x03\xe8\x01k"), layout.AppendParked(nil, nil, 1, layout.Parked{Value: []byte("a")}), int64(-1))
	f.Add([]byte("\x7f\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"), (&layout.Held{New: []byte("a")}).Append(nil), int64(1<<63-1))
	f.Fuzz(func(t *testing.T, key, value []byte, time int64) {
		for _, spec := range []*layout.Spec{layout.JoinWindow("s", 10, 0), layout.Unmatched("s"), layout.GraceBuffer("s"), layout.Subscriptions("s"), layout.Versioned("s", 10)} {
			p, format := joinPartition(t), spec.NewFormat()
			if format.Apply(p, &record.Record{Key: key, Value: value, Time: time}) != nil {
				require.Zero(t, localKeys(p))
			}
			for e := range format.Scan(p, layout.All()) {
				require.Equal(t, string(value), string(e.Value))
			}
		}
	})
}

func FuzzForeignKeyMessages(f *testing.F) {
	f.Add(layout.Subscription{Instruction: layout.AnswerOnMatch, Hash: layout.HashRow(nil), PrimaryKey: []byte("k")}.Append(nil))
	f.Add([]byte("\x80\x01k"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := layout.ReadSubscription(data); err == nil && data[0]&1 == 1 {
			require.Equal(t, data, s.Append(nil))
		}
		if h, value, err := layout.ReadResponse(data); err == nil {
			require.Equal(t, data, layout.AppendResponse(nil, h, value))
		}
	})
}
