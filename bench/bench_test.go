package main

import (
	"encoding/binary"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/bench/internal/nexmark"
	"github.com/freshet-go/freshet/config"
)

func number(key string, n uint64) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: binary.BigEndian.AppendUint64(nil, n)}
}

func digestOf(d digester, records ...*kgo.Record) fingerprint {
	for _, r := range records {
		d.add(r)
	}
	return d.fingerprint()
}

func TestStreamsAgreeInAnyOrderAndInNothingElse(t *testing.T) {
	a, b := number("a", 1), number("b", 2)
	moved, late := number("b", 2), number("b", 2)
	moved.Partition, late.Timestamp = 1, time.UnixMilli(5)
	want := digestOf(new(streamDigest), a, b)
	assert.Equal(t, want, digestOf(new(streamDigest), b, a))
	for _, other := range [][]*kgo.Record{{a}, {a, b, b}, {a, a}, {number("a", 2), number("b", 1)}, {a, moved}, {a, late}} {
		assert.NotEqual(t, want, digestOf(new(streamDigest), other...))
	}
}

func TestTablesAgreeByTheirLastCounts(t *testing.T) {
	want := digestOf(tableDigest{}, number("a", 3), number("b", 2))
	assert.EqualValues(t, 5, want.Total)
	assert.Equal(t, want, digestOf(tableDigest{}, number("b", 2), number("a", 1), number("c", 1), number("a", 3), &kgo.Record{Key: []byte("c")}))
	assert.NotEqual(t, want, digestOf(tableDigest{}, number("a", 2), number("b", 3)))
}

func TestQueriesAgreeByTheirRows(t *testing.T) {
	digest := func(table bool, keysAndRows ...string) fingerprint {
		d := &rowDigest{table: table, last: map[string]uint64{}}
		bytesOrNull := func(s string) []byte { return append([]byte(nil), s...) }
		for pair := range slices.Chunk(keysAndRows, 2) {
			d.add(&kgo.Record{Key: bytesOrNull(pair[0]), Value: bytesOrNull(pair[1])})
		}
		return d.fingerprint()
	}
	a, b := `{"id":1,"price":2.5}`, `{"id":2,"name":"x"}`
	want := digest(true, "", a, "", b)
	assert.EqualValues(t, 2, want.Total)
	assert.Equal(t, want, digest(false, "k", b, "k", `{"price":2.500,"id":1}`))
	assert.Equal(t, want, digest(true, "k", b, "l", b, "k", a, "m", a, "m", ""))
	assert.NotEqual(t, want, digest(true, "k", a, "k", b))
	assert.NotEqual(t, want, digest(true, "", a, "", `{"id":2,"name":"y"}`))
	assert.NotEqual(t, digest(false, "", "{"), digest(false, "", "{"))
}

func TestEveryQueryBuilds(t *testing.T) {
	for _, q := range nexmark.Queries {
		_, err := nexmark.Build(app.Job{Topology: q.Name, Inputs: []string{"a", "b"}, Output: "c"}, func() {})
		assert.NoError(t, err, q.Name)
		assert.FileExists(t, "flink/src/main/resources/"+q.Name+".sql")
	}
}

func TestQueriesAreJudgedAgainstTheBetterFlink(t *testing.T) {
	rate := func(n float64) *figures { return &figures{RecordsPerCPUSecond: n} }
	r := results{Nexmark: map[string]queryResult{"q1": {rate(150), rate(100), rate(10)}}}
	assert.Regexp(t, `q1 .*\*\*1.5x.*missed`, r.nexmarkTable())
	assert.NotContains(t, r.nexmarkTable(), "mean")
	for _, q := range nexmark.Queries[1:] {
		r.Nexmark[q.Name] = queryResult{rate(400), rate(10), rate(100)}
	}
	assert.Regexp(t, `q19 .*\*\*4.0x.* met \|\n.*mean.*\*\*3.5x.* met`, r.nexmarkTable())
}

func TestJavaPromisesWhatFreshetDoes(t *testing.T) {
	settings := map[string]string{config.ApplicationID: "a", config.BootstrapServers: "127.0.0.1:1"}
	java, err := peerSettings(settings)
	require.NoError(t, err)
	assert.Subset(t, java, exactlyOnce)

	settings[config.ProcessingGuarantee], settings[config.LingerMs] = config.AtLeastOnce, "0"
	java, err = peerSettings(settings)
	require.NoError(t, err)
	assert.Subset(t, java, settings)
	assert.Subset(t, java, map[string]string{config.CommitIntervalMs: "1000", config.IsolationLevel: "read_committed"})
}

func TestKeyOrder(t *testing.T) {
	order := keyOrder{last: map[string]int64{}}
	for _, r := range []*kgo.Record{number("a", 2), number("b", 0), number("a", 3), number("a", 1)} {
		order.add(r)
	}
	assert.Equal(t, 1, order.overtaken)
}

func TestBidsAreAsDescribed(t *testing.T) {
	auctions := map[string]bool{}
	for r := range bids(bidsPerSecond).records {
		var bid app.Bid
		require.NoError(t, json.Unmarshal(r.Value, &bid))
		again, err := json.Marshal(bid)
		require.NoError(t, err)
		require.Equal(t, string(r.Value), string(again))
		require.InDelta(t, 200, len(r.Value), 15)
		auctions[string(r.Key)] = true
	}
	assert.InDelta(t, liveAuctions, len(auctions), 100)
}

func TestReportRewritesThePageFromMergedResults(t *testing.T) {
	dir := t.TempDir()
	for name, ours := range map[string]figures{
		"copy": {RecordsPerSecond: 2e6, RecordsPerCPUSecond: 3e6, PeakMB: 100, Records: 1e7, Runs: 3},
		"keys": {RecordsPerSecond: 2e6, RecordsPerCPUSecond: 4e5, PeakMB: 300, Records: 1e7, Runs: 1},
	} {
		r, err := readResults(dir)
		require.NoError(t, err)
		r.Workloads[name] = comparison{pair[figures]{&ours, &figures{RecordsPerSecond: 6e5, RecordsPerCPUSecond: 5e5, PeakMB: 500}}, &figures{RecordsPerCPUSecond: 6e6}}
		require.NoError(t, r.write(dir))
	}
	r, err := readResults(dir)
	require.NoError(t, err)
	original, err := os.ReadFile("../docs/performance.md")
	require.NoError(t, err)
	for _, s := range r.sections() {
		assert.Contains(t, string(original), "<!-- "+s.name+" -->\n")
	}
	path := filepath.Join(dir, "page.md")
	require.NoError(t, os.WriteFile(path, original, 0o600))
	var pages [2][]byte
	for i := range pages {
		require.NoError(t, r.rewrite(path))
		pages[i], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	assert.Equal(t, string(pages[0]), string(pages[1]))
	assert.Contains(t, string(pages[0]), "| `copy` | 10M | 3M / 500k | **6.0x** | 6x | 6M (2.0x) | 2M / 600k | 100 / 500 | **20%** | 25% | 3 | met |")
	assert.Contains(t, string(pages[0]), "| **0.8x** | 5x | 6M (15.0x) | 2M / 600k | 300 / 500 | **60%** | 40% | 1 | **missed**: ratio, memory |")

	chart, err := os.ReadFile(filepath.Join(dir, chartFile))
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(chart, &svg))
	assert.Subset(t, svg.Texts, []string{"copy", "6.0x", "keys", "0.8x", "0.5x", "4x"})
	assert.NotContains(t, string(chart), "%!")
}

func TestARowIsSlowerIfEitherMedianRatioIs(t *testing.T) {
	runs := func(rate float64, perCPU ...float64) (all []run) {
		for _, n := range perCPU {
			all = append(all, run{figures: figures{RecordsPerSecond: rate, RecordsPerCPUSecond: n}})
		}
		return all
	}
	text := changes{rows: []change{
		{name: "steady", today: runs(100, 95, 190, 50), released: runs(100, 100, 200, 100)},
		{name: "costly", today: runs(100, 80, 85, 120), released: runs(100, 100, 100, 100)},
		{name: "stalled", today: runs(50, 100), released: runs(100, 100)},
	}}.summary()
	assert.Regexp(t, `steady.*\*\*0.95\*\* \(0.50 to 0.95\).* met`, text)
	assert.Regexp(t, `costly.*\*\*0.85\*\*.*missed\*\*: CPU \|`, text)
	assert.Regexp(t, `stalled.*missed\*\*: rate \|`, text)
	assert.Contains(t, text, "rows=3 slower=2\n")
}

func TestEveryWorkloadIsComparedWithTheRelease(t *testing.T) {
	for _, w := range workloads {
		assert.Contains(t, namesOf(releaseSteps()), strings.TrimSuffix(w.name, "-eos"))
	}
}
