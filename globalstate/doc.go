// Package globalstate keeps a local copy of whole topics, and serves typed reads from it.
//
// A [Manager] needs no topology and joins no consumer group. Declare each topic with [NewTable],
// then call [Manager.Load] for a copy as of now, or [Manager.Run] to keep it up to date. State is
// kept under state.dir if that is set, and the next start resumes from there; otherwise it is
// kept in memory.
//
// # Failures
//
//   - A broker is down or hung, or a partition has no leader: the lookup times out. After its last attempt the
//     error is a [*TimeoutError].
//   - The topic is missing: the load fails after 200 ms, the time allowed for brokers to learn of a new topic.
//   - A login, certificate or authorization is refused: the load fails without a retry.
//   - A partition stops short of its end: the load fails after task.timeout.ms, naming topic, partition and
//     offset. Updates to partitions that are already loaded are not progress.
//   - In an app, the function of BuildGlobal fails or panics: the load stops, naming topic, partition and
//     offset. Writes since the last commit are undone.
//   - The context ends: the wait ends at once. What was read is kept.
//   - An outage after the load: reads go on with the values at hand, and updates resume when the brokers do.
//   - After the load, the topic is recreated, truncated or purged past the position, or compaction may have
//     dropped a deletion that the table has not seen: Run fails and reads return its error. The next start
//     reloads the table.
//
// # Transactions
//
// A table shows only committed records, and a load ends at the last stable offset. An open transaction does
// not hold up the load: its records, and those behind it, appear when it ends. With
// isolation.level=read_uncommitted, which is Java's default, a table also shows the records of open and
// aborted transactions.
//
// # Local state
//
// Without state.dir, a standalone manager keeps its tables in memory, outside any budget. With it, they are in
// <state.dir>/global@<application.id> (global@default if there is no id), which one process can use at a time.
// Half of memory.max.bytes then goes to the store engine, and the rest to fetched records, uncommitted writes
// and their garbage.
//
// Each partition's offset changes atomically with the data, so a restart applies every record exactly once. A
// table is emptied and loaded from the start, with a warning, if:
//
//   - its topic was deleted and created again;
//   - a stored offset lies outside the log, or the log has diverged before it;
//   - compaction has removed records that it has not read, and it was last up to date longer ago than the
//     topic's delete.retention.ms. Without the DescribeConfigs ACL on the topic, that is taken to be a day;
//   - isolation.level has changed, unless it is now the default and the topic has lost its oldest records;
//   - the directory is damaged.
//
// # Limits
//
//   - A backlog is applied in order of its timestamps, across partitions. So if a key has moved to another
//     partition, its later record wins. Live updates are applied as they arrive.
//   - Partitions added to the topic are found within metadata.max.age.ms (5 minutes).
//   - A batch may decompress to at most 128 MiB. Message formats from before Kafka 0.11 are refused.
package globalstate
