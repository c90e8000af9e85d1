package assign

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const bigChangelog = 1_000_000

var usual = Settings{MaxWarmups: 2, AcceptableLag: 10_000}

func subTopology(sub, partitions int, end int64) []Task {
	tasks := make([]Task, partitions)
	for p := range tasks {
		tasks[p] = Task{ID: TaskID{sub, int32(p)}, Stateful: end > 0, ChangelogEnd: end}
	}
	return tasks
}

func ids(partitions ...int32) (tasks []TaskID) {
	for _, p := range partitions {
		tasks = append(tasks, TaskID{0, p})
	}
	return tasks
}

func lags(partition int32, lag int64) map[TaskID]int64 { return map[TaskID]int64{{0, partition}: lag} }

func TestSharesFollowThreads(t *testing.T) {
	shares := Assign(subTopology(0, 12, 0), []Member{{ID: "a", Threads: 1}, {ID: "b", Threads: 3}}, usual)
	assert.Len(t, shares["a"].Active, 3)
	assert.Len(t, shares["b"].Active, 9)
}

func TestStatelessTaskIsWithheldForOneRound(t *testing.T) {
	tasks := subTopology(0, 2, 0)
	shares := Assign(tasks, []Member{{ID: "a", Active: ids(0, 1)}, {ID: "b"}}, usual)
	require.Len(t, shares["a"].Active, 1)
	assert.Equal(t, Share{}, shares["b"])

	kept := shares["a"].Active
	shares = Assign(tasks, []Member{{ID: "a", Active: kept}, {ID: "b"}}, usual)
	assert.Equal(t, map[string]Share{"a": {Active: kept}, "b": {Active: ids(1 - kept[0].Partition)}}, shares)
}

func TestStatefulTaskMovesOnlyOnceCaughtUp(t *testing.T) {
	tasks := subTopology(0, 2, bigChangelog)
	a := Member{ID: "a", Active: ids(0, 1)}
	b := Member{ID: "b", Standby: ids(1), Lag: lags(1, 10_001)}
	assert.Equal(t, map[string]Share{"a": {Active: ids(0, 1)}, "b": {Warmup: ids(1)}}, Assign(tasks, []Member{a, b}, usual))

	b.Lag = lags(1, 10_000)
	assert.Equal(t, map[string]Share{"a": {Active: ids(0)}, "b": {Warmup: ids(1)}}, Assign(tasks, []Member{a, b}, usual))

	a.Active, a.Lag = ids(0), lags(1, 0) // the last owner's copy is closer, and must not win it back
	assert.Equal(t, map[string]Share{"a": {Active: ids(0)}, "b": {Active: ids(1)}}, Assign(tasks, []Member{a, b}, usual))
}

func TestOrphanGoesToTheClosestCopyAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ end, busy, idle int64 }{
		"caught up":       {bigChangelog, 0, 500_000},
		"both far behind": {bigChangelog, 400_000, 500_000},
		"small changelog": {50, 0, -1},
	} {
		t.Run(name, func(t *testing.T) {
			busy := Member{ID: "busy", Active: ids(0), Standby: ids(1), Lag: lags(1, c.busy)}
			idle := Member{ID: "idle"}
			if c.idle >= 0 {
				idle.Lag = lags(1, c.idle)
			}
			shares := Assign(subTopology(0, 2, c.end), []Member{busy, idle}, usual)
			assert.Equal(t, ids(0, 1), shares["busy"].Active)
			assert.Len(t, shares["idle"].Warmup, 1, "balance follows")
		})
	}
	shares := Assign(subTopology(0, 1, bigChangelog), []Member{{ID: "a", Lag: lags(0, 9)}, {ID: "b", Lag: lags(0, 3)}, {ID: "c", Lag: lags(0, 7)}}, usual)
	assert.Equal(t, ids(0), shares["b"].Active)
}

func TestContestedTaskIsTakenFromBoth(t *testing.T) {
	shares := Assign(subTopology(0, 3, 0), []Member{{ID: "a", Active: ids(0, 1)}, {ID: "b", Active: ids(1, 2)}}, usual)
	assert.Equal(t, map[string]Share{"a": {Active: ids(0)}, "b": {Active: ids(2)}}, shares)
}

func TestOddInputIsTolerated(t *testing.T) {
	assert.Empty(t, Assign(subTopology(0, 2, 0), nil, usual))
	m := Member{ID: "a", Threads: -3, Active: ids(0, 0, 7), Standby: ids(0, 9), Lag: lags(0, -5)}
	tasks := append(subTopology(0, 1, 5), subTopology(0, 1, 5)...)
	assert.Equal(t, map[string]Share{"a": {Active: ids(0)}}, Assign(tasks, []Member{m}, Settings{Standbys: 3}))
}

func BenchmarkAssign(b *testing.B) {
	var tasks []Task
	for sub := range 10 {
		tasks = append(tasks, subTopology(sub, 256, bigChangelog)...)
	}
	members := make([]Member, 100)
	for i := range members {
		members[i] = Member{ID: fmt.Sprint(i), Threads: 4, Rack: fmt.Sprint(i % 3)}
	}
	s := Settings{Standbys: 1, MaxWarmups: 2}
	shares := Assign(tasks, members[:90], s)
	for i, m := range members {
		members[i].Active, members[i].Standby = shares[m.ID].Active, shares[m.ID].Standby
	}
	for b.Loop() {
		Assign(tasks, members, s)
	}
}
