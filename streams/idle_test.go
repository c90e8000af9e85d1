package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// finalCounts gives each window's count under the key "key@start", with the start in milliseconds.
func finalCounts[V any](g streams.Grouped[string, V], name string, size, grace time.Duration) streams.Stream[string, string] {
	final := streams.Final(streams.WindowBy(g, streams.Tumbling(size, grace)).Count(name))
	return streams.Map(final, func(k streams.Windowed[string], n int64) (string, string, error) {
		return fmt.Sprint(k.Key, "@", k.Start.UnixMilli()), fmt.Sprint(n), nil
	})
}

func regrouped(s streams.Stream[string, string], key string) streams.Grouped[string, string] {
	return streams.GroupBy(s, func(_, _ string) string { return key })
}

func TestIdleTimeFollowsTheWallClockThroughARestart(t *testing.T) {
	b := streams.NewBuilder(streams.IdleTimeout(10 * time.Second))
	finalCounts(streams.From(b, textTopic("in")).GroupByKey(), "n", time.Minute, 0).To(textTopic("out"))
	d := drive(t, b)
	in, out := testutil.Input(d, textTopic("in")), testutil.Output(d, textTopic("out"))
	after := func(wait time.Duration) []string {
		require.NoError(t, d.Advance(wait))
		return pairs(t, out)
	}

	// Records that come more often than the timeout keep event time their own.
	for range 10 {
		require.NoError(t, in.SendAt("k", "", ms(59_000)))
		assert.Empty(t, after(9*time.Second))
	}
	assert.Equal(t, []string{"k@0=10"}, after(time.Second))
	require.NoError(t, in.SendAt("k", "", ms(59_999)))
	assert.Equal(t, map[string]int64{"late": 1}, d.Dropped())

	require.NoError(t, in.SendAt("k", "", ms(70_000)))
	assert.Empty(t, after(30*time.Second))
	require.NoError(t, d.Restart())
	assert.Empty(t, after(20*time.Second-time.Millisecond))
	assert.Equal(t, []string{"k@60000=1"}, after(time.Millisecond))
	require.NoError(t, d.Restart())
	assert.Empty(t, after(time.Hour))
}

func TestWithoutAnIdleTimeoutWindowsStayOpen(t *testing.T) {
	b := streams.NewBuilder()
	finalCounts(streams.From(b, textTopic("in")).GroupByKey(), "n", time.Minute, 0).To(textTopic("out"))
	d := drive(t, b)
	require.NoError(t, testutil.Input(d, textTopic("in")).SendAt("k", "", ms(0)))
	require.NoError(t, d.Advance(time.Hour))
	assert.Empty(t, pairs(t, testutil.Output(d, textTopic("out"))))
}

// Each holder keeps the second record back until well after the minute downstream has ended.
func TestWhatIsHeldUpstreamIsNotLateDownstream(t *testing.T) {
	type stream = streams.Stream[string, string]
	for name, hold := range map[string]func(*streams.Builder, stream) streams.Grouped[string, string]{
		"final, repartitioned": func(_ *streams.Builder, s stream) streams.Grouped[string, string] {
			return regrouped(finalCounts(s.GroupByKey(), "up", 10*time.Second, 30*time.Second), "k")
		},
		"suppress until closed": func(_ *streams.Builder, s stream) streams.Grouped[string, string] {
			counts := streams.WindowBy(s.GroupByKey(), streams.Sessions(5*time.Second, 30*time.Second)).Count("up").SuppressUntilClosed("held")
			return streams.Map(counts.ToStream(), func(streams.Windowed[string], int64) (string, string, error) { return "k", "", nil }).GroupByKey()
		},
		"left join": func(b *streams.Builder, s stream) streams.Grouped[string, string] {
			return streams.LeftJoinStreams(s, streams.From(b, textTopic("other")), "j", streams.JoinWindow{After: 30 * time.Second},
				func(_, l string, _ serde.Optional[string]) (string, error) { return l, nil }).GroupByKey()
		},
	} {
		for _, how := range []string{"idle", "at the end"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				b := streams.NewBuilder(streams.IdleTimeout(time.Second))
				finalCounts(hold(b, streams.From(b, textTopic("in"))), "down", time.Minute, 0).To(textTopic("out"))
				d := drive(t, b)
				in := testutil.Input(d, textTopic("in"))
				require.NoError(t, in.SendAt("k", "", ms(39_000)))
				require.NoError(t, in.SendAt("k", "", ms(55_000)))
				require.NoError(t, in.SendAt("k", "", ms(75_000)))
				for i := 0; how == "idle" && i < 200; i++ {
					require.NoError(t, d.Advance(time.Second))
				}
				if how != "idle" {
					require.NoError(t, d.CloseWindows())
					require.NoError(t, d.Restart())
					require.ErrorContains(t, in.Send("k", ""), "closed for good")
				}
				assert.Equal(t, []string{"k@0=2", "k@60000=1"}, pairs(t, testutil.Output(d, textTopic("out"))))
				assert.Empty(t, d.Dropped())
			})
		}
	}
}

func TestEventTimeOptionsAreChecked(t *testing.T) {
	b := streams.NewBuilder(streams.IdleTimeout(0))
	streams.From(b, textTopic("in"))
	_, err := b.Build()
	require.ErrorContains(t, err, "IdleTimeout is 0s, but must be at least 1ms")

	b = streams.NewBuilder()
	streams.From(b, textTopic("in"))
	topology, cfg := build(t, b), must(config.New(config.Map{config.ApplicationID: "a", config.BootstrapServers: "127.0.0.1:1"}))
	_, err = streams.New(topology, cfg, streams.AlignSources(-time.Second))
	require.ErrorContains(t, err, "AlignSources is -1s")
	require.ErrorContains(t, must(streams.New(topology, cfg, streams.CloseWindowsAtEnd())).Run(t.Context()), "needs RunToEnd")
}
