package check

import (
	"encoding/binary"
	"encoding/json"
	"go/build"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheCheckerImportsNothingOfFreshet(t *testing.T) {
	const model = "internal/kafkatest/shopmodel"
	for _, dir := range []string{".", "../../observe", "../../../" + model} {
		pkg, err := build.ImportDir(dir, 0)
		require.NoError(t, err)
		require.NotEmpty(t, pkg.Imports)
		for _, path := range pkg.Imports {
			if !strings.HasSuffix(path, model) {
				assert.NotContains(t, path, "freshet")
			}
		}
	}
}

func at(ms int64, key, value string) *kgo.Record { return record("", key, value, time.UnixMilli(ms)) }

func copyOf(records ...*kgo.Record) []Copy { return []Copy{{Rows: Latest(records, nil)}} }

// spoil is a change to a faultless run, with the lost, duplicated and wrong that it must give.
type spoil struct {
	name   string
	change func(Evidence)
	want   [3]int
}

func judgeEach(t *testing.T, w Workload, faultless func() Evidence, spoils ...spoil) {
	for _, s := range append(spoils, spoil{name: "faultless", change: func(Evidence) {}}) {
		e := faultless()
		s.change(e)
		var v Verdict
		w.Judge(e, &v)
		assert.Equal(t, s.want, [3]int{v.Lost, v.Duplicated, v.Wrong}, "%s: %v", s.name, v.Examples)
	}
}

func dropLast(topic string) func(Evidence) {
	return func(e Evidence) { e.Topics[topic] = e.Topics[topic][:len(e.Topics[topic])-1] }
}

func repeatLast(topic string) func(Evidence) {
	return func(e Evidence) { e.Topics[topic] = append(e.Topics[topic], e.Topics[topic][len(e.Topics[topic])-1]) }
}

func set(store, key, value string) func(Evidence) {
	return func(e Evidence) { e.Stores[store][0].Rows[key] = json.RawMessage(value) }
}

func TestBank(t *testing.T) {
	judgeEach(t, bank, func() Evidence {
		first := at(0, "a", `{"id":"t1","from":"a","to":"b","cents":5}`)
		lines := []*kgo.Record{
			at(0, "a", `{"transfer":"t1","cents":-5,"balance":-5,"postings":1}`),
			at(0, "a", `{"transfer":"t2","cents":-2,"balance":-7,"postings":2}`),
			at(0, "b", `{"transfer":"t1","cents":5,"balance":5,"postings":1}`),
			at(0, "b", `{"transfer":"t2","cents":2,"balance":7,"postings":2}`),
		}
		return Evidence{
			Topics: map[string][]*kgo.Record{"transfers": {first, at(0, "a", `{"id":"t2","from":"a","to":"b","cents":2}`), first}, "statements": lines},
			Stores: map[string][]Copy{"booked": copyOf(at(0, "t1", "5"), at(0, "t2", "2")), "accounts": copyOf(lines...)},
		}
	},
		spoil{"a statement twice", repeatLast("statements"), [3]int{0, 1, 0}},
		spoil{"a statement missing, so a balance unexplained", dropLast("statements"), [3]int{3, 0, 1}},
		spoil{"an ID forgotten", func(e Evidence) { delete(e.Stores["booked"][0].Rows, "t1") }, [3]int{1, 0, 0}},
		spoil{"a stale balance", set("accounts", "b", `{"balance":5,"postings":1}`), [3]int{1, 0, 1}},
		spoil{"credits out of order", func(e Evidence) {
			e.Topics["statements"][2].Value = []byte(`{"transfer":"t2","cents":2,"balance":2,"postings":1}`)
			e.Topics["statements"][3].Value = []byte(`{"transfer":"t1","cents":5,"balance":7,"postings":2}`)
		}, [3]int{0, 0, 1}})
}

func TestWindows(t *testing.T) {
	judgeEach(t, windows, func() Evidence {
		return Evidence{
			Topics: map[string][]*kgo.Record{
				"clicks":       {at(1, "u", "c1"), at(2499, "u", "c2"), at(2, "u", "in grace"), at(2500, "u", "c3"), at(3, "u", "late")},
				"final-visits": {at(0, inWindow("u", 0), `["c1","in grace"]`)},
			},
			Stores: map[string][]Copy{"visits": copyOf(at(0, "u@2000", `["c2","c3"]`))},
		}
	},
		spoil{"a result twice", repeatLast("final-visits"), [3]int{0, 2, 0}},
		spoil{"no result", dropLast("final-visits"), [3]int{2, 0, 0}},
		spoil{"a late click", func(e Evidence) { e.Topics["final-visits"][0].Value = []byte(`["c1","in grace","late"]`) }, [3]int{0, 0, 1}},
		spoil{"a stale open window", set("visits", "u@2000", `["c2"]`), [3]int{1, 0, 0}})
}

func TestStreamJoin(t *testing.T) {
	judgeEach(t, streamJoin, func() Evidence {
		return Evidence{Topics: map[string][]*kgo.Record{
			"bids":   {at(20000, "s", "b1"), at(20000, "t", "b2")},
			"asks":   {at(0, "s", "a1"), at(45000, "s", "a2"), at(45001, "s", "a3")},
			"trades": {at(0, "s", "b1/a1"), at(0, "s", "b1/a2"), at(0, "t", "b2/"), at(0, "s", "/a3")},
		}}
	},
		spoil{"a result twice", repeatLast("trades"), [3]int{0, 1, 0}},
		spoil{"a result missing", dropLast("trades"), [3]int{1, 0, 0}},
		spoil{"a partner forgotten", func(e Evidence) { e.Topics["trades"][1].Value = []byte("/a2") }, [3]int{1, 0, 1}})
}

func TestForeignJoin(t *testing.T) {
	judgeEach(t, foreignJoin, func() Evidence {
		bill := at(0, "o1", `"c1 v1/v2"`)
		return Evidence{
			Topics: map[string][]*kgo.Record{
				"orders": {at(0, "o1", `"c1 v1"`), at(0, "o2", `"c2 v1"`)}, "customers": {at(0, "c1", `"v1"`), at(0, "c1", `"v2"`)}, "bills": {bill},
			},
			Stores: map[string][]Copy{"billed": copyOf(bill)},
		}
	},
		spoil{"a row missing", dropLast("bills"), [3]int{1, 0, 0}},
		spoil{"a stale row", set("billed", "o1", `"c1 v1/v1"`), [3]int{0, 0, 1}},
		spoil{"a row with no customer", set("billed", "o2", `"c2 v1/"`), [3]int{0, 0, 1}})
}

func TestCounts(t *testing.T) {
	judgeEach(t, counts, func() Evidence {
		return Evidence{
			Topics: map[string][]*kgo.Record{"keys": {at(0, "k", ""), at(0, "k", "")}},
			Stores: map[string][]Copy{"counts": copyOf(at(0, "k", "2"))},
		}
	},
		spoil{"too few", set("counts", "k", "1"), [3]int{1, 0, 0}},
		spoil{"too many", set("counts", "k", "3"), [3]int{0, 1, 0}},
		spoil{"a stray key", set("counts", "j", "1"), [3]int{0, 0, 1}})
}

func inWindow(key string, start uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(key), start))
}

func count(key string, n uint64) *kgo.Record {
	return at(0, key, string(binary.BigEndian.AppendUint64(nil, n)))
}

func TestIdle(t *testing.T) {
	result := func(text string) func(Evidence) {
		return func(e Evidence) { e.Topics["final-readings"][0].Value = []byte(text) }
	}
	judgeEach(t, idle, func() Evidence {
		return Evidence{Topics: map[string][]*kgo.Record{
			"readings":       {at(0, "s@0", "s 0"), at(0, "s@0", "s 200"), at(0, "s@0", "s 1499"), at(0, "s@0", "s 1700")},
			"final-readings": {at(0, inWindow("s", 0), `["s 0","s 200","s 1499","s 1700"]`)},
		}}
	},
		spoil{"never closed", dropLast("final-readings"), [3]int{1, 0, 0}},
		spoil{"closed twice", repeatLast("final-readings"), [3]int{0, 1, 0}},
		spoil{"closed under steady input", result(`["s 0"]`), [3]int{1, 0, 0}},
		spoil{"closed while the sender stalled", result(`["s 0","s 200"]`), [3]int{0, 0, 0}},
		spoil{"a reading skipped", result(`["s 0","s 1499","s 1700"]`), [3]int{0, 0, 1}})
}

func TestASensorIsSilentUntilItsResultComes(t *testing.T) {
	talk := sendReadings(rand.New(rand.NewPCG(1, 1)), 1, time.UnixMilli(0))
	for range 50 {
		talk(nil, true)
	}
	input, waiting := talk(nil, true)
	assert.Empty(t, input)
	assert.True(t, waiting)
	result := []*kgo.Record{at(0, inWindow("s0", 3_600_000), "")}
	_, waiting = talk(result, false)
	assert.False(t, waiting)
	input, _ = talk(nil, true)
	assert.Len(t, input, 1)
}

func TestBackfill(t *testing.T) {
	judgeEach(t, backfill, func() Evidence {
		return Evidence{Topics: map[string][]*kgo.Record{
			"sales":            {at(0, "", "p"), at(999, "", "p"), at(1000, "", "p")},
			"sales-per-second": {count(inWindow("p", 0), 1), count(inWindow("p", 1000), 1), count(inWindow("p", 0), 2)},
		}}
	},
		spoil{"a sale dropped as late", dropLast("sales-per-second"), [3]int{1, 0, 0}},
		spoil{"an update twice", repeatLast("sales-per-second"), [3]int{0, 1, 0}})
}

func TestTakeover(t *testing.T) {
	last := func(n uint64) func(Evidence) {
		return func(e Evidence) { e.Topics["twin-counts"][1] = count("c", n) }
	}
	judgeEach(t, Takeover, func() Evidence {
		order := at(0, "a", `{"customer":"c"}`)
		return Evidence{Topics: map[string][]*kgo.Record{"twin-orders": {order, order, order}, "twin-counts": {count("c", 2), count("c", 3)}}}
	},
		spoil{"the state forgotten", last(1), [3]int{1, 1, 0}},
		spoil{"an aborted order counted", last(4), [3]int{0, 1, 0}})
}
