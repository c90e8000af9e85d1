// Command handover shows that an app's state passes from Java Kafka Streams to Freshet and back.
// It is the program behind "make handover", and needs a JDK and Maven.
//
// On Apache Kafka and under exactly-once, Java processes a third of the input, Freshet the next, and Java the
// rest. The results must equal those of a Java app that runs throughout. The last line is topologies=N
// mismatches=N, where a mismatch is a topology with any fault.
//
// A table is compared by each key's last value, and a stream by every record with its timestamp. Freshet must
// also refuse to start beside Java, process exactly its own third, and use just Java's internal topics and its
// own record. The topologies all read Jackson values. Each is listed with the kind of names that Java gives
// it, and what else it covers:
//
//   - Count, with generated names. Repartition, topology.optimization=all.
//   - Hopping count, with given names. Repartition, group.protocol=streams.
//   - Session count, with generated names. Late records. Java runs without its cache, with which it merges
//     expired sessions until they are evicted.
//   - Suppress until closed, with generated names. Jackson aggregates, late records,
//     topology.optimization=all.
//   - Emit on close, with given names. Late records. Java runs without its cache.
//   - Stream-stream left join, with generated names. topology.optimization=all.
//   - The same, re-keyed, with given names. Repartition.
//   - Foreign-key join, with generated names. Source topics as changelogs, no result store. Java runs without
//     its cache; see below.
//   - Foreign-key left join, with given names. Java runs without its cache.
//
// With its cache, Java 4.4 can keep a foreign-key join's result for a right row that is gone. It answers a
// left row from the cached right row. If that row is new, and is deleted before the next commit, the cache
// passes on neither change, so nothing withdraws the answer. Java alone shows it: stop the app just after it
// has read a left row, write the right row with an earlier timestamp and its delete with a later one, and
// start it again. Both joins then keep the joined row; with statestore.cache.max.bytes=0 they withdraw it.
// Freshet answers only from rows that its cache has passed on, but it does not mend such a result that Java
// has left.
package main
