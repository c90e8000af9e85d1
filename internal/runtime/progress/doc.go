// Package progress answers one question for an instance's tasks: how far has upstream come?
//
// Nothing is written into the data for that. A task's commit says how far it had come, and its
// output is acknowledged before it commits. So if the commits are read first and the ends of the
// topics afterwards, a reader that reaches those ends has all that the commits speak of. Watermarks,
// idleness, alignment and the end of a bounded run all follow from such probes.
//
// A [Tracker] has no clock, network or goroutine, and one goroutine uses it at a time. A [Poller]
// makes the probes for one, and passes on what it says.
//
// # Watermarks
//
// A commit says how far its task has come in each input, and the oldest result that it still holds. The
// Tracker turns each probe into a mark for every input, which is an offset with the watermark that holds from
// there on. Probes follow each local commit, come quickly while a task waits, and are a second apart
// otherwise. An app makes none if no task depends on another's progress, or on the order of several inputs.
//
// Within a task, the inputs' watermarks pass from operator to operator after each step, and through the caches
// at each flush. Only operators that can get records out of order go by them. The rest move their clocks with
// each record, at no cost.
//
// A task with no new records keeps its last window open. If a later operator waits for that window's result,
// the task takes the time of the app's other partitions after 10 quiet seconds, so that it does not hold the
// operator back for good.
//
// The same probes answer these questions:
//
//   - May a lookup go on? Its table's input has passed the record's time, or all that was written before the
//     record has come through.
//   - May a task pass over an empty input? It has read that input to an end that was asked for after the
//     record in hand was known to exist.
//   - Is a task idle? All that was written up to some moment has come through, and it has had no record since.
//   - Is a task too far ahead? Its next record is past the slowest task's, by more than the span of alignment.
//     The slowest is never held.
//   - Has a bounded run ended? The outside inputs are committed to their ends as of the start, the app's own
//     topics to their ends now, and each task has acted on its last watermark. Each instance decides that
//     alone.
//
// Nothing waits in a circle. graph.Flow leaves out the waits that would: the way round a loop, and a lookup in
// a table that its own stream fills. An input that some lookup waits for goes ahead of a record that is
// waiting.
//
// # Idleness
//
// Silence is not taken for idleness. Four times per IdleTimeout, but between 25 ms and a second apart, each
// instance asks the brokers where the inputs end and what the group has committed. Time counts only up to a
// moment whose input has been through the task and through every task that feeds it, on any instance. So:
//
//   - The task has lag, is restoring or is paused: no time counts, and the timeout starts again.
//   - A task that feeds it lags: time counts only up to what that task has committed. If that takes more than
//     about two commit intervals for each topic on the way, the timeout starts again.
//   - A task that feeds it is busy with other keys, but keeps up: time counts.
//   - The brokers' answer is late by half the timeout (at least 0.5 s, at most 2 s): no time counts, and the
//     timeout starts again. An input partition with no leader has this effect on the tasks downstream of it.
//   - Restart, crash or a move to another instance: the time reached is committed with the offsets. The
//     timeout starts again from there.
//
// An idle task commits at each of those probes, or each commit.interval.ms if that is longer.
package progress
