package timers_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestSortingKeepsTiesInOrderAndDropsWhatIsLate(t *testing.T) {
	r := newRig(t, func(in stream) stream { return in.SortByTime("s", 10*ms) })
	assert.Empty(t, r.send("z=1@15 a=2@12 a=3@15"))
	require.NoError(t, r.Restart())
	assert.Equal(t, "a=2@12 z=1@15 a=3@15 b=4@15", r.send("b=4@15 c=5@25"))
	assert.Equal(t, "d=6@15", r.send("d=6@15 late=7@14"))
	assert.Equal(t, map[string]int64{"late": 1}, r.Dropped())
	assert.Equal(t, "c=5@25", r.after(r.CloseWindows()))
	keys, _ := r.logged("s")
	assert.Zero(t, keys)
}

func TestASortedRecordKeepsItsNullsHeadersAndPosition(t *testing.T) {
	r := newRig(t, func(in stream) stream {
		sorted := in.SortByTime("s", 10*ms)
		sorted.ForEach(func(_, v string) error { return map[string]error{"bad": errors.New("it is bad")}[v] })
		return sorted
	})
	null := record{Time: time.UnixMilli(1), NullKey: true, NullValue: true, Headers: []serde.Header{{Key: "h", Value: []byte("v")}}}
	require.NoError(t, testutil.Input(r.Driver, topic("in")).SendRecord(null))
	r.send("k=bad@5")
	require.NoError(t, r.Restart())
	require.NoError(t, r.try("k=x@11"))
	results, err := r.out.Read()
	require.NoError(t, err)
	require.Len(t, results, 1)
	assert.Equal(t, null, results[0].Record)
	assert.ErrorContains(t, r.try("k=x@20"), "topic in, partition 0, offset 1: it is bad")
}

func TestMistakesInSorting(t *testing.T) {
	_, err := builder(func(in stream) stream {
		return in.SortByTime("s", time.Microsecond, streams.TieBreak(func(string, int) int { return 0 }))
	}).Build()
	assert.ErrorContains(t, err, "must be whole milliseconds")
	assert.ErrorContains(t, err, "TieBreak was given a func(string, int) int, but needs a func(string, string) int")
}
