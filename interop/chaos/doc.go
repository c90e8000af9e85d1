// Command chaos runs an app on a real Kafka cluster while it crashes instances and brokers, and then
// checks the results against a model.
//
// It runs three app processes, and at times a fourth, on three brokers with three replicas, two in sync. A
// round is 25 overlapping faults. The seed fixes their order, targets and lengths, but not their timing. An
// odd seed runs with a standby.
//
// # Faults
//
// A round has these, with their counts:
//
//   - kill -9 (2). Sometimes the instance stays down until its tasks have moved.
//   - kill -9, then a bad upgrade (2). A topology with another window size or value type must be refused.
//     Every local row and checkpoint must be as before, and the right topology then goes on.
//   - kill -9, then state deleted or damaged (2). A file is overwritten, truncated or removed.
//   - Pause past the session timeout (2). SIGSTOP, then SIGCONT.
//   - Commit reply dropped or delayed (5). Sometimes the delay outlasts the transaction's timeout.
//   - Lag (2). App.Pause for 3 to 5 s.
//   - Link to the brokers cut (1).
//   - Scale out or in (4).
//   - Rolling deploy (1). Adds a stateless step, which the upgrade check must let through.
//   - Broker killed and restarted (1).
//   - PostgreSQL crashed and restarted (1).
//   - An input gains partitions (2). An input of bank or foreign-join gains one to three.
//
// A proxy aims kills, pauses and cuts at a step of a commit, if one comes within 5 s. A fault that finds
// nothing to act on is not counted. After each round the app must catch up. A hang, an instance that ends by
// itself, or a goroutine left after a clean stop fails the run, and the logs are kept.
//
// # Workloads
//
// Package check imports nothing of Freshet's. It compares committed output, changelogs and the instances'
// local stores with sequential models.
//
//   - bank: each transfer is debited and credited once, in its payer's order, and balances add up to 0.
//   - windows: each closed window has one final result, with exactly the records that were in time.
//   - stream-join: an outer join gives each pair, and each record with no partner, once.
//   - foreign-join: the final table is the join of the final inputs.
//   - screening: an asynchronous map, deduplication and time to live give their model's results.
//   - idle: each window has one final result, which only IdleTimeout can release, and none closes while its
//     input flows.
//   - backfill: with no option and no grace period, a skewed backlog that is re-keyed into windows loses no
//     record as late.
//   - shop: examples/shop gives each result once, in four topics and two PostgreSQL tables.
//   - takeover: each order is counted once, although Java, Freshet and Java again do the counting.
//
// The first five workloads share one topology. The rest are apps of their own in the same processes. They
// start with the first fault, and are judged by their output.
//
//   - idle re-keys bursts of readings. A sensor sends nothing more until its burst's result has come, so no
//     record can close the window. Three sensors have short bursts, and three have bursts of a minute, whose
//     windows must stay open through the faults. A result that lacks the end of its burst counts as lost,
//     unless the times at which the readings were sent leave room for a real silence of the timeout, as when a
//     dead broker stalls the sender. The log counts those as excused. A round has few calm moments, so most
//     windows close as it ends.
//   - backfill and shop are slowed to last through the faults. After each round the log says how much is left.
//   - takeover begins as the Java app count of make handover, which is killed with a transaction open in its
//     changelog. After the faults, Java takes the app back for more input, and the output is judged again.
//
// The last line is faults=N lost=N duplicated=N wrong=N, and the exit code is 1 unless the last three are 0.
// One bad record counts once in the output and once in each copy of a store.
//
// # Runs that must fail
//
// With -guarantee at_least_once the bank has duplicates. -break plants a mistake:
//
//   - offsets: the proxy keeps offsets out of their transactions.
//   - idle: IdleTimeout is left out.
//   - watermarks: each operator follows its own records.
//   - takeover: Java's offsets are deleted.
//   - upgrade: a changed type is declared a mere rename.
//
// # Other modes
//
//   - restart kills the app under steady input, just after Kafka has a commit and before the disk has. It
//     fails if 1% of the changelog is read again.
//   - pauses times the longest silence of an output partition for a read_committed reader, over three rounds
//     with a standby. Its figure stop is for the tasks of a cleanly stopped instance, and must be under 2 s.
//     add is for the tasks that stay when an instance joins, and must be under 1 s.
package main
