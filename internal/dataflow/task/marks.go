package task

import (
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Advice is what a task is told of the rest of the app, as of one probe of the cluster.
type Advice struct {
	Marks map[record.TopicPartition]Mark
	// Now is on the clock of the marks' moments. Spell changes whenever the time since the last
	// advice must not count as quiet, as after an outage.
	Now, Spell int64
	// Timeless is set if no time counts as quiet.
	Timeless bool
	// Peers is the latest event time among the inputs whose records wait for this task's results.
	Peers int64
	// Close is the number of stages whose windows are to be closed for good.
	Close int
}

// Mark says how far upstream has come, for a reader that has reached an offset.
type Mark struct {
	Offset int64
	// Watermark allows for the results that operators upstream hold back. Reached is how far their
	// inputs have come, and Held what those results alone would allow.
	Watermark, Reached, Held int64
	// Drained, if not nil, is a moment whose input has all come through, with the results that it made due.
	Drained *Moment
	// Slowest is the partition that keeps the watermark where it is, through the results that its
	// task holds if Holding is set. Furthest behind in Reached is Unread.
	Slowest, Unread record.TopicPartition
	Holding         bool
}

// Moment is where the app's inputs ended at a time, in milliseconds. It is never changed.
type Moment struct {
	At   int64
	Ends map[record.TopicPartition]int64
	// Before is where they ended before any of Ends was read.
	Before map[record.TopicPartition]int64
	// QuietEnds is where they ended as much earlier as it takes a partition to count as quiet.
	QuietEnds map[record.TopicPartition]int64
}

// maxMarks bounds the marks that wait for an input to reach them.
const maxMarks = 512

// Advise hands the task news, which its next Step acts on.
func (t *Task) Advise(a Advice) {
	t.advice = &a
	for _, in := range t.inputs {
		if m, ok := a.Marks[in.TopicPartition]; ok {
			in.expect(m)
		}
	}
}

func (in *Input) expect(m Mark) {
	m.Offset = min(m.Offset, in.limit)
	for n := len(in.marks); n > 0 && in.marks[n-1].Offset >= m.Offset; n-- {
		in.marks = in.marks[:n-1]
	}
	if len(in.marks) == maxMarks {
		for i := range maxMarks / 2 {
			in.marks[i] = in.marks[2*i]
		}
		in.marks = in.marks[:maxMarks/2]
	}
	in.marks = append(in.marks, m)
	in.markAt = in.marks[0].Offset
}

// passMarks takes up the marks that the input has reached.
func (in *Input) passMarks() {
	t, before := in.task, in.mark
	for len(in.marks) > 0 && in.marks[0].Offset <= in.next {
		m := in.marks[0]
		if m.Drained == nil {
			m.Drained = in.mark.Drained
		}
		in.mark, in.marks = m, in.marks[1:]
	}
	in.mark.Watermark = min(in.mark.Watermark, t.horizon())
	t.flow.tablesMoved = t.flow.tablesMoved || in.mark.Watermark > before.Watermark
	if in.markAt = math.MaxInt64; len(in.marks) > 0 {
		in.markAt = in.marks[0].Offset
	}
	if in.mark.Watermark != before.Watermark && t.flow.marked && (t.flow.relays || t.behind()) {
		t.changed = true
	}
}

// noteNews has the next commit tell the tasks downstream of progress that moved no offset.
func (t *Task) noteNews() {
	for _, in := range t.inputs {
		t.changed = t.changed || (t.flow.relays && in.reached() != in.reported)
	}
}

// frontier is the latest event time that the partition has delivered, or -1.
func (in *Input) frontier() int64 {
	if in.loaded {
		return max(in.time, in.headTime)
	}
	return in.time
}

// watermark is how far event time has come in this input. Tasks that race write a marked one, so
// its own records say nothing of that.
func (in *Input) watermark() int64 {
	if in.Marked {
		return in.mark.Watermark
	}
	return max(in.frontier(), in.mark.Watermark)
}

// reached is watermark without regard to quiet partitions, or to the results that operators hold.
func (in *Input) reached() int64 {
	if in.Marked {
		return in.mark.Reached
	}
	return in.frontier()
}

// followAdvice moves event time by the latest advice, once.
func (t *Task) followAdvice() {
	a := t.advice
	if a == nil {
		return
	}
	if a.Close > t.ClosedStages() && t.CaughtUp() {
		t.CloseStages(a.Close)
		t.RequestCommit()
	}
	if !a.Timeless {
		t.followQuiet(a)
	}
	t.advice = nil
}

// WantsAdvice reports whether anything waits for news from upstream, and if so whether that keeps
// the task from its input.
func (t *Task) WantsAdvice() (wants, blocked bool) {
	in := t.earliest(anyInput)
	blocked = in != nil && (in.awaitedTable() != nil || in.doubtedPeer() != nil)
	return blocked || (in != nil && in.doubtedSibling() != nil) || (t.flow.marked && t.behind()), blocked
}
