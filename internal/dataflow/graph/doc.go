// Package graph holds a topology: its nodes, their split into sub-topologies, the partition counts
// that follow from the input topics, and the wiring of a task.
//
// Nodes are untyped. Each has a function that makes its operator for a task, and there the types
// are asserted once, so that records pass by direct typed calls.
//
// # Where keys meet
//
// Build joins the sources whose keys must share a task into meetings. If a meeting has an internal topic, that
// topic's rule decides where each key belongs, and keys from elsewhere are checked against it. If not, the
// instance's tasks share a bounded sample of where they saw keys, and stop only on proof of a difference. A
// check sits as far upstream as all records still reach the meeting; where that is the source, an instance
// also samples every partition before it joins the group. Nothing is added to a path with one topic.
//
// What is checked when:
//
//   - Before an instance processes anything: the next 256 records of every partition, for up to 5 seconds. A
//     topic is left out if its records first pass a stream's Filter, Branch, FlatMapValues, JoinGlobal or
//     Process.
//   - When a task starts: the first 256 rows of each table that it restored.
//   - While it runs, against a repartition topic: every key.
//   - While it runs, among input topics: a task's first 4,096 records, then one in 64, against up to 4,096
//     keys of each topic that the instance has seen.
//
// So a few stray keys among input topics can go unnoticed. And if the first misplaced row lies beyond those
// samples, other tasks can commit misses until its own task reads it.
//
// One topic alone, records with a null key, and records that a Filter leaves out before the meeting are not
// checked.
//
// A windowed aggregate's rows are where their keys without the window are. A repartition topic of Windowed
// keys that meets one is placed in the same way, so that windows can be shifted and joined with the aggregate.
// Any other is placed by the whole key. Build refuses a topic that would have to serve both.
package graph
