package streams

import (
	"time"
)

// IdleTimeout (for [NewBuilder]) closes windows when input goes quiet. Once a task has had no
// record for d, its event time moves on by d, and then keeps pace with the wall clock until the
// next record. Records that come for a window after it has closed are late.
//
// Time counts only while the brokers confirm that the task, and every task that feeds it, is caught
// up: never during lag, a pause, a restore or an outage. The time reached survives a restart.
// [App.RunToEnd] ignores the option; see [CloseWindowsAtEnd].
//
// Rows with a time to live, timers for a key and patterns go by the same clock, but [Task.EveryStreamTime]
// does not fire. An operator behind others that hold records back stays behind by their longest hold. Hourly
// results with 5 minutes of grace, summed by the day, close the day 65 minutes after they otherwise would, so
// that its last hour is not late.
func IdleTimeout(d time.Duration) Option { return Option{"IdleTimeout", d} }

// CloseWindowsAtEnd (for [New]) makes [App.RunToEnd] close every window and fire every key's timer
// after the last record, and process all that this releases. Give it to every instance.
//
// It is the app's last run. Since any later record would be late, a later run fails unless it only
// finishes this one, or the app has been reset.
//
// Once all instances have committed the input, the windows close in stages: first those that the input reaches
// directly, then those behind one of the app's own topics, and so on. A stage begins when every task has
// committed the one before, and all that it wrote has been processed. Closing fires each key's timers and ends
// patterns' partial matches, but fires no periodic timers, and expires no rows with a time to live. After a
// crash, the same call finishes the job.
//
// The result of a timer that fires in this way is dated no more than half of event.time.after.max.ms ahead,
// since brokers refuse the far future. A later run with the option and new input returns an error that names
// the partitions left unprocessed.
func CloseWindowsAtEnd() Option { return Option{"CloseWindowsAtEnd", true} }

// AlignSources (for [New]) holds a task that reads an input topic back while its next record
// is more than span of event time ahead of the slowest such task that has input left, on any
// instance. Give it to every instance.
//
// That saves state on a backlog, and does not change results. Without it a task is held only once
// it is a minute and a million records ahead.
//
// An empty or finished partition holds nobody back. A task that is restoring, paused or between owners, and
// has a backlog, holds the rest back until it runs. All tasks cross a gap in time together. The input of a
// table that the slowest task may need is never held.
//
// Across instances, each span costs a commit, so choose one that holds many thousands of records.
func AlignSources(span time.Duration) Option { return Option{"AlignSources", span} }

// timeSpan returns an option's duration, or 0 if it was not given.
func timeSpan(c *call, name string) time.Duration {
	d, ok := option[time.Duration](c, name)
	if ok && d < time.Millisecond {
		c.fail("%s is %s, but must be at least 1ms", name, d)
	}
	return d
}
