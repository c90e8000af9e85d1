package task

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func (t *Task) inFuture(eventTime int64) bool { return t.MaxAhead > 0 && eventTime-t.now > t.MaxAhead }

// AdmitTime reports whether the operator may pass on a record with a time of its own choosing.
// If not, the error policy has dealt with it.
func (op *Op) AdmitTime(eventTime int64) bool {
	return !op.inFuture(eventTime) || op.admitFuture(op.flow.node(op.Node), Processing, eventTime)
}

// admitFuture rejects a record from the future if anything behind n depends on time: it would close
// every window, and make all that follows it late.
func (t *Task) admitFuture(n *node, stage Stage, eventTime int64) bool {
	if n.Timed {
		op := t.ops[slices.IndexFunc(t.ops, func(op *Op) bool { return op.Node == n.ID })]
		op.Reject(stage, futureError(eventTime, t.MaxAhead, stage))
	}
	return !n.Timed
}

func futureError(eventTime, maxAhead int64, stage Stage) error {
	return fmt.Errorf("its event time, %s, is more than event.time.after.max.ms=%d past this machine's clock, and would make the records after it late: mend its producer or the clock, raise that setting, or have errors.%s.policy skip it",
		FormatTime(eventTime), maxAhead, stage)
}

// maxSkippedRuns bounds what a commit says of one input's records from the future.
const maxSkippedRuns = 16

// skippedRun says that the records from one offset to before another were skipped as from the future,
// if they have a time from since on. Only the wall clock of that moment could tell, so a restore from
// the input has to be told.
type skippedRun struct{ from, to, since int64 }

// SkippedPrefix starts the entries of commit metadata that have a topic's runs.
func SkippedPrefix(topic string) string { return hashedEntry("~f", topic) }

// skippedEntries names the fields of one of a topic's runs, in their order.
func skippedEntries(topic string, run int) (from, to, since string) {
	name := fmt.Sprintf("%s%x", SkippedPrefix(topic), run)
	return name + "a", name + "b", name + "t"
}

func skippedRuns(topic string, entry func(name string) int64) (runs []skippedRun) {
	for len(runs) < maxSkippedRuns {
		from, to, since := skippedEntries(topic, len(runs))
		if entry(from) < 0 {
			break
		}
		runs = append(runs, skippedRun{entry(from), entry(to), entry(since)})
	}
	return runs
}

func (in *Input) setSkipped(i int, run skippedRun) {
	from, to, since := skippedEntries(in.Topic, i)
	*in.task.Clock(from), *in.task.Clock(to), *in.task.Clock(since) = run.from, run.to, run.since
}

func (in *Input) skipped() []skippedRun {
	return skippedRuns(in.Topic, func(name string) int64 {
		if value := in.task.clocks[name]; value != nil {
			return *value
		}
		return -1
	})
}

// noteSkipped adds the head to the last run, unless a record that was processed would then be in it.
func (in *Input) noteSkipped() {
	runs, run := in.skipped(), skippedRun{in.head.Offset, in.head.Offset + 1, in.headStamp}
	i := len(runs)
	if i > 0 && in.time < min(runs[i-1].since, run.since) {
		i--
		run.from, run.since = runs[i].from, min(runs[i].since, run.since)
	}
	if i < maxSkippedRuns {
		in.setSkipped(i, run)
		return
	}
	in.task.Fail(fmt.Errorf("the record at offset %d of %s is dated %s, and cannot be skipped: a table with SourceAsChangelog remembers at most %d runs of records from the future, "+
		"which a restore must skip too: wait until its time has come, or raise event.time.after.max.ms, and mend its producer", run.from, in.TopicPartition, FormatTime(run.since), maxSkippedRuns))
}

// forgetSkipped drops what is to be processed again, as after a reset. The task has all its inputs.
func (in *Input) forgetSkipped() {
	for i, run := range in.skipped() {
		if run.to = min(run.to, in.next); run.from >= run.to {
			run = skippedRun{-1, -1, -1}
		}
		in.setSkipped(i, run)
	}
}

// FutureFilter is the layout that restores a table from its input, on which event time depends. It
// passes over the records that the running task has skipped as from the future.
type FutureFilter struct {
	layout   state.Layout
	topic    string
	runs     atomic.Pointer[[]skippedRun]
	maxAhead int64 // 0 unless the policy skips
	now      func() int64
	seen     int64 // the clock's last reading
}

// WithoutFuture wraps the layout of such a table, whose task has made that report.
func (s *Settings) WithoutFuture(l state.Layout, topic string, report Report, now func() int64) *FutureFilter {
	f := &FutureFilter{layout: l, topic: topic, now: now}
	if s.MayOutlive(Decoding) {
		f.maxAhead = s.MaxAhead
	}
	f.Follow(report)
	return f
}

// Follow takes a later report, before the records that it covers are applied. Any goroutine may call it.
func (f *FutureFilter) Follow(report Report) {
	f.runs.Store(new(skippedRuns(f.topic, func(name string) int64 { return entry(report.entries, name) })))
}

// Apply implements state.Layout. It also fails on a record that is from the future even now, as one
// can be that lies before the task's first offset.
func (f *FutureFilter) Apply(p *state.Partition, r *record.Record) error {
	for _, run := range *f.runs.Load() {
		if r.Offset >= run.from && r.Offset < run.to && r.Time >= run.since {
			return errSkippedBefore
		}
	}
	if f.maxAhead > 0 && r.Time-f.seen > f.maxAhead {
		if f.seen = f.now(); r.Time-f.seen > f.maxAhead {
			return &RecordError{Operator: "a restore", Stage: Decoding, Err: futureError(r.Time, f.maxAhead, Decoding)}
		}
	}
	return f.layout.Apply(p, r)
}
