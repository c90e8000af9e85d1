package streams_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func suppressedTable(wait time.Duration, opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder()
	streams.FromTable(b, textTopic("i")).Suppress("buffer", wait, opts...).To(textTopic("out"))
	return b
}

func TestSuppressByTime(t *testing.T) {
	for name, c := range map[string]struct {
		opts     []streams.Option
		in, want string
	}{
		"the wait runs from the first change": {nil, "k=a@0 k=b@9 q=c@10", "k=b@9"},
		"by time, then key":                   {nil, "b=1@5 c=2@3 a=3@5 z=4@50", "c=2@3 a=3@5 b=1@5"},
		"an old record leaves at once":        {nil, "k=a@50 q=b@40", "q=b@40"},
		"deletes":                             {nil, "k=a@0 k=null@1 z=b@50", "k=null@1"},
		"full of records":                     {[]streams.Option{streams.BufferRecords(2), streams.EmitEarly()}, "b=1@1 c=2@1 b=3@2 a=4@1 d=5@3", "a=4@1 b=3@2"},
		// An entry here is 28 bytes and a byte each for its key, value and topic.
		"full of bytes": {[]streams.Option{streams.BufferBytes(62), streams.EmitEarly()}, "a=1@1 b=2@2 b=3@3", "a=1@1"},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restarts=", restarts), func(t *testing.T) {
				d := drive(t, suppressedTable(10*milli, c.opts...), testutil.Partitions(1), windowsUncached)
				for _, r := range strings.Fields(c.in) {
					if sendTimed(t, d, "i", r); restarts {
						require.NoError(t, d.Restart())
					}
				}
				var got []string
				for _, r := range must(testutil.Output(d, textTopic("out")).Read()) {
					got = append(got, fmt.Sprintf("%s=%v@%d", r.Key, serde.Optional[string]{Value: r.Value, Valid: !r.NullValue}, r.Time.UnixMilli()))
				}
				assert.Equal(t, c.want, strings.Join(got, " "))
			})
		}
	}
}

func TestFullSuppressBufferIsNeverSkipped(t *testing.T) {
	d := drive(t, suppressedTable(time.Hour, streams.BufferRecords(1)), testutil.Partitions(1), testutil.Settings(config.Map{"errors.processing.policy": "skip"}))
	sendTimed(t, d, "i", "a=1@1 a=2@2")
	assert.ErrorContains(t, testutil.Input(d, textTopic("i")).SendAt("b", "3", ms(3)), "2 keys, over its BufferRecords of 1")
}

func TestSuppressChangelogIsJavas(t *testing.T) {
	d := drive(t, suppressedTable(100*milli), testutil.Partitions(1), windowsUncached, testutil.StartAt(ms(7)))
	sendTimed(t, d, "i", "k=a@1000 k=b@1010 q=c@1200 k=d@1210")
	log := hexRecords(t, d, "test-buffer-changelog")
	assert.Contains(t, log, "6b  @7")
	assert.Equal(t, "6b 00000000000004ba000000000000000300000001690000000000000000"+"0000000162fffffffe0000000164"+"00000000000004ba @7", log[len(log)-1])
	first := must(testutil.Output(d, textTopic("test-buffer-changelog")).Read())[0]
	assert.Equal(t, []serde.Header{{Key: "v", Value: []byte{3}}}, first.Headers)
}

func TestSuppressKeepsHeaders(t *testing.T) {
	d := drive(t, suppressedTable(10*milli), testutil.Partitions(1))
	headers := []serde.Header{{Key: "trace", Value: []byte("1")}, {Key: "none"}}
	require.NoError(t, testutil.Input(d, textTopic("i")).SendRecord(streams.Record[string, string]{Key: "k", Time: ms(1), Headers: headers}))
	require.NoError(t, d.Restart())
	sendTimed(t, d, "i", "q=x@50")
	assert.Equal(t, headers, must(testutil.Output(d, textTopic("out")).Read())[0].Headers)
}

func TestJoinSeesWhatSuppressHasPassedOn(t *testing.T) {
	b := streams.NewBuilder()
	table := streams.FromTable(b, textTopic("i")).Suppress("buffer", 10*milli)
	streams.LeftJoin(streams.From(b, textTopic("ask")), table, "join", func(_, _ string, row serde.Optional[string]) (string, error) {
		return fmt.Sprint(row), nil
	}).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1))
	for _, change := range []string{"k=a@0", "q=x@10", "k=b@11 k=c@12", "q=x@30"} {
		sendTimed(t, d, "i", change)
		sendTimed(t, d, "ask", "k@0")
	}
	assert.Equal(t, []string{"k=null", "k=a", "k=a", "k=c"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

func TestSuppressedTableDoesNotDependOnHowItRuns(t *testing.T) {
	for seed := range uint64(16) {
		random, partitions := rand.New(rand.NewPCG(seed, 2)), int32(1+seed&2)
		opts := []testutil.Option{testutil.ManualCommit(), testutil.Partitions(int(partitions))}
		if seed&1 == 1 {
			opts = append(opts, windowsUncached)
		}
		if seed < 4 {
			opts = append(opts, testutil.StateDir(t.TempDir()))
		}
		d := drive(t, suppressedTable(20*milli, streams.BufferRecords(4), streams.EmitEarly()), opts...)
		want, restartAt := map[string]string{}, random.IntN(100)
		for i := range 100 {
			key, value := fmt.Sprint(random.IntN(9)), []string{"null", "a", "b", "c"}[random.IntN(4)]
			if want[key] = value; value == "null" {
				delete(want, key)
			}
			if sendTimed(t, d, "i", fmt.Sprintf("%s=%s@%d", key, value, i+random.IntN(30))); i == restartAt {
				require.NoError(t, d.Restart())
			} else if random.IntN(10) == 0 {
				require.NoError(t, d.Commit())
			}
		}
		for p := range partitions {
			require.NoError(t, testutil.Input(d, textTopic("i")).Partition(p).SendAt("end", "", ms(1000)))
		}
		require.NoError(t, d.Commit())
		require.Equal(t, want, must(testutil.Latest(d, textTopic("out"))), "seed %d", seed)
	}
}

func TestSuppressKeepsAnEmptyKeyOverARestart(t *testing.T) {
	d := drive(t, suppressedTable(10*milli), testutil.Partitions(1))
	in := testutil.Input(d, textTopic("i"))
	require.NoError(t, in.SendAt("", "held", ms(0)))
	require.NoError(t, d.Restart())
	require.NoError(t, in.SendAt("k", "later", ms(10)))
	assert.Equal(t, []string{"=held"}, pairs(t, testutil.Output(d, textTopic("out"))))
}
