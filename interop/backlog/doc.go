// Command backlog runs the examples orders, fraud and shop on Apache Kafka, as their users would, and
// checks that no result depends on which task ran faster, or on an upgrade.
//
// The backlog has 50,000 orders over 69 hours, in four partitions. Each is paid a minute later, by a payment
// with a key of its own. Another 100 orders are never paid. The app must ship the 50,000 and call exactly
// those 100 unpaid. It is given only its brokers, application id, state directory and guarantee, and for a
// kill a session timeout of 6 s. The guarantee is at-least-once unless the run's name says otherwise.
//
// Each run must also show the following:
//
//   - one, two: each instance committed some of the orders and payments.
//   - one-killed, two-killed: at the kill -9, each instance had committed some of its orders, but not all.
//     Instances are slowed until then. A lone instance restarts, and otherwise the survivor takes over.
//     Results may repeat.
//   - one-killed-exactly-once, two-killed-exactly-once: the same, and no result repeats.
//
// The run upgrade-exactly-once builds the release 6c079aa with git archive. Two instances of each example take
// live input under exactly-once, and keep their state directories. They go through four stages: both old,
// mixed with an old leader, mixed with a new leader, and both new. In each stage both must have tasks, and
// every partition of the shipments, unpaid orders and alerts must get new results. At the end each result must
// have come exactly once, and no payment may be late. The release has no watermarks, so while it runs, the
// input's event time waits for the apps' commits. Further runs are:
//
//   - upgrade-defaults: the same upgrade with no setting, so that the release runs at-least-once and today's
//     code exactly-once, in one group. Only the new instances' results are in transactions. Results may
//     repeat, but none may be lost or wrong.
//   - reopen-directory-*: the release stops with windows open and orders awaiting payment, under either
//     guarantee. Today's code, with no setting, goes on from its directory, reads nothing from the changelogs,
//     and gives each result once.
//   - reopen-changelogs-*: the same on an empty disk.
//   - shop: with no setting, 40,000 orders across a change of the clocks equal a model in all six outputs. In
//     mid-backlog come kill -9, a crash of PostgreSQL and a lost disk. The inputs have unequal partition
//     counts and another partitioner. A second run writes nothing.
//   - shop-savepoint: the shop is saved while it runs, in the middle of 120,000 orders. The input that it had
//     read and its own topics are deleted, and a clone with 5 tasks finishes. The shop's results up to the cut
//     and the clone's together equal the model.
//   - shop-savepoint-s3: the same through SeaweedFS on loopback.
//   - slow-callback: an app with no setting takes 10,000 records a second on one partition, while one record
//     of another takes 21 s. The fast partition must commit at 90% of its rate outside the callback, and never
//     be silent for 3 s. Every record must come out once.
//
// The run held gives one task 3 million keys in one window of SuppressUntilClosed, under exactly-once, and
// then one record that closes it. It kills the app when a third of the results are committed, and restarts it.
// Each result must come exactly once, and neither process may pass 576 MiB of resident memory. It needs Linux.
//
// With -released the release does the work, which shows that the checks can fail.
package main
