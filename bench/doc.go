// Command bench runs Freshet and a peer in turn, as whole processes, on the same input and broker. The peer is
// Java Kafka Streams, Flink, or Freshet's last release. It needs Linux, a JDK and Maven. docs/performance.md
// describes the method.
//
// Besides the workloads, -only takes latency, idle, scaling, timers, async and watermarks. A small -scale
// times the JVMs before their code is compiled. It checks the outputs, but its ratios mean nothing.
//
// Results are merged into bench/out after each workload. results.json is {workload: {"freshet": {...}, "java":
// {...}, "floor": {...}}}, with records_per_s, records_per_cpu_s and peak_rss_mb. nexmark.json is the same by
// query, for freshet, flink-rocksdb and flink-heap, and checks.json has the rest.
//
// # Against the last release
//
// make bench AGAINST=release builds 6c079aa from the repository's history, and runs it and today's code in
// turn, with the settings that Java gets. It covers the workloads, latency, and some rows of the other tables,
// under both guarantees. A row is slower if the median of three pairs is under 0.9 of the release's speed, per
// CPU-second or per second. The last line counts them, as in rows=30 slower=0.
//
// The inputs are cut so that a run lasts a second or two. To look closer at a row, use ONLY=keys RUNS=7
// SCALE=10.
package main
