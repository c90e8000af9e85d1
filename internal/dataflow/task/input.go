package task

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// Source decodes one input partition's records and hands them to the operators.
type Source interface {
	// Load decodes r and holds the result. It returns the event time, or false if the record
	// was dropped or rejected. latest is the partition's time, for a record that has none.
	Load(r *record.Record, latest int64) (time int64, ok bool)
	// Emit forwards what Load holds.
	Emit(time int64)
	// Forget drops what Load holds, which may be large, before a wait.
	Forget()
}

// Input is the queue of one of a task's partitions.
type Input struct {
	record.TopicPartition
	Role
	// Source must be set before the first Step.
	Source Source
	task   *Task
	source *node

	chunks []record.Chunk
	head   record.Record
	// headStamp is the head's event time, and headTime the time that it is ordered and moves clocks by.
	headStamp, headTime int64
	loaded              bool // head is decoded and not yet processed

	// mark is the last that the input has passed. marks are those ahead, the first of them at markAt.
	mark   Mark
	marks  []Mark
	markAt int64
	// reported is how far the last commit said that it had reached.
	reported int64

	// tables are Role.Tables. feedsTable is set if its own records go into a table that is looked up.
	tables     []*Input
	feedsTable bool
	// peers are Role.Peers.
	peers   []*Input
	covered coverage
	// siblings are the task's other partitions of the topic.
	siblings []*Input
	settled  coverage
	// copied is where a router has copied the head from.
	copied record.Position
	// flushFirst has the nodes whose output its records must not overtake.
	flushFirst []*node

	next      int64 // the offset to commit
	fetched   int64 // the offset that follows what was offered
	end       int64 // the partition's end as last heard, or -1
	limit     int64 // records from here on are left alone
	ceiling   int64 // a record with a later time waits
	time      int64 // the highest timestamp processed
	records   int64 // taken so far, dropped ones included
	idleSince int64 // when it ran dry with no lag, or -1

	keys keySampler

	// These are for LeaveUnfinished.
	unfinished      func() (int64, bool)
	sealed, durable int64
}

// AddInput adds a partition that resumes at a commit.
func (t *Task) AddInput(tp record.TopicPartition, from record.Commit, role Role) *Input {
	in := &Input{
		TopicPartition: tp, Role: role, task: t, source: t.flow.node(role.Node),
		mark: Mark{Watermark: -1, Reached: -1}, markAt: math.MaxInt64,
		next: from.Offset, fetched: from.Offset, end: -1, limit: math.MaxInt64, ceiling: math.MaxInt64, idleSince: -1,
	}
	var clocks map[string]int64
	in.time, clocks = DecodeMetadata(from.Metadata)
	t.streamTime = max(t.streamTime, in.time)
	if stamp, _ := lineage.ReadStamp(clocks, from.Offset); stamp.Cluster == 0 && in.time >= 0 {
		t.unstamped = true
	}
	for name, value := range clocks {
		if !strings.HasPrefix(name, reportPrefix) {
			c := t.Clock(name)
			*c = max(*c, value)
		}
	}
	if in.Marked && entry(clocks, offsetEntry) == from.Offset {
		in.mark.Watermark, in.mark.Reached = entry(clocks, watermarkEntry), entry(clocks, reachedEntry)
	}
	if entry(clocks, offsetEntry) == from.Offset && entry(clocks, releasingEntry) > 0 {
		t.releases.sealed = true
	}
	in.reported = in.reached()
	t.inputs = append(t.inputs, in)
	return in
}

// Inputs returns the task's inputs, in the order added.
func (t *Task) Inputs() []*Input { return t.inputs }

// Offer queues a chunk, which may be nil. Everything before fetched has now been offered, and the
// partition ends at end.
func (in *Input) Offer(chunk record.Chunk, fetched, end int64) {
	if chunk != nil {
		in.chunks = append(in.chunks, chunk)
	}
	in.fetched, in.end = max(in.fetched, fetched), end
}

// StopAt leaves the records from offset on unprocessed, for a bounded run.
func (in *Input) StopAt(offset int64) { in.limit = offset }

// Position is the offset of the next record to process.
func (in *Input) Position() int64 { return in.next }

// Fetched is the offset that follows what has been offered.
func (in *Input) Fetched() int64 { return in.fetched }

// Lag is the number of offsets left to process, or -1 if unknown.
func (in *Input) Lag() int64 {
	switch {
	case in.next >= in.limit:
		return 0
	case in.end < 0:
		return -1
	}
	return max(0, min(in.end, in.limit)-in.next)
}

// load makes the next usable record the head, and reports whether there is one.
func (in *Input) load() bool {
	t := in.task
	for t.err == nil && in.next < in.limit && !t.Interrupt.Load() {
		if len(in.chunks) == 0 {
			in.advance(in.fetched)
			return false
		}
		ok, err := in.chunks[0].Next(&in.head)
		switch {
		case err != nil && errors.Is(err, record.ErrPause):
			t.growth.stepFull = true
			return false
		case err != nil:
			t.Fail(fmt.Errorf("reading %s from offset %d: %w", in.TopicPartition, in.next, err))
		case !ok:
			in.advance(in.chunks[0].End())
			in.chunks[0].Release()
			in.chunks[0], in.chunks = nil, in.chunks[1:]
		case in.head.Offset >= in.limit:
			in.advance(in.limit)
		default:
			if in.advance(in.head.Offset); in.From != "" {
				in.takeOrigin()
			}
			in.enter()
			if in.loaded = in.decode(); in.loaded {
				in.idleSince = -1
				return true
			}
			in.advance(in.head.Offset + 1)
			in.records++
		}
	}
	return false
}

// forgetTaken follows a step, so that a task which waits for its turn keeps no record that it is done with.
func (t *Task) forgetTaken() {
	for _, in := range t.inputs {
		if !in.loaded && (in.head.Key != nil || in.head.Value != nil || in.head.Headers != nil) {
			in.head = record.Record{}
			in.Source.Forget()
		}
	}
}

// InLargeBatch reports whether the task is partway through a batch that holds room which others need.
func (t *Task) InLargeBatch() bool {
	for _, in := range t.inputs {
		if len(in.chunks) > 0 {
			if c, ok := in.chunks[0].(record.Pausing); ok && c.InLargeBatch() {
				return true
			}
		}
	}
	return false
}

// decode has the source decode the head, and reports whether it is to be processed.
func (in *Input) decode() (ok bool) {
	t, latest := in.task, max(0, in.time)
	in.headStamp, ok = in.Source.Load(&in.head, latest)
	if in.headTime = in.headStamp; ok && t.inFuture(in.headStamp) {
		in.headTime, ok = latest, t.admitFuture(in.source, Decoding, in.headStamp)
		if !ok && in.Restores && t.err == nil {
			in.noteSkipped()
		}
	}
	return ok
}

func (in *Input) advance(offset int64) {
	if offset > in.next {
		in.next, in.task.changed = offset, true
	}
}

// enter makes the head the record in hand.
func (in *Input) enter() {
	t := in.task
	t.origin = origin{input: in, offset: in.head.Offset, raw: &in.head}
	if t.Headers = in.head.Headers; in.From != "" {
		t.origin.copied = &in.copied
	}
}

func (in *Input) discard() {
	for _, c := range in.chunks {
		c.Release()
	}
	in.chunks = nil
}

func (t *Task) process(in *Input) {
	in.loaded, t.flow.unflushed, t.flow.tablesMoved = false, true, t.flow.tablesMoved || in.feedsTable
	if in.enter(); in.siblings != nil {
		in.dateTombstone()
	}
	in.time = max(in.time, in.headTime)
	t.streamTime = max(t.streamTime, in.time)
	if t.caches.pinning {
		size := int64(len(in.head.Key) + len(in.head.Value) + record.HeaderBytes(in.head.Headers) + pinOverhead)
		t.caches.pinned += size
		t.growth.addToStep(size)
	}
	if in.keys.skip--; in.keys.skip < 0 {
		in.keys.sample(in.head.Key, t.now)
	}
	in.Source.Emit(in.headStamp)
	in.next, t.changed = in.head.Offset+1, true
	in.records++
}

// CaughtUp reports whether every input is known to have nothing left to process.
func (t *Task) CaughtUp() bool {
	for _, in := range t.inputs {
		if in.Lag() != 0 {
			return false
		}
	}
	return !t.Busy() && !t.Releasing()
}
