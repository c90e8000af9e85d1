// Package engine runs a topology against a Kafka cluster. It wires the runtime's owners together,
// and decides what follows a failure.
//
// An [Engine] owns what lasts for a run: local state and global stores. All else belongs to a
// session: one membership of the group, one producer, and the tasks granted to it. Any transient
// failure ends the session, and a new one resumes from the last commit, so there is one path to recovery.
//
// # Recovery
//
// Package codes says what each of Kafka's error codes calls for, on each request.
//
// Being fenced or evicted, a commit that fails or whose outcome is unknown, and an outage all end a session
// the same way: uncommitted writes are dropped, and a new session resumes from the committed offsets. That
// repeats, with backoff, until a failure comes task.timeout.ms after the first with no progress between them.
// Progress is a commit, a restore that moves, finding a record that a broker refuses, or having nothing to
// process or commit. The last of those counts for only three failed writes or commits in a row, or else a rare
// timer could fail for ever. Each record and timer that meets an outage also has a timeout of its own, however
// much else is committed.
//
// All tasks share a commit, so one write to a partition with no leader, or too few replicas in sync, would
// hold up the rest. A session whose write is overdue for that reason ends. In the next, a task waits before it
// hands over a record for that partition, and sits commits out as a slow one does. Probes and the leader's
// work go on without such a partition's offsets. Every task still needs the group's coordinator and the
// manifest's topic.
//
// The transactional id comes from the state directory, so a restart fences its predecessor at once. An
// instance takes a new id instead if it has no stores and cannot have the directory, or if its last
// transaction may be waiting for such a partition.
//
// Damaged local state is deleted and restored, up to three times in a run.
//
// # Refused records
//
// A broker refuses whole batches. To find the record at fault, the instance goes back to its last commit and
// sends that topic's records one at a time, for at least 3 seconds. It then goes back again, and applies the
// policy to that record. Under at-least-once, the records around it may be written again. More than 10,000
// refusals between two commits stop the app.
package engine
