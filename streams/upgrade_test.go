package streams_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/text/encoding/unicode"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

type (
	upgradeUser  string
	upgradeBuyer string
)

// upgradeApp counts the values of a topic. Its fields are what a later release might change.
type upgradeApp[K ~string] struct {
	in, out, store string
	window         time.Duration
	first          string // a topic that another sub-topology reads
	filter         bool
	opts           []streams.Option
}

func (a upgradeApp[K]) build(t *testing.T) *streams.Topology {
	keys := serde.Funcs(func(dst []byte, k K) ([]byte, error) { return append(dst, k...), nil }, func(data []byte) (K, error) { return K(data), nil })
	b := streams.NewBuilder(streams.DefaultSerde(keys))
	if a.first != "" {
		streams.From(b, textTopic(a.first)).To(textTopic(a.out))
	}
	s := streams.From(b, textTopic(a.in))
	if a.filter {
		s = s.Filter(func(_, _ string) bool { return true }, streams.Named("it reads well"))
	}
	grouped := streams.GroupBy(s, func(_, v string) K { return K(v) })
	if a.window > 0 {
		streams.WindowBy(grouped, streams.Tumbling(a.window, 0)).Count(a.store)
	} else {
		grouped.Count(a.store, a.opts...).To(serde.NewTopic(a.out, keys, serde.Int64()))
	}
	return build(t, b)
}

func TestUpgradeHazards(t *testing.T) {
	type app = upgradeApp[upgradeUser]
	with := func(change func(*app)) *streams.Topology {
		a := app{in: "in", out: "out", store: "counts"}
		change(&a)
		return a.build(t)
	}
	option := func(opts ...streams.Option) *streams.Topology { return with(func(a *app) { a.opts = opts }) }
	base, hourly := option(), with(func(a *app) { a.window = time.Hour })
	buyers := upgradeApp[upgradeBuyer]{in: "in", out: "out", store: "counts"}
	hourlyBuyers := buyers
	hourlyBuyers.window = time.Hour
	renamed := streams.RenamedType("streams_test.upgradeUser", "streams_test.upgradeBuyer")
	for name, c := range map[string]struct {
		before, after *streams.Topology
		opt           streams.Option
		want          []string
	}{
		"the same":         {before: base, after: base},
		"a stateless step": {before: with(func(a *app) { a.filter = true }), after: base},
		"a renamed store": {before: base, after: with(func(a *app) { a.store = "totals" }), want: []string{
			"orphans: the store counts is gone.*renamed to totals", "orphans: the topic <app>-counts-repartition", "needs care: the store totals is new",
		}},
		"another kind":   {before: base, after: hourly, want: []string{`misreads: the store counts was key-value, and is now window\(size=1h`}},
		"another window": {before: hourly, after: with(func(a *app) { a.window = time.Minute }), want: []string{`misreads: .*1h0m0s.*size=1m0s`}},
		"another key": {before: base, after: buyers.build(t), want: []string{
			`misreads: .*streams.RenamedType\("streams_test.upgradeUser", "streams_test.upgradeBuyer"\)`,
		}},
		"a renamed type":      {before: base, after: buyers.build(t), opt: renamed},
		"the rename undone":   {before: buyers.build(t), after: base, opt: renamed},
		"a renamed parameter": {before: hourly, after: hourlyBuyers.build(t), opt: renamed},
		"some other rename":   {before: base, after: buyers.build(t), opt: streams.RenamedType("streams_test.upgrade", "x"), want: []string{"misreads"}},
		"renumbered":          {before: base, after: with(func(a *app) { a.first = "more" }), want: []string{"needs care: .*in from sub-topology 0 to 1"}},
		"no changelog":        {before: base, after: option(streams.WithoutChangelog()), want: []string{"orphans: .*now has no changelog"}},
		"a time to live":      {before: base, after: option(streams.TimeToLive(time.Hour)), want: []string{"needs care: .*unlimited, and is now 1h"}},
		"nothing to rebuild it from": {
			before: option(streams.WithoutChangelog()), after: option(streams.WithoutChangelog(), streams.TimeToLive(time.Hour)), want: []string{"misreads"},
		},
		"another repartition": {before: base, after: option(streams.RepartitionName("other")), want: []string{"orphans: the topic", "needs care: .*same partition"}},
	} {
		hazards, err := c.after.CheckUpgrade(c.before.Describe(), c.opt)
		require.NoError(t, err, name)
		require.Len(t, hazards, len(c.want), name)
		for i, h := range hazards {
			assert.Regexp(t, "^"+c.want[i], h.String(), name)
		}
	}
}

func TestUpgradeReadsEditedFiles(t *testing.T) {
	app := upgradeApp[string]{in: "in", out: "out", store: "counts", window: time.Hour}
	text := app.build(t).Describe()
	app.window = time.Minute
	after := app.build(t)
	want := must(after.CheckUpgrade(text))
	require.Len(t, want, 1)
	for _, variant := range []string{
		"\ufeff" + text, strings.TrimSpace(text), "# Release 4\n\n" + text + "\x1a",
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", " \t\n\n"),
		strings.ReplaceAll(text, "  ", "\t"), strings.ReplaceAll(text, " ", "\u00a0"),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		got, err := after.CheckUpgrade(variant)
		require.NoError(t, err, "%q", variant)
		assert.Equal(t, want, got, "%q", variant)
	}
	for want, bad := range map[string]string{
		"describes no topology": " \n", "line 1 is not from": "<<<<<<< HEAD\n" + text, "a second time": text + text, "save it as UTF-8": "s\x00u\x00",
	} {
		_, err := after.CheckUpgrade(bad)
		assert.ErrorContains(t, err, want)
	}
}

func TestUpgradeKnowsEveryKindOfStore(t *testing.T) {
	topology := func(value func(b *streams.Builder, name string, opts ...streams.Option)) *streams.Topology {
		b := streams.NewBuilder()
		value(b, "source", streams.SourceAsChangelog())
		value(b, "versions", streams.Versioned(time.Hour))
		value(b, "brief", streams.WithoutChangelog(), streams.TimeToLive(time.Hour))
		streams.FromGlobal(b, textTopic("global"))
		streams.DeduplicateBy(streams.From(b, textTopic("a"), streams.AlsoFrom("b")), "seen", time.Hour, func(_, v string) string { return v })
		return build(t, b)
	}
	texts := topology(func(b *streams.Builder, name string, opts ...streams.Option) {
		streams.FromTable(b, textTopic(name), opts...)
	})
	counts := topology(func(b *streams.Builder, name string, opts ...streams.Option) {
		streams.FromTable(b, countTopic(name), opts...)
	})
	assert.Empty(t, must(texts.CheckUpgrade(texts.Describe())))
	hazards := must(counts.CheckUpgrade(texts.Describe()))
	require.Len(t, hazards, 3)
	for _, h := range hazards {
		assert.Equal(t, streams.Misreads, h.Risk)
		assert.Contains(t, h.Text, "had the value type string, and now has int64:")
	}
}

type upgradeRecorder []string

func (*upgradeRecorder) Helper() {}
func (r *upgradeRecorder) Errorf(format string, args ...any) {
	*r = append(*r, fmt.Sprintf(format, args...))
}

func TestUpgradeAsATest(t *testing.T) {
	path, app := filepath.Join(t.TempDir(), "testdata", "topology.txt"), upgradeApp[string]{in: "in", out: "out", store: "counts"}
	failures := func() string {
		var r upgradeRecorder
		testutil.CheckUpgrade(&r, app.build(t), path)
		return strings.Join(r, "\n")
	}
	assert.Contains(t, failures(), "it was missing")
	assert.Empty(t, failures())
	saved := must(os.ReadFile(path))
	app.window = time.Hour
	assert.Contains(t, failures(), "misreads: the store counts")
	assert.Equal(t, saved, must(os.ReadFile(path)))
}

func TestUpgradeAtStart(t *testing.T) {
	t.Parallel()
	eachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		users := upgradeApp[upgradeUser]{in: c.CreateTopic(t, "in", 1), out: c.CreateTopic(t, "out", 1), store: "counts"}
		disk, count := config.Map{config.StateDir: t.TempDir()}, int64(1)
		next := func(topology *streams.Topology, opts ...any) *instance {
			return newInstance(t, c, topology, append(opts, guarantee, disk, ttlSuccessor)...)
		}
		goesOn := func(topology *streams.Topology, opts ...any) string {
			t.Helper()
			c.Produce(t, records(users.in, "k=ada")...)
			app := next(topology, opts...)
			app.toEnd()
			count++
			require.Equal(t, map[string]int64{"ada": count}, topicCounts(t, c, users.out))
			return app.log.String()
		}
		p := kafkatest.NewProxy(t, c)
		first := ttlCrashable(t, c, p, users.build(t), guarantee, disk, ttlSuccessor)
		c.Produce(t, records(users.in, "k=ada")...)
		first.await("a commit", func() bool { return first.Totals().Repartitioned == 1 })
		first.crash(p)

		hourly := users
		hourly.window = time.Hour
		for range 2 { // A refusal changes nothing.
			assert.ErrorContains(t, next(hourly.build(t)).start().wait(), "the store counts was key-value, and is now window")
		}
		buyers := upgradeApp[upgradeBuyer](users)
		assert.ErrorContains(t, next(buyers.build(t)).start().wait(), "RenamedType")
		assert.NotContains(t, goesOn(buyers.build(t), streams.RenamedType("streams_test.upgradeUser", "streams_test.upgradeBuyer")), "has changed")

		buyers.first = c.CreateTopic(t, "more", 1)
		assert.Contains(t, goesOn(buyers.build(t)), "tasks are renumbered")
		buyers.opts = []streams.Option{streams.TimeToLive(time.Hour)}
		assert.Contains(t, goesOn(buyers.build(t)), "its local copy is discarded")

		// The store goes, and its name comes back as another kind.
		other := buyers
		other.store = "totals"
		renamed := next(other.build(t), streams.AllowEmptyState("totals"))
		renamed.toEnd()
		assert.Contains(t, renamed.log.String(), "the store counts is gone")
		assert.ErrorContains(t, next(hourly.build(t)).start().wait(), "would misread")

		// Without its changelog, as after a reset, the old state no longer counts.
		admin, changelog := kadm.NewClient(c.Client(t)), c.Name("app")+"-counts-changelog"
		_, err := admin.DeleteTopic(t.Context(), changelog)
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			return next(hourly.build(t), streams.AllowEmptyState("counts")).startToEnd().wait() == nil
		}, patience, 50*time.Millisecond)
	})
}
