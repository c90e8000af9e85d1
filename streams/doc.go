// Package streams builds and runs stream processing apps on Kafka.
//
// A [Builder] collects a topology: [From] and [FromTable] read topics, operators derive one
// [Stream] or [Table] from another, and [Stream.To] writes a topic. [New] makes an [App] of it.
// Start that app as many times as you like: the instances share its partitions.
//
// # Conventions
//
// An operator that keeps the key and value types is a method. One that changes them is a function
// that takes the stream first. Whatever owns a store or a topic takes a name, which must stay the
// same for as long as the state matters. Mistakes in a topology are all reported by [Builder.Build].
//
// Callbacks take the key first. Tasks run them side by side, so a callback that shares memory
// must guard it. An error or a panic in one becomes a [*RecordError], which the settings
// errors.decode.policy, errors.processing.policy and errors.produce.policy fail on, skip or
// dead-letter.
//
// # Nulls
//
// A null key reads as the zero value, and stays null until an operator sets a key. A callback sees
// a null value only if its type is a [serde.Optional], as with [serde.Nullable]. Otherwise value
// mappers and plumbing pass the null on, and operators that need the value drop the record and
// count it.
//
// # Serdes
//
// Where a key or value is stored or repartitioned, its serde is the one given by [KeySerde] or [ValueSerde],
// else the one inherited from upstream, else the [DefaultSerde] for its type, else the built-in one, else JSON
// under [DefaultJSON].
//
// # Order
//
// A task takes the record with the lowest timestamp among the heads of its partitions. It waits for a
// partition that has records on the broker, and for an empty one up to max.task.idle.ms.
//
// # Partition counts
//
// A repartition topic takes the count that [Partitions] gives, that of what it is joined with, or the one that
// it already has; these must agree. With none of them, it takes that of the tasks that write it.
package streams
