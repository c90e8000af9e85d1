package streams_test

import (
	"errors"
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

type textRecord = streams.Record[string, string]

// processing builds a topology that runs one processor from "in" to "out".
func processing(start func(*streams.Task, func(textRecord)) (func(textRecord) error, error), opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic("in")), "p", func(task *streams.Task, forward func(textRecord)) (streams.Processor[string, string], error) {
		f, err := start(task, forward)
		return f, err
	}, opts...).To(textTopic("out"))
	return b
}

func TestTimersKeepTheirGrid(t *testing.T) {
	var fired []string
	closes := 0
	d := drive(t, processing(func(task *streams.Task, _ func(textRecord)) (func(textRecord) error, error) {
		note := func(clock string) func(time.Time) error {
			return func(at time.Time) error {
				fired = append(fired, fmt.Sprint(clock, at.UnixMilli()))
				assert.Equal(t, streams.Position{Partition: -1, Offset: -1}, task.Position())
				return nil
			}
		}
		task.EveryStreamTime(10*time.Millisecond, note("stream "))
		stop := task.EveryWallTime(100*time.Millisecond, note("wall "))
		task.OnClose(func() { closes++ })
		return func(r textRecord) error {
			if r.Value == "stop" {
				stop()
			}
			return nil
		}, nil
	}), testutil.Partitions(1), testutil.StartAt(ms(1000)))
	in := testutil.Input(d, textTopic("in"))
	for _, at := range []int64{3, 9, 10, 5, 47, 49, 50} {
		require.NoError(t, in.SendAt("k", "v", ms(at)))
	}
	for _, by := range []time.Duration{99, 1, 350, 49, 1} {
		require.NoError(t, d.Advance(by*time.Millisecond))
	}
	require.NoError(t, in.SendAt("k", "stop", ms(51)))
	require.NoError(t, d.Advance(time.Hour))
	require.NoError(t, d.Restart())
	assert.Equal(t, []string{"stream 3", "stream 10", "stream 47", "stream 50", "wall 1100", "wall 1450", "wall 1500", "stream 51"}, fired,
		"the last shows that stream time survives a restart")
	assert.Equal(t, 1, closes)
}

func TestAForwardedNullKeyStaysNullUntilItIsSet(t *testing.T) {
	d := drive(t, processing(func(_ *streams.Task, forward func(textRecord)) (func(textRecord) error, error) {
		return func(r textRecord) error {
			forward(r)
			r.Key = "set"
			forward(r)
			forward(textRecord{Key: "gone", NullValue: true})
			return nil
		}, nil
	}))
	sendPairs(t, d, "null=v")
	assert.Equal(t, []string{"null=v", "set=v", "gone=null"}, pairs(t, testutil.Output(d, textTopic("out"))))
}

func TestStoredValuesAreCopies(t *testing.T) {
	lists := streams.NewStore("lists", serde.String(), serde.JSON[[]int]())
	d := drive(t, processing(func(task *streams.Task, _ func(textRecord)) (func(textRecord) error, error) {
		state, err := lists.Open(task)
		return func(textRecord) error {
			list := []int{1}
			require.NoError(t, state.Put("k", list))
			list[0] = 2
			got, _, err := state.Get("k")
			got[0] = 3
			return err
		}, err
	}, streams.UseStore(lists)))
	sendPairs(t, d, "k=v")
	assert.Equal(t, []int{1}, must(testutil.Entries(d, lists))[0].Value)
}

func TestAProcessorThatCannotStartFailsTheTask(t *testing.T) {
	unattached := streams.NewStore("s", serde.String(), serde.String())
	_, err := testutil.NewDriver(build(t, processing(func(task *streams.Task, _ func(textRecord)) (func(textRecord) error, error) {
		_, err := unattached.Open(task)
		return nil, err
	})), testutil.Settings(config.Map{config.ErrorsProcessingPolicy: "skip"}))
	require.ErrorContains(t, err, "pass streams.UseStore")
}

func TestAFailureStopsTheDriver(t *testing.T) {
	cause := errors.New("no")
	d := drive(t, processing(func(*streams.Task, func(textRecord)) (func(textRecord) error, error) {
		return func(textRecord) error { return cause }, nil
	}))
	err := testutil.Input(d, textTopic("in")).Partition(2).Send("k", "v")
	require.ErrorIs(t, err, cause)
	require.EqualError(t, err, "processing error in Process p at topic in, partition 2, offset 0: no")
	require.ErrorIs(t, d.Advance(time.Second), cause)
}

func TestARangeOfWindowedKeysInAKeyValueStore(t *testing.T) {
	type key = streams.Windowed[string]
	at := func(start int64) key { return key{Key: "k", Start: ms(start), End: ms(start + 10)} }
	notes := streams.NewStore("notes", streams.WindowedSerde(serde.String(), streams.Tumbling(10*time.Millisecond, 0)), serde.Int64())
	var found []int64
	sendPairs(t, drive(t, processing(func(task *streams.Task, _ func(textRecord)) (func(textRecord) error, error) {
		state, err := notes.Open(task)
		return func(textRecord) error {
			for start := range int64(4) {
				require.NoError(t, state.Put(at(10*start), start))
			}
			for entry, err := range state.Range(at(10), at(20)) {
				require.NoError(t, err)
				found = append(found, entry.Value)
			}
			return nil
		}, err
	}, streams.UseStore(notes))), "k=v")
	assert.Equal(t, []int64{1, 2}, found)
}
