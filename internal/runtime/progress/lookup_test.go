package progress_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/progress"
)

// A row is written, and then a record that looks it up. The row's broker is the slower to say so.
func TestALookupDoesNotTrustAnOldEndOfItsTable(t *testing.T) {
	g := new(graph.Graph)
	source := func(topic string) *graph.Node {
		return g.Add(&graph.Node{Source: &graph.Source{Topics: []string{topic}}, Make: func(*task.Op, graph.Outputs) any {
			return graph.NewSource(func(string) task.Source { return timesOnly{} })
		}})
	}
	from, rows := source("stream"), source("table")
	join := g.Add(&graph.Node{Table: rows, Make: func(*task.Op, graph.Outputs) any { return nil }})
	graph.Connect(rows, 0, join)
	graph.Connect(from, 0, join)
	require.Empty(t, g.Finish())
	plan, err := g.Plan("app", map[string]int32{"stream": 1, "table": 1})
	require.NoError(t, err)
	require.Len(t, g.Subs, 1)
	tk, err := plan.NewTask(g.Subs[0], task.Env{}, nil, 0)
	require.NoError(t, err)
	stream, table := tk.Inputs()[0], tk.Inputs()[1]

	tracker, before := progress.New(plan, progress.Options{}), map[record.TopicPartition]int64{}
	probe := func(streamEnd, tableEnd int64) {
		ends := map[record.TopicPartition]int64{stream.TopicPartition: streamEnd, table.TopicPartition: tableEnd}
		tracker.Observe(progress.Probe{Ends: ends, Before: before})
		advice, ok := tracker.Advice(assign.TaskID{})
		require.True(t, ok)
		tk.Advise(advice)
		before = ends
	}
	taken := func() int64 {
		_, err := tk.Step(0, 10)
		require.NoError(t, err)
		return stream.Position()
	}

	table.Offer(nil, 0, 0)
	stream.Offer(&seconds{end: 1}, 1, 1)
	assert.Zero(t, taken(), "the table's fetch may be older than the record")
	probe(1, 0)
	assert.Zero(t, taken(), "so may its end, within one probe")
	probe(1, 1)
	assert.Zero(t, taken(), "the row has yet to be fetched")
	table.Offer(&seconds{end: 1}, 1, 1)
	assert.EqualValues(t, 1, taken())
}
