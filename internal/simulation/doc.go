// Command simulation runs whole apps of several instances through thousands of faults, in virtual
// time, and judges their committed output.
//
// Each run is a process of the command in world, which has the apps and the faults. Package broker
// is its cluster, and package check its model. A seed and a run's number decide the app, its
// settings, its input and the faults that are tried, but not how Go schedules goroutines. So a
// failure prints its history, and may take several tries to repeat.
//
// # Runs
//
// A run has two to four instances, three embedded brokers on a virtual network, and disks in memory. Faults
// strike for a virtual minute while input flows. The seed picks the input, the faults and the settings, such
// as standbys, static members, Kafka 3.9's transactions, and a small max.message.bytes that the app may not
// read. An instance that stops with an error is started again.
//
// The apps are:
//
//   - bank: deduplication, running sums in a processor, an asynchronous call, an aggregate behind a
//     repartition, and a sink whose database refuses some rows.
//   - windows: two stages of final results, each behind a repartition and with no grace period, and sessions.
//   - shop: left joins of streams and lookups in tables, each with and without a repartition, and a global
//     table.
//   - tabs: a topic pattern, and a store with deletes whose type changes from release to release.
//
// # Faults
//
//   - Requests and replies: lost, late, repeated, overtaken by their retries, or answered with a retriable
//     error code.
//   - Answers: fetches with the true end and no records, stale offsets, one broker's stale metadata, and
//     REBOOTSTRAP_REQUIRED.
//   - Logs: compaction, inputs that gain partitions, diverge, are made again or expire once committed, and
//     expired group offsets.
//   - Upgrades: an added field, a migration through crashes, the removal of its option, and a change that must
//     be refused.
//   - Losses, in one run of five: a changelog that is deleted, truncated or expired, or input that expires
//     unprocessed.
//   - The cluster: leaders and coordinators that move, a broker that is down, partitions with no leader, a
//     matched topic that is deleted, commit markers that come late, and other producers' aborted transactions.
//   - Instances: kills, power cuts that lose unsynced writes, lost, old and full disks, pauses, cut links,
//     closed connections, evictions, restarts and newcomers.
//   - The database: outages, and writes that are late or go unanswered.
//   - Callbacks: slow by up to 25 s, or failing.
//
// A fault counts only if it met something to act on. Each is one entry in a table of
// internal/simulation/world.
//
// # Judging
//
// The model imports only the standard library, and judges what a plain client reads as committed. Every fifth
// run is at-least-once, where a record may count twice but must count, and an input gains partitions only
// while the app is stopped. A run is stuck if it has not committed all its input three minutes after the last
// fault, if an instance then will not stop, or if it panics. At its end, the app tabs loses a matched topic,
// or a changelog partition's leader while an instance joins, and is stuck if another task then waits 8 s for a
// commit.
//
// The world records what it destroys. A stop that claims a loss or a mismatch counts as wrong unless that
// record has it, for that topic or instance. An app that a real loss has stopped may lack results, but each
// that it gave must be right.
//
// The embedded broker is mended where it differs from Kafka: a fenced producer stays fenced, an open
// transaction makes only its own partitions' offsets unstable, and a rebalance has one leader and answers
// every member. A layer over it compacts and truncates logs. It has no replication, which is why make chaos
// remains. Under at-least-once it drops the changelog writes of an evicted member, which the guarantee leaves
// out.
//
// # Planted defects
//
// The flag -defects shows that the check can fail. It builds the engine with one defect at a time, through an
// overlay that changes no file, and fails unless each is caught:
//
//   - Commit: the disk is written before Kafka has the commit.
//   - Fencing: a transaction's offsets do not name their member.
//   - Restore: a new owner does not wait for the last one's open transaction.
//   - Assignment: a task moves before its owner has given it up.
//   - Watermarks: a watermark holds before its reader has the records.
//   - Old disks: a replay goes on although compaction may have dropped a tombstone.
//   - Divergence: a reader stays at its offset in a log that has diverged.
//   - Stops: a static member that has fenced itself blames another process.
package main
