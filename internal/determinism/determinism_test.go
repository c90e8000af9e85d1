package main

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/determinism/model"
)

func TestResultsAreTheModelsUnderAnySchedule(t *testing.T) {
	c := campaign{seed: 1, topologies: 40, schedules: 2, watermarks: true}
	var report strings.Builder
	c.report(&report, c.run(), 1)
	assert.Equal(t, "topologies=40 schedules=80 mismatches=0\n", report.String())
	assert.Empty(t, unmovedKinds())
}

// The model's matcher tries every way to assign a key's records to the steps.
func TestPatternsMatchAsByBruteForce(t *testing.T) {
	results := map[model.Op]int{}
	for number := range 60 {
		g := &generator{Rand: rand.New(rand.NewPCG(1, uint64(number))), tick: 1, ticks: 60, m: &model.Model{End: 60}}
		g.disorder, g.keys = g.between(0, 3), g.between(1, 2)
		input := g.input(model.From)
		for range 10 {
			g.detectIn(input)
		}
		for id, n := range g.m.Nodes {
			results[n.Op] += len(g.m.Results[id].Records)
		}
		require.Empty(t, run(g.m, newSchedule(1, number, 0), true), "input %d: %v", number, g.m.Nodes)
	}
	t.Log(results)
	assert.Greater(t, results[model.Detect], 2000)
	assert.Greater(t, results[model.Timeouts], 500)
}

func TestWithoutWatermarksTheScheduleShows(t *testing.T) {
	c := campaign{seed: 1, topologies: 12, schedules: 1}
	found := c.run()
	require.Greater(t, len(found), 5)
	for _, f := range found {
		assert.Regexp(t, `^(n\d+'s|dropped)`, f.differences[0], "a wrong result, and not a failure")
	}
	var report strings.Builder
	c.report(&report, found, 1)
	assert.Regexp(t, `(?s)= From.*Input.*Differences.*Repeat: go run`, report.String())
}

func TestTopologiesAreVariedDeepAndGiveResults(t *testing.T) {
	const topologies = 300
	kinds, drops := map[string]int{}, map[string]int{}
	var nodes, empty, deep, allCounted int
	for number := range topologies {
		m, depth := generate(1, number), 0
		for id, n := range m.Nodes {
			nodes, depth = nodes+1, max(depth, m.Results[id].Depth)
			if len(m.Results[id].Records) == 0 {
				empty++
				continue
			}
			for _, kind := range kindsOf(m, n) {
				kinds[kind]++
			}
		}
		if depth >= 3 {
			deep++
		}
		counts, vary := m.Dropped()
		for reason := range counts {
			drops[reason]++
		}
		if len(vary) == 0 {
			allCounted++
		}
	}
	t.Logf("nodes=%d empty=%d deep=%d allCounted=%d drops=%v kinds=%v", nodes, empty, deep, allCounted, drops, kinds)
	for _, kind := range strings.Fields(`From FromTable FromGlobal Filter Branch Rest Peek MapValues MapValuesAsync
		FlatMapValues MapHeaders Map FlatMap SelectKey RotateKey Gate Repartition Through Merge Deduplicate Timer
		KeyTimer SortByTime Detect Timeouts
		ToTable ToTable/versioned ToTable/ttl FromTable/versioned FromTable/ttl
		Aggregate/Count Aggregate/Reduce Aggregate/Aggregate Aggregate/Chain Aggregate/combine Aggregate/ttl Cogroup
		Aggregate/Tumbling Aggregate/Hopping Aggregate/Sliding Aggregate/Sessions
		Aggregate/Daily Aggregate/CustomWindows Aggregate/TopN Aggregate/combine-panes GroupTableBy/TopN GroupTableBy/Distinct
		Aggregate/Distinct Aggregate/Percentiles GroupTableBy/Percentiles
		Cogroup/Tumbling Cogroup/Hopping Cogroup/Sliding Cogroup/Sessions Final SuppressUntilClosed Late
		JoinStreams/inner JoinStreams/left JoinStreams/outer JoinGlobal/inner JoinGlobal/left
		Lookup/inner Lookup/left Lookup/grace Lookup/of-versioned Lookup/of-ttl Lookup/of-repartitioned Lookup/of-held
		FilterTable MapTableValues Materialize Suppress TableThrough GroupTableBy
		JoinTables/inner JoinTables/left JoinTables/outer JoinTables/of-windowed JoinForeignKey/inner JoinForeignKey/left`) {
		assert.GreaterOrEqual(t, kinds[kind], 3, kind)
	}
	for _, reason := range []string{"null_key", "null_value", "late", "duplicate"} {
		assert.Greater(t, drops[reason], topologies/20, reason)
	}
	assert.Less(t, empty, nodes/10, "nodes with no result")
	assert.Greater(t, deep, topologies/3, "topologies that are three topics deep")
	assert.Greater(t, allCounted, topologies*9/10, "topologies whose drops are all compared")
}

// kindsOf names a node's operator, alone and with each of its variants.
func kindsOf(m *model.Model, n model.Node) []string {
	last := new(model.Result)
	if len(n.In) > 0 {
		last = m.Results[n.In[len(n.In)-1]]
	}
	kinds := []string{string(n.Op)}
	for variant, is := range map[string]bool{
		string(n.Join): true, string(n.Fold): true, string(n.Windows.Shape): true,
		"versioned": n.Versioned, "ttl": n.TTL > 0, "combine": n.Combine, "grace": n.JoinGrace,
		"combine-panes": n.Combine && n.Windows.Shape != "" && last.Scattered,
		"of-versioned":  last.Versioned, "of-windowed": last.Sort == model.WindowedTable, "of-repartitioned": last.Depth > 0,
		"of-held": last.Held, "of-ttl": len(n.In) > 1 && m.Nodes[n.In[1]].TTL > 0,
	} {
		if is && variant != "" {
			kinds = append(kinds, string(n.Op)+"/"+variant)
		}
	}
	return kinds
}
