package operator_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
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

func textTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func partnerOrNone(_, _ string, partner serde.Optional[string]) (string, error) {
	return partner.Or("none"), nil
}

// replayer returns a function that runs a task from no commit, and then restores its stores from what it
// has logged, as after a crash under at-least-once. The inputs are l and r.
func replayer(t *testing.T, b *streams.Builder) (stores map[string]*state.Partition, run func(times map[string][]int64) []string) {
	topology, err := b.Build()
	require.NoError(t, err)
	g, db := bridge.Graph(topology), state.OpenMemory()
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	plan, err := g.Plan("app", map[string]int32{"l": 1, "r": 1})
	require.NoError(t, err)
	stores = map[string]*state.Partition{}
	for _, spec := range g.Subs[0].Stores {
		stores[spec.Name], err = db.Partition(state.ID{Store: spec.Name}, true)
		require.NoError(t, err)
	}
	return stores, func(times map[string][]int64) (results []string) {
		env := task.Env{Settings: task.Settings{MaxRecordBytes: 1 << 20, MaxIdle: -1}, Context: t.Context(), Logger: slog.New(slog.DiscardHandler), Stores: stores, Send: func(out []record.Outgoing) error {
			for _, r := range out {
				results = append(results, string(r.Value))
			}
			return nil
		}}
		for _, part := range stores {
			part.SetLogged(true)
		}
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
		for _, spec := range g.Subs[0].Stores {
			restore(t, db, spec, stores[spec.Name])
		}
		return results
	}
}

func restore(t *testing.T, db *state.DB, spec *layout.Spec, part *state.Partition) {
	sealed := part.Seal()
	require.NoError(t, db.Commit(sealed))
	require.NoError(t, part.Wipe())
	part.SetLogged(false)
	replay := spec.NewReplay(task.ReadReport())
	for r := range sealed.Log.All() {
		require.NoError(t, replay.Apply(part, &r))
	}
}

func leftJoin(window streams.JoinWindow) *streams.Builder {
	b := streams.NewBuilder()
	streams.LeftJoinStreams(streams.From(b, textTopic("l")), streams.From(b, textTopic("r")), "j", window, partnerOrNone).To(textTopic("out"))
	return b
}

func TestAReplayedRecordThatFindsAPartnerIsNotAlsoUnmatched(t *testing.T) {
	stores, run := replayer(t, leftJoin(streams.JoinWindow{Before: time.Second}))
	require.Empty(t, run(map[string][]int64{"l": {500}}))
	// Only the changelog of unmatched records was written.
	for name, part := range stores {
		if !strings.Contains(name, "shared") {
			require.NoError(t, part.Wipe())
		}
	}
	assert.Equal(t, []string{"v"}, run(map[string][]int64{"l": {500}, "r": {400, 9000}}))
}

func TestAReplayedRecordFindsItsPartnerInStoresThatAreFarAhead(t *testing.T) {
	lookup := streams.NewBuilder()
	streams.LeftJoin(streams.From(lookup, textTopic("l")), streams.FromTable(lookup, textTopic("r"), streams.Versioned(time.Second)), "j", partnerOrNone).To(textTopic("out"))
	for name, b := range map[string]*streams.Builder{"streams": leftJoin(streams.JoinWindow{Before: time.Second}), "versioned table": lookup} {
		_, run := replayer(t, b)
		input := map[string][]int64{"l": {500, 60_500}, "r": {400, 60_400, 90_000}}
		require.Equal(t, []string{"v", "v"}, run(input), name)
		assert.Equal(t, []string{"v"}, slices.Compact(run(input)), name)
	}
}
