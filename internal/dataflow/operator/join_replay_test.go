package operator_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// timedRecords is a chunk of records with one key, at those milliseconds.
type timedRecords struct {
	times []int64
	next  int64
}

func (c *timedRecords) Next(r *record.Record) (bool, error) {
	if c.next == c.End() {
		return false, nil
	}
	*r = record.Record{Key: []byte("k"), Value: []byte("v"), Time: c.times[c.next], Offset: c.next}
	c.next++
	return true, nil
}
func (c *timedRecords) End() int64 { return int64(len(c.times)) }
func (c *timedRecords) Release()   {}

// Under at-least-once, a crash can leave the changelog of unmatched records ahead of the join's others.
func TestAReplayedRecordThatFindsAPartnerIsNotAlsoUnmatched(t *testing.T) {
	topic := func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	b := streams.NewBuilder()
	streams.LeftJoinStreams(streams.From(b, topic("l")), streams.From(b, topic("r")), "j", streams.JoinWindow{Before: time.Second},
		func(_, _ string, partner serde.Optional[string]) (string, error) { return partner.Or("none"), nil }).To(topic("out"))
	topology, err := b.Build()
	require.NoError(t, err)
	g, db := bridge.Graph(topology), state.OpenMemory()
	defer db.Close()
	plan, err := g.Plan("app", map[string]int32{"l": 1, "r": 1})
	require.NoError(t, err)
	stores := map[string]*state.Partition{}
	for _, spec := range g.Subs[0].Stores {
		stores[spec.Name], err = db.Partition(state.ID{Store: spec.Name}, true)
		require.NoError(t, err)
	}
	run := func(times map[string][]int64) (results []string) {
		env := task.Env{Settings: task.Settings{MaxRecordBytes: 1 << 20, MaxIdle: -1}, Context: t.Context(), Stores: stores, Send: func(out []record.Outgoing) error {
			for _, r := range out {
				results = append(results, string(r.Value))
			}
			return nil
		}}
		running, err := plan.NewTask(g.Subs[0], env, nil, 0)
		require.NoError(t, err)
		for _, in := range running.Inputs() {
			c := &timedRecords{times: times[in.Topic]}
			in.Offer(c, c.End(), c.End())
		}
		for !running.CaughtUp() {
			_, err := running.Step(0, 100)
			require.NoError(t, err)
		}
		require.NoError(t, running.Flush())
		return results
	}

	require.Empty(t, run(map[string][]int64{"l": {500}}))
	for name, part := range stores {
		if !strings.Contains(name, "shared") {
			require.NoError(t, part.Wipe())
		}
	}
	assert.Equal(t, []string{"v"}, run(map[string][]int64{"l": {500}, "r": {400, 9000}}))
}
