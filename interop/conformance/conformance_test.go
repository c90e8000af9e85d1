package main

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/streams"
)

func recordings(t *testing.T) map[string][]recorded {
	t.Helper()
	f, err := os.Open("testdata/java.jsonl.gz")
	require.NoError(t, err)
	defer f.Close()
	zip, err := gzip.NewReader(f)
	require.NoError(t, err)
	all := map[string][]recorded{}
	for lines := json.NewDecoder(zip); ; {
		var line recorded
		err := lines.Decode(&line)
		if err == io.EOF {
			return all
		}
		require.NoError(t, err)
		all[line.Case.Topology] = append(all[line.Case.Topology], line)
	}
}

func named(t *testing.T, name string) topology {
	t.Helper()
	chosen, err := choose(name)
	require.NoError(t, err)
	return chosen[0]
}

func TestFreshetGivesJavasRecordedAnswers(t *testing.T) {
	all := recordings(t)
	assert.Len(t, all, len(topologies()), "record Java's answers again, as the package comment says")
	for _, top := range topologies() {
		t.Run(top.name, func(t *testing.T) {
			outputs := 0
			for _, r := range all[top.name] {
				got, err := runFreshet(top, r.Case, false)
				require.NoError(t, err)
				if diff, _ := top.verdict(r.Case, r.Java, got); diff != "" {
					t.Errorf("\n%s%s", r.Case, diff)
				}
				outputs += len(r.Java.Topics["out"])
			}
			assert.Positive(t, outputs, "the recording has no output to compare")
		})
	}
}

func TestEveryRuleChangesARecordedCase(t *testing.T) {
	all, changed := recordings(t), tally{}
	for _, top := range topologies() {
		for _, r := range all[top.name] {
			diff, fired := top.verdict(r.Case, r.Java, r.Java)
			changed.add(top.rules, fired)
			if fired != 0 && !top.tuned {
				assert.NotEmpty(t, diff, "Java's own answer passes in %s:\n%s", top.name, r.Case)
			}
		}
	}
	for rule, name := range ruleNames {
		assert.Positive(t, changed[rule], name)
	}
}

func TestJavaJudgesTheModels(t *testing.T) {
	top, r := named(t, "streams-outer"), recordings(t)["streams-outer"][0]
	got, err := runFreshet(top, r.Case, false)
	require.NoError(t, err)
	r.Java.Topics["out"][0].Time++
	diff, _ := top.verdict(r.Case, r.Java, got)
	assert.Contains(t, diff, "does not derive Java's answer")
}

// The right topology stands in for Java, since shrinking needs answers that were never recorded.
func TestAWrongTopologyIsCaughtAndShrunk(t *testing.T) {
	right := named(t, "tumbling-count")
	wrong := def(right.name, right.reads, func(t kit) {
		windowsOut(streams.WindowBy(t.stream("a").GroupByKey(), streams.Tumbling(t.size(), t.grace()+millis(1))).Count("agg"))
	})
	var report strings.Builder
	s := suite{seed: "1", cases: 50, out: &report, judge: func(c testCase) (result, error) { return runFreshet(right, c, false) }}

	require.ErrorIs(t, s.check([]topology{wrong}), errMismatch)
	assert.Regexp(t, `MISMATCH in tumbling-count, shrunk from \d+ inputs to 2 `, report.String())
	assert.Regexp(t, `\ntopologies=1 cases=50 mismatches=[1-9]\d*\n$`, report.String())

	require.NoError(t, s.check([]topology{right}))
	assert.Regexp(t, `\ntopologies=1 cases=50 mismatches=0\n$`, report.String())
}

// The rule "forgotten delete" keeps this from the comparison, as Java brings the row back.
func TestAVersionedDeleteOutlastsAnOlderRecord(t *testing.T) {
	top := named(t, "store-versioned")
	c := testCase{Params: params{Size: 10}, Inputs: []input{
		{Topic: "a", Key: new("k"), Value: new("new"), Time: 5},
		{Topic: "a", Key: new("k"), Time: 5},
		{Topic: "a", Key: new("k"), Value: new("old"), Time: 4},
	}}
	assert.False(t, top.admits(c))
	got, err := runFreshet(top, c, false)
	require.NoError(t, err)
	assert.Equal(t, "(null,old)", string(got.Topics["out"][2].Value), "the latest value, and that at 4")
}

func TestEveryPartOfARecordIsCompared(t *testing.T) {
	c := testCase{Inputs: make([]input, 2)}
	records := []output{{Key: []byte("a"), Value: []byte("1"), Time: 5}, {Key: []byte{}, Value: []byte{}, Time: 6}}
	answer := func(topic string, records []output) result {
		return result{Topics: map[string][]output{topic: records}}
	}
	for _, where := range []struct {
		topology
		topic string
	}{{topology{}, "out"}, {topology{settles: true}, "out"}, {topology{}, "app-x-repartition"}, {topology{}, "app-x-changelog"}} {
		java := answer(where.topic, records)
		assert.Empty(t, compare(where.topology, c, java, java))
		assert.NotEmpty(t, compare(where.topology, c, java, result{}), "a missing topic")
		assert.NotEmpty(t, compare(where.topology, c, result{}, java), "an extra topic")
		for name, edit := range map[string]func(*output){
			"null key":   func(r *output) { r.Key = nil },
			"null value": func(r *output) { r.Value = nil },
			"value":      func(r *output) { r.Value = []byte{0} },
			"time":       func(r *output) { r.Time++ },
			"header":     func(r *output) { r.Headers = []rawHeader{{}} },
		} {
			changed := slices.Clone(records)
			edit(&changed[1])
			assert.NotEmpty(t, compare(where.topology, c, java, answer(where.topic, changed)), "%s in %s", name, where.topic)
		}
	}
	assert.NotEmpty(t, compare(topology{}, c, answer("out", records), answer("out", []output{records[1], records[0]})), "order")
	assert.NotEmpty(t, compare(topology{}, c, answer("out", []output{{}}), answer("out", []output{{Step: 1}})), "a later input")
	crash := result{Failure: &failure{Cause: "crash"}}
	assert.NotEmpty(t, compare(topology{}, c, crash, crash), "a failure that is not meant")
}

func TestCasesFollowFromTheSeedAndHaveTheHardInputs(t *testing.T) {
	top := named(t, "tumbling-count")
	assert.Equal(t, generate(top, "s", 3), generate(top, "s", 3))
	assert.NotEqual(t, generate(top, "s", 3), generate(top, "t", 3))
	seen := map[string]int{}
	for i := range 200 {
		c, now := generate(top, "s", i), int64(-1)
		for _, in := range c.Inputs {
			closes := in.Time - in.Time%c.Params.Size + c.Params.Size + c.Params.Grace
			for what, is := range map[string]bool{
				"null key": in.Key == nil, "tombstone": in.Value == nil, "out of order": in.Time < now, "equal time": in.Time == now,
				"just in time": closes == now+1, "just too late": closes == now, "window start": in.Time%c.Params.Size == 0,
			} {
				if is {
					seen[what]++
				}
			}
			now = max(now, in.Time)
		}
	}
	assert.Len(t, seen, 7)
	for what, n := range seen {
		assert.Greater(t, n, 20, what)
	}
}
