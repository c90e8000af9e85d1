// Package cluster is an app's dealings with Kafka other than records: its topics, its group's
// offsets, its membership of the group, and the work of the group's leader.
//
// # Rebalances
//
// Rebalances are cooperative. A task is never handed from one member to another within a round: its owner
// commits, closes it and rejoins, and the next round gives it away. A stateful task moves only once a copy on
// its next owner is within acceptable.recovery.lag, and that copy asks for the rebalance as soon as it is.
// Tasks that stay do not stop. A slow task stays claimed until it has closed, and the others move without it.
//
// Members send the shape of their topology: sources, internal topics, and the names and kinds of stores. One
// whose shape differs from the running ones' is refused. Stateless steps are no part of it, and so can change
// in a rolling deploy.
//
// Two releases can share a group. A member's claim and the leader's grant are JSON objects with a version,
// inside the consumer protocol's envelope. A later release may add fields to either, and entries to the commit
// metadata: earlier ones ignore the fields and carry the entries along. Tests pin these bytes and the wording
// of the shape.
//
// The broker keeps all claims and grants in one record of at most a megabyte. So a member also offers the
// protocol freshet-compact, which the broker picks once no member of release 6c079aa is left. Under it, a
// member's part grows only with its own tasks.
//
// That protocol avoids repeating these for each member:
//
//   - The shape: a digest stands for it. A member that is refused is sent the leader's lines.
//   - Who holds what: in a large group, a member has the broker describe the group when a query or the monitor
//     first asks.
//   - Topics' names: grants give counts in the order of the names. Only the leader subscribes to a long list,
//     which keeps the offsets from expiring.
//   - Assigned partitions, which only tools read: left out if the record has no room.
//
// Claims and grants of 384 bytes or more are compressed with zlib.
//
// # Partition counts
//
// A sub-topology with state has as many tasks as its changelogs have partitions. For an input with another
// count, graph.Plan adds a sub-topology of routers, which copy it to a topic with that many. Their number
// divides every count, so each key stays with one router, and each routed partition has one writer. A router
// merges its partitions by event time, and its reader takes the copy as it took the input.
//
// The leader finds the partitioner from samples of the input and the changelogs, and keeps it in the app's
// manifest. When partitions are to change tasks, it grants nothing until every member has given its tasks up.
// The input's offsets then pass to the routers. First, each task that read it commits its clocks and its
// lineage stamp in the routed topic, and routers wait for that.
//
// # Purging
//
// A task's owner purges at each repartition.purge.interval.ms, and when it stops. It deletes only what a
// commit has made needless, and only from the app's own topics. If the app also reads one of its changelogs,
// what it has yet to read stays.
//
// The changelog of a window or join store keeps a record for windowstore.changelog.additional.retention.ms
// longer than the store does. Within that time, a standby that is behind need not start again, and a restore
// finds the windows that a longer retention asks for. A changelog does not shrink while event time stands
// still.
//
// Purging needs the Delete ACL. A purge that fails is logged and tried again, and the topic grows meanwhile.
//
// # Internal topics' settings
//
// Each instance compares the existing topics with the settings in docs/operations.md and the user's, and
// changes those that differ. That covers the cleanup policy, retention, compaction lag, and the type and
// limits of timestamps. These cases get no change:
//
//   - The change is refused, and the topic can lose records or their timestamps: the app stops, and gives the
//     command that makes the change.
//   - The change is refused, and nothing can be lost: a warning, with the command.
//   - A changelog that should only be compacted has delete in its policy, and has lost records: the app stops,
//     and changes nothing.
//   - The app lacks the DescribeConfigs ACL: it runs, and logs the topics that it could not check.
//
// A versioned changelog gets a min.compaction.lag.ms of its history plus a day, for Java. The routed input of
// a table with SourceAsChangelog is compacted. The user's topic.retention.ms is raised to what a window or
// join store needs.
package cluster
