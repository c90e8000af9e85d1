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

// lookup is a task whose stream looks up a table, with its tracker.
type lookup struct {
	t             *testing.T
	task          *task.Task
	stream, table *task.Input
	tracker       *progress.Tracker
	commits       map[record.TopicPartition]record.Commit
	before        map[record.TopicPartition]int64
}

// newLookup has committed that many rows.
func newLookup(t *testing.T, rowsRead int64) *lookup {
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
	l := &lookup{
		t: t, tracker: progress.New(plan, progress.Options{}), before: map[record.TopicPartition]int64{},
		commits: map[record.TopicPartition]record.Commit{{Topic: "table"}: {Offset: rowsRead}},
	}
	l.task, err = plan.NewTask(g.Subs[0], task.Env{}, l.commits, 0)
	require.NoError(t, err)
	l.stream, l.table = l.task.Inputs()[0], l.task.Inputs()[1]
	l.table.Offer(nil, rowsRead, rowsRead)
	l.stream.Offer(&seconds{end: 1}, 1, 1)
	return l
}

// probe finds the stream's one record, and the table at that end.
func (l *lookup) probe(tableEnd int64) {
	ends := map[record.TopicPartition]int64{l.stream.TopicPartition: 1, l.table.TopicPartition: tableEnd}
	l.tracker.Observe(progress.Probe{Commits: l.commits, Ends: ends, Before: l.before})
	advice, ok := l.tracker.Advice(assign.TaskID{})
	require.True(l.t, ok)
	l.task.Advise(advice)
	l.before = ends
}

// taken steps the task, and counts the stream's records so far.
func (l *lookup) taken() int64 {
	_, err := l.task.Step(0, 10)
	require.NoError(l.t, err)
	return l.stream.Position()
}

// A row is written, and then a record that looks it up. The row's broker is the slower to say so.
func TestALookupDoesNotTrustAnOldEndOfItsTable(t *testing.T) {
	l := newLookup(t, 0)
	assert.Zero(t, l.taken(), "the table's fetch may be older than the record")
	l.probe(0)
	assert.Zero(t, l.taken(), "so may its end, within one probe")
	l.probe(1)
	assert.Zero(t, l.taken(), "the row has yet to be fetched")
	l.table.Offer(&seconds{end: 1}, 1, 1)
	assert.EqualValues(t, 1, l.taken())
}

func TestALookupWaitsWhileItsTableEndsBeforeTheCommit(t *testing.T) {
	l := newLookup(t, 100)
	l.probe(3)
	l.probe(3)
	assert.Zero(t, l.taken(), "the topic was made again or truncated, and has rows that are unread")
	l.probe(100)
	assert.EqualValues(t, 1, l.taken())
}
