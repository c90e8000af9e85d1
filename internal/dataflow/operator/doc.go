// Package operator holds the per-record logic of the DSL, a file for each operator.
//
// An operator is made once for each task, from its handle on the task and the sink that follows
// it, and is itself a sink. It runs users' callbacks through Op.Try, and simply returns if one fails.
//
// Records pass between operators by typed calls. The stateless operators are generic. The others
// deal in Refs behind a [Link], and so are compiled once, not in each package that names a Stream.
//
// A callback sees a null value only if its type is a serde.Optional. Otherwise an operator that
// needs the value drops the record, and one that can do without passes the null on.
//
// # Database sinks
//
// No commit spans Kafka and a database. A sink's rows are first committed to an internal topic, which serves
// as its write-ahead log. The task that reads it writes on a goroutine of its own, and commits only up to its
// first unwritten record, so neither a commit nor a rebalance waits for the database. The database has a
// checkpoint for each task, which is its offset in that topic. Each write swaps the checkpoint for the next,
// so after any failure, reading it tells whether the write landed or the task was fenced. The checkpoint also
// lists refused records until their dead letters are committed.
//
// # Large releases
//
// One record or watermark can make millions of results due, such as closed windows. A task passes on 1,024 at
// once, and the rest in steps between which it commits.
//
// Until the release has ended, the task takes no more input and fires no timer, watermarks stay behind it, and
// a bounded run does not end. A read_committed reader sees its results arrive over several transactions.
//
//   - An operator's results and their order do not depend on the steps, with one exception. If a record
//     reaches Suppress, or absorbs a closed session, before its key's turn has come, that key's result goes
//     first.
//   - What the releasing record gives on another branch of the topology can come before the later steps.
package operator
