package timers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

var (
	a, b, c, x = is("a"), is("b"), is("c"), is("x")
	anything   = is("")
	begin      = streams.NewPattern("a", a)
)

// oneKey gives each value the key k, and its place from 1 as its time.
func oneKey(values string) string {
	var records []string
	for i, value := range strings.Fields(values) {
		records = append(records, fmt.Sprintf("k=%s@%d", value, i+1))
	}
	return strings.Join(records, " ")
}

func TestWhatPatternsMean(t *testing.T) {
	sameDigit := func(_, v string, before streams.Partial[string]) bool { return v[1] == before.First().Value[1] }
	for name, test := range map[string]struct {
		pattern     pattern
		input, want string
	}{
		"next":                    {begin.Next("b", b), "a1 x b1 a2 b2", "a2+b2@5"},
		"followed by":             {begin.FollowedBy("b", b), "a1 a2 x b1 b2 a3", "a1+b1@4 a2+b1@4 a3?@11"},
		"the limit counts":        {begin.FollowedBy("b", b), "a1 a2 x x x x b", "a1?@6 a2+b@7"},
		"nothing between":         {begin.NotFollowedBy(x).FollowedBy("b", b), "a1 x a2 c b", "a2+b@5"},
		"nothing after":           {begin.NotFollowedBy(b), "a1 a2 x x x x b", "a1@6"},
		"times":                   {begin.Times(2).Next("b", b), "a1 x a2 b", "a1+a2+b@4 a2?@8"},
		"consecutive":             {begin.Times(2).Consecutive().Next("b", b), "a1 x a2 a3 b", "a2+a3+b@5"},
		"a range takes all":       {begin.FollowedBy("b", b).Between(1, 2).FollowedBy("c", c), "a b1 b2 b3 c", "a+b1+b2+c@5"},
		"an optional step":        {begin.Next("b", b).Between(0, 1).Next("c", c), "a1 c1 a2 b c2", "a1+c1@2 a2+b+c2@5"},
		"an open end":             {begin.Next("b", b).AtLeast(1), "a1 b1 b2 x a2 b3", "a1+b1+b2@4 a2+b3@10"},
		"an event for two steps":  {begin.Next("any", anything).AtLeast(1).Next("b", b).Next("c", c), "a x b1 b2 c", "a+x+b1+b2+c@5"},
		"where":                   {begin.FollowedBy("b", b).Where(sameDigit), "a1 a2 b2 b1", "a2+b2@3 a1+b1@4"},
		"overlapping":             {begin.Times(2), "a1 a2 a3", "a1+a2@2 a2+a3@3 a3?@8"},
		"skip past the last":      {begin.Times(2).SkipPastLast(), "a1 a2 a3 a4", "a1+a2@2 a3+a4@4"},
		"skip to a step":          {begin.Times(2).Next("end", a).SkipTo("end"), "a1 a2 a3 a4 a5 x", "a1+a2+a3@3 a3+a4+a5@5 a5?@10"},
		"a skip at the time's up": {begin.AtLeast(2).SkipPastLast(), "a1 a2 a3", "a1+a2+a3@6"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, detecting(test.pattern.Within(5*ms)))
			for record := range strings.FieldsSeq(oneKey(test.input)) {
				require.NoError(t, r.try(record))
				require.NoError(t, r.Restart())
			}
			assert.Equal(t, test.want, strings.ReplaceAll(r.after(r.CloseWindows()), "k=", ""))
			keys, _ := r.logged("d")
			assert.Zero(t, keys, "nothing is left behind")
		})
	}
}

func TestTooManyPartialMatchesAreABadRecord(t *testing.T) {
	define := detecting(begin.FollowedBy("b", b).Within(time.Hour), streams.MaxPartials(2))
	err := newRig(t, define).try("k=a1@1 k=a2@2 j=a@2 k=a3@3")
	assert.ErrorContains(t, err, "offset 3: this record's key would have 3 partial matches, over the limit of 2: shorten Within")

	r := newRig(t, define, testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	assert.Equal(t, "k=a1+b@4 k=a2+b@4 k=a4+b@6", r.send(oneKey("a1 a2 a3 b a4 b")))
	assert.Equal(t, map[string]int64{"skipped": 1}, r.Dropped())
}

func TestAPatternThatExplodesIsRefusedAtOnce(t *testing.T) {
	always := func(string, string, streams.Partial[string]) bool { return true }
	p := begin.AtLeast(1)
	for i := range 8 {
		p = p.FollowedBy(fmt.Sprint(i), a).AtLeast(1)
	}
	p = p.FollowedBy("b", b).Within(time.Hour)
	assert.Empty(t, newRig(t, detecting(p)).send(oneKey(strings.Repeat("a ", 100))), "ways with one future are merged")
	assert.ErrorContains(t, newRig(t, detecting(p.Where(always))).try(oneKey(strings.Repeat("a ", 11))), "over the limit of 1000")
}

func TestAPartialMatchHasALimitedSize(t *testing.T) {
	r := newRig(t, detecting(begin.AtLeast(1).FollowedBy("b", b).Within(time.Hour)))
	err := r.try(oneKey(strings.Repeat(strings.Repeat("a", 1_000_000)+" ", 17)))
	assert.ErrorContains(t, err, "would have 17 events of over 16 MiB together")
}

// countingSerde counts the values that are decoded.
type countingSerde struct {
	serde.Serde[string]
	decoded *int
}

func (s countingSerde) Decode(c *serde.Context, data []byte) (string, error) {
	*s.decoded++
	return s.Serde.Decode(c, data)
}

func TestALongMatchCostsTheSameForEachEvent(t *testing.T) {
	t.Parallel()
	cost := func(events int) (decoded, logged int) {
		p := begin.FollowedBy("b", b).AtLeast(1).Where(func(_, _ string, before streams.Partial[string]) bool {
			return before.First().Value == "a" && before.Last().Value != "" && before.Step("b").Len() < events
		}).FollowedBy("c", c).Within(time.Hour)
		r := newRig(t, detecting(p, streams.ValueSerde[string](countingSerde{serde.String(), &decoded})))
		assert.Equal(t, events, strings.Count(r.send(oneKey("a "+strings.Repeat("b x ", events)+"c")), "+b"))
		keys, logged := r.logged("d")
		assert.Zero(t, keys)
		return decoded, logged
	}
	decoded, logged := cost(100)
	moreDecoded, moreLogged := cost(1000)
	assert.Less(t, moreDecoded, 11*decoded)
	assert.Less(t, moreLogged, 11*logged)
}

func TestAFailedTestLeavesThePartialMatchesAlone(t *testing.T) {
	p := begin.Next("b", b).Where(func(_, v string, before streams.Partial[string]) bool { return before.Step(v[1:]).Len() == 1 }).Within(time.Hour)
	assert.ErrorContains(t, newRig(t, detecting(p)).try(oneKey("a bz")), `the pattern has no step "z"`)
	r := newRig(t, detecting(p), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	assert.Equal(t, "k=a+ba@3", r.send(oneKey("a bz ba")))
}

func TestAChangedPatternIsRefusedUnlessItsStateStillFits(t *testing.T) {
	r := newRig(t, detecting(begin.Times(2).FollowedBy("b", b).Within(10*ms)))
	r.send("k=a1@1 k=a2@2")
	for _, changed := range []pattern{
		begin.Times(3).FollowedBy("b", b), begin.Times(2).Next("b", b), begin.Times(2).Consecutive().FollowedBy("b", b),
		begin.Times(2).FollowedBy("c", b), begin.Times(2).NotFollowedBy(x).FollowedBy("b", b),
	} {
		assert.ErrorContains(t, r.Upgrade(apptest.Build(t, builder(detecting(changed.Within(10*ms))))), "the store d was pattern(a 2-2; b), and is now pattern(")
	}
	require.NoError(t, r.Upgrade(apptest.Build(t, builder(detecting(begin.Times(2).FollowedBy("b", b).Within(time.Hour).SkipPastLast())))))
	assert.Equal(t, "k=a1+a2+b@500", r.send("k=b@500"))
}

func TestStoredEventsAreMigrated(t *testing.T) {
	p, grace := begin.FollowedBy("b", b).FollowedBy("c", c).Within(time.Hour), streams.Grace(10*ms)
	r := newRig(t, detecting(p, grace))
	r.send("k=a@1 k=b@20")
	inJSON := streams.ValueSerde(serde.JSON[string]())
	assert.ErrorContains(t, r.Upgrade(apptest.Build(t, builder(detecting(p, grace, inJSON)))), "the values of the store d would be misread")
	marked := streams.Migrate("json", serde.String(), func(old string) (string, error) { return old + "'", nil })
	require.NoError(t, r.Upgrade(apptest.Build(t, builder(detecting(p, grace, inJSON, marked)))))
	require.NoError(t, r.Restart())
	assert.Equal(t, "k=a'+b'+c@30", r.send("k=c@30 k=x@50"))
}

func TestBuildReportsEachMistakeInAPatternWhereItIs(t *testing.T) {
	long := begin
	for i := range 64 {
		long = long.Next(fmt.Sprint(i), a)
	}
	for want, p := range map[string]pattern{
		"NewPattern: a function is nil":                     streams.NewPattern[string, string]("a", nil),
		"Where: a function is nil":                          begin.Where(nil),
		`Next: the step's name "a b" is not allowed`:        begin.Next("a b", b),
		`FollowedBy: the pattern has a step "a" already`:    begin.FollowedBy("a", b),
		"Next: a pattern has at most 64 steps":              long,
		"Times: NotFollowedBy takes no events":              begin.NotFollowedBy(b).Times(2),
		`AtLeast: the step "a" has a count already`:         begin.Times(2).AtLeast(1),
		`Between: the step "a" cannot take from 3 to 2`:     begin.Between(3, 2),
		`Times: the step "b" cannot take from 0 to 0`:       begin.Next("b", b).Times(0),
		"AtLeast: the first step begins the match":          begin.AtLeast(0),
		"Consecutive: it is for a step with several events": begin.FollowedBy("b", b).Consecutive(),
		`SkipTo: no step before it is named "b"`:            begin.SkipTo("b"),
		`SkipTo: the step "b" may take no event`:            begin.Next("b", b).AtLeast(0).SkipTo("b"),
		`AtLeast: SkipTo names the step "b"`:                begin.Next("b", b).SkipTo("b").AtLeast(0),
		"SkipTo: the pattern has SkipPastLast or SkipTo":    begin.SkipPastLast().SkipTo("a"),
		"Within: the time limit is 0s":                      begin.Within(0),
		"Within: the pattern has a time limit already":      begin.Within(ms).Within(ms),
	} {
		_, err := builder(detecting(p)).Build()
		require.Error(t, err, want)
		assert.Regexp(t, `^pattern_test.go:\d+: `+want, err.Error())
	}
	_, err := builder(detecting(begin, streams.MaxPartials(0))).Build()
	assert.ErrorContains(t, err, "Detect: the pattern has no time limit")
	assert.ErrorContains(t, err, "Detect: MaxPartials is 0")
	_, err = builder(detecting(pattern{}.Next("b", b))).Build()
	assert.ErrorContains(t, err, "Detect: the Pattern is empty")
}
