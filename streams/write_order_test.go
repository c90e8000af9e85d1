package streams_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// dated reads records whose value is their event time, in milliseconds.
func dated(b *streams.Builder, topic string) streams.Stream[string, string] {
	return streams.From(b, textTopic(topic), streams.EventTime(func(_, value string) (time.Time, error) {
		at, err := strconv.ParseInt(value, 10, 64)
		return ms(at), err
	}))
}

func TestOldEventsFindTheRowsWrittenBeforeThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rekeyed bool
		tasks   int
	}{"directly": {}, "after a repartition": {rekeyed: true}, "through routers": {tasks: 2}} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			in, versions := dated(b, "in"), 3
			if c.rekeyed {
				in, versions = in.Repartition("again"), 1 // The table may then be ahead.
			}
			streams.LeftJoin(in, streams.FromTable(b, textTopic("rows")), "lookup", orNone).To(textTopic("out"))
			// The first schedule is a live run, and the others are backlogs.
			for seed := range uint64(12) {
				var opts []testutil.Option
				if seed > 0 {
					opts = append(opts, testutil.Shuffle(seed))
				}
				d, written := drive(t, b, opts...), 24*time.Hour.Milliseconds()
				send := func(topic string, key, value int) {
					written++
					require.NoError(t, testutil.Input(d, textTopic(topic)).SendAt(fmt.Sprint("k", key), strconv.Itoa(value), ms(written)))
				}
				var want []string
				for version := range versions {
					for key := range 20 {
						send("rows", key, version)
					}
					for key := range 20 {
						send("in", key, 100*version+key)
						want = append(want, fmt.Sprintf("k%d=%d+%d", key, 100*version+key, version))
					}
					if version == 0 && c.tasks > 0 {
						require.Empty(t, must(d.Rescale(c.tasks)))
					}
				}
				require.NoError(t, d.Commit())
				got := pairs(t, testutil.Output(d, textTopic("out")))
				require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)), "seed %d", seed)
			}
		})
	}
}

func TestRowsWithOnlyKafkaTimestampsDoNotMoveADatedStreamsTime(t *testing.T) {
	b := streams.NewBuilder(streams.IdleTimeout(time.Second))
	joined := streams.LeftJoin(dated(b, "in"), streams.FromTable(b, textTopic("rows")), "lookup", orNone)
	finalCounts(joined.GroupByKey(), "n", time.Hour, 0).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	today := ms(24 * time.Hour.Milliseconds())
	require.NoError(t, testutil.Input(d, textTopic("rows")).SendAt("k", "row", today))
	for _, at := range []string{"1000", "120000"} {
		require.NoError(t, testutil.Input(d, textTopic("in")).SendAt("k", at, today))
		require.NoError(t, d.Advance(time.Minute))
	}
	require.NoError(t, d.CloseWindows())
	assert.Equal(t, []string{"k@0=2"}, pairs(t, testutil.Output(d, textTopic("out"))))
}
