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
// Keys land on the partitions that Java's producer picks. docs/producer.md lists the settings,
// and where the two producers differ.
package producer
