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
func IdleTimeout(d time.Duration) Option { return Option{"IdleTimeout", d} }

// CloseWindowsAtEnd (for [New]) makes [App.RunToEnd] close every window and fire every key's timer
// after the last record, and process all that this releases. Give it to every instance.
//
// It is the app's last run. Since any later record would be late, a later run fails unless it only
// finishes this one, or the app has been reset.
func CloseWindowsAtEnd() Option { return Option{"CloseWindowsAtEnd", true} }

// AlignSources (for [New]) holds a task that reads an input topic back while its next record
// is more than span of event time ahead of the slowest such task that has input left, on any
// instance. Give it to every instance.
//
// That saves state on a backlog, and does not change results. Without it a task is held only once
// it is a minute and a million records ahead.
func AlignSources(span time.Duration) Option { return Option{"AlignSources", span} }

// timeSpan returns an option's duration, or 0 if it was not given.
func timeSpan(c *call, name string) time.Duration {
	d, ok := option[time.Duration](c, name)
	if ok && d < time.Millisecond {
		c.fail("%s is %s, but must be at least 1ms", name, d)
	}
	return d
}
