package progress_test

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/progress"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

const shuffled = "app-by-key"

var reader = assign.TaskID{Sub: 1}

func input(partition int32) record.TopicPartition {
	return record.TopicPartition{Topic: "in", Partition: partition}
}

// timesOnly is a source that passes nothing on.
type timesOnly struct{}

func (timesOnly) Load(r *record.Record, _ int64) (int64, bool) { return r.Time, true }
func (timesOnly) Forget()                                      {}
func (timesOnly) Emit(int64)                                   {}

// rekeyed plans two input partitions that feed, through a repartition, a store that expires.
func rekeyed(t *testing.T) (*graph.Graph, *graph.Plan) {
	g, topic := new(graph.Graph), &graph.Internal{Suffix: "by-key"}
	source := func(*task.Op, graph.Outputs) any {
		return graph.NewSource(func(string) task.Source { return timesOnly{} })
	}
	from := g.Add(&graph.Node{Source: &graph.Source{Topics: []string{"in"}}, Make: source})
	graph.Connect(from, 0, g.Add(&graph.Node{Sink: &graph.Sink{Internal: topic}, Make: func(*task.Op, graph.Outputs) any { return nil }}))
	topic.Reader = g.Add(&graph.Node{Source: &graph.Source{Internal: topic}})
	graph.Connect(topic.Reader, 0, g.Add(&graph.Node{Stores: []*layout.Spec{{Name: "s", Node: 3, Timed: true}}}))
	require.Empty(t, g.Finish())
	plan, err := g.Plan("app", map[string]int32{"in": 2})
	require.NoError(t, err)
	return g, plan
}

// seconds is a partition with a record at each second.
type seconds struct{ next, end int64 }

func (s *seconds) Next(r *record.Record) (bool, error) {
	*r = record.Record{Offset: s.next, Time: s.next * 1000}
	s.next++
	return s.next <= s.end, nil
}
func (s *seconds) End() int64 { return s.end }
func (*seconds) Release()     {}

// sourceTask starts the task of a partition that has that many records.
func sourceTask(t *testing.T, partition int32, records int64) *task.Task {
	g, plan := rekeyed(t)
	tk, err := plan.NewTask(g.Subs[0], task.Env{Partition: partition}, nil, 0)
	require.NoError(t, err)
	tk.Inputs()[0].Offer(&seconds{end: records}, records, records)
	return tk
}

// commitAfter returns what a partition's task commits once it has taken that many records.
func commitAfter(t *testing.T, partition int32, records int) record.Commit {
	tk := sourceTask(t, partition, int64(records))
	_, err := tk.Step(0, records+1)
	require.NoError(t, err)
	require.NoError(t, tk.Flush())
	return tk.Seal()[input(partition)]
}

// probe shows a tracker the two input partitions, and returns the reader's mark.
func probe(t *testing.T, tracker *progress.Tracker, at int64, commits [2]record.Commit, ends [2]int64) task.Mark {
	tracker.Observe(progress.Probe{
		At:      at,
		Commits: map[record.TopicPartition]record.Commit{input(0): commits[0], input(1): commits[1]},
		Ends:    map[record.TopicPartition]int64{input(0): ends[0], input(1): ends[1], {Topic: shuffled}: 77},
	})
	advice, ok := tracker.Advice(reader)
	require.True(t, ok)
	return advice.Marks[record.TopicPartition{Topic: shuffled}]
}

func newTracker(t *testing.T, o progress.Options) *progress.Tracker {
	_, plan := rekeyed(t)
	return progress.New(plan, o)
}

func TestTheSlowestWriterSetsTheWatermark(t *testing.T) {
	m := probe(t, newTracker(t, progress.Options{}), 0, [2]record.Commit{commitAfter(t, 0, 50), commitAfter(t, 1, 8)}, [2]int64{100, 100})
	assert.Equal(t, []any{int64(77), int64(7000), input(1)}, []any{m.Offset, m.Watermark, m.Slowest})
	assert.Nil(t, m.Drained)

	m = probe(t, newTracker(t, progress.Options{}), 0, [2]record.Commit{commitAfter(t, 0, 50), {}}, [2]int64{100, 100})
	assert.EqualValues(t, -1, m.Watermark, "a task that has yet to commit may have any time")
}

func TestAPartitionIsQuietOnlyOnceItsEndHasStayed(t *testing.T) {
	tracker, idle := newTracker(t, progress.Options{Quiet: 500}), commitAfter(t, 1, 8)
	watermark := func(at int64, busy int, idleEnd int64) int64 {
		return probe(t, tracker, at, [2]record.Commit{commitAfter(t, 0, busy), idle}, [2]int64{100, idleEnd}).Watermark
	}
	assert.EqualValues(t, 7000, watermark(0, 20, 8))
	assert.EqualValues(t, 7000, watermark(499, 30, 8))
	assert.EqualValues(t, 19_000, watermark(500, 40, 8), "only up to what was known when it was first seen so")
	assert.EqualValues(t, 7000, watermark(600, 50, 9), "and it holds the rest back again with its next record")
}

func TestATaskOfJavaOrAnEarlierReleaseHasComeAsFarAsItsTime(t *testing.T) {
	java := record.Commit{Offset: 30, Metadata: base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64([]byte{2}, 29_000))}
	// An earlier release moves the offset and the time, and carries the other entries along.
	entries, err := base64.StdEncoding.DecodeString(commitAfter(t, 1, 8).Metadata)
	require.NoError(t, err)
	binary.BigEndian.PutUint64(entries[1:], 29_000)
	for _, commit := range []record.Commit{java, {Offset: 30, Metadata: base64.StdEncoding.EncodeToString(entries)}} {
		m := probe(t, newTracker(t, progress.Options{}), 0, [2]record.Commit{commitAfter(t, 0, 50), commit}, [2]int64{100, 100})
		assert.EqualValues(t, 29_000, m.Watermark)
	}
}

func TestInputHasComeThroughOnceItsEndsAreCommitted(t *testing.T) {
	tracker := newTracker(t, progress.Options{})
	probe(t, tracker, 10, [2]record.Commit{}, [2]int64{5, 5})
	probe(t, tracker, 20, [2]record.Commit{}, [2]int64{9, 9})
	m := probe(t, tracker, 30, [2]record.Commit{commitAfter(t, 0, 9), commitAfter(t, 1, 6)}, [2]int64{12, 12})
	require.NotNil(t, m.Drained)
	assert.EqualValues(t, 10, m.Drained.At)

	// Two instances can commit a long time apart.
	for at := range int64(100) {
		probe(t, tracker, 40+at, [2]record.Commit{commitAfter(t, 0, 12), commitAfter(t, 1, 6)}, [2]int64{13, 13})
	}
	m = probe(t, tracker, 200, [2]record.Commit{commitAfter(t, 0, 12), commitAfter(t, 1, 13)}, [2]int64{14, 14})
	assert.EqualValues(t, 30, m.Drained.At)
}

func TestATaskIsHeldOnlyWhenItIsFarAheadInTimeAndInRecords(t *testing.T) {
	o := progress.DefaultAlignment
	tracker, fast := newTracker(t, progress.Options{Alignment: o}), sourceTask(t, 0, 3*o.Slack)
	run := func() int64 {
		for n := 1; n > 0; {
			ceiling, _ := tracker.Ceiling(assign.TaskID{})
			fast.HoldAbove(ceiling, o.Slack)
			n, _ = fast.Step(0, 1000)
		}
		return fast.Inputs()[0].Position()
	}
	tracker.Moved(assign.TaskID{Partition: 1}, 0)
	assert.InEpsilon(t, o.Slack, run(), 0.1)
	next, held := fast.Held()
	assert.True(t, held)
	assert.Contains(t, tracker.WhyHeld(assign.TaskID{}, next), "ahead of task 0_1 on [in/1]")

	tracker.Moved(assign.TaskID{}, fast.ShareFrontier())
	ceiling, _ := tracker.Ceiling(assign.TaskID{Partition: 1})
	assert.Greater(t, ceiling, next, "the slowest is never held")

	tracker.Moved(assign.TaskID{Partition: 1}, math.MaxInt64)
	assert.Equal(t, 3*o.Slack, run())
}
