// Package producer writes records to Kafka, with the settings and behaviour of Java's producer.
//
// It stands alone: a program that only produces needs no topology and links no store.
//
//   - [New] makes a [Producer] from settings with Kafka's names.
//   - [To] gives a [Writer], which sends Go values to one topic. [Producer.Send] sends bytes.
//   - Send returns once the record is buffered and reports to a callback; SendSync waits.
//   - With transactional.id, records go between [Producer.Begin] and [Producer.Commit].
//   - [Producer.Metrics] shows what each topic and acks level costs.
//
// Keys land on the partitions that Java's producer picks.
//
// # Records
//
//   - A record may take the smaller of max.request.size and buffer.memory, as it is encoded. Its framing takes
//     about 76 bytes, and 2 or more for each header.
//   - A record's partition is chosen by its Partition field, else by the [Partitioner] option, else by
//     partitioner.class. By default, records with a null key fill a batch for one partition, then the next.
//
// # Where it differs from Java
//
//   - batch.size: it triggers a send, but is not a limit. Records that arrive in a burst, or while earlier
//     requests are unanswered, join one larger batch, up to max.request.size or the topic's max.message.bytes.
//     With 0, each record is a batch of its own.
//   - max.request.size: the topic's max.message.bytes is read on first use, and applies before compression.
//     Raising it needs a new producer. Without the right to describe the topic's configuration, one batch for
//     each partition is in flight at a time, and a batch that is too large is split.
//   - linger.ms: more than a minute acts as a minute.
//   - max.in.flight.requests.per.connection: without idempotence, one request is in flight at a time unless
//     retries is 0, where Java lets a retry reorder records.
//   - buffer.memory: it covers bookkeeping too: 400 bytes for each call of Send.
//   - retries: failures to connect also use them up. With idempotence, a batch whose fate is unknown is
//     retried until delivery.timeout.ms. When a batch fails for good, so do the records behind it in its
//     partition.
//   - retry.backoff.ms: it does not grow.
//   - delivery.timeout.ms: when one record runs out of time the producer reconnects, and every unacknowledged
//     record fails with it. Records for a deleted topic fail after about 10 seconds.
//   - compression.type: a batch that would not shrink is sent uncompressed.
//   - Timestamps: they must lie in the years 1970 to 2262. A receipt has the time that was sent, even on a
//     LogAppendTime topic.
//
// A record that fails to encode also keeps its transaction from committing. After a transaction's timeout, or
// a commit with no answer, Java's producer can go on, but this one must be replaced.
package producer
