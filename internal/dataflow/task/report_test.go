package task

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/base/record"
)

// lagging is the commit of a task that has seen the time 900, in an input that has come only as far as 200.
var lagging = record.Commit{
	Offset:   3,
	Metadata: EncodeMetadata(900, map[string]int64{offsetEntry: 3, watermarkEntry: 200, reachedEntry: 200, HeldEntry("out"): 100}),
}

func TestAPartitionWithNoCommitLeavesTheOthersReportsValid(t *testing.T) {
	r := ReadReport(record.Commit{}, lagging)
	assert.Equal(t, []InputReport{{0, -1, -1, -1}, {3, 900, 200, 200}}, r.Inputs)
	assert.EqualValues(t, 100, r.Held("out"))
}

func TestAMovedCommitStillReportsWhatItsTaskHolds(t *testing.T) {
	r := ReadReport(MovedTo(lagging, 4))
	assert.Equal(t, []InputReport{{4, 900, 200, 200}}, r.Inputs)
	assert.EqualValues(t, 100, r.Held("out"))

	carried := record.Commit{Offset: 7, Metadata: lagging.Metadata} // by the first release
	assert.EqualValues(t, NothingHeld, ReadReport(MovedTo(carried, 8)).Held("out"))
}

func TestATaskWithNoClockReportsItsMarkedInput(t *testing.T) {
	tk, in := New(Env{}, 0), record.TopicPartition{Topic: "own"}
	tk.AddInput(in, lagging, Role{Marked: true})
	tk.Wire(Wiring{Nodes: []Node{{}}})
	assert.Equal(t, []InputReport{{3, 900, 200, 200}}, ReadReport(tk.Commits()[in]).Inputs)
}
