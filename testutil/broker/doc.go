// Package broker runs a one-node, Kafka-compatible broker inside the process, for
// tests and development. It is franz-go's kfake, with produce metrics added and
// the parts that can lose data turned off.
//
// It is not Kafka: it replicates nothing, has no security, and never compacts or
// expires a log, so a topic shrinks only by DeleteRecords or deletion.
//
// It also differs in these ways:
//
//   - It accepts some things that Kafka refuses: unknown topic settings, null keys on a compacted topic,
//     timestamps far in the future.
//   - When it refuses an acks=0 batch it logs a warning, where Kafka closes the connection.
//   - A request may be at most 100 MiB. A larger one, or one that is not Kafka's protocol, closes its
//     connection.
//
// # Restarts
//
// With [DataDir], records and group offsets survive both a clean stop and kill -9. After a kill, the next
// start reads every log, aborts the transactions that were open and fences every transactional producer,
// before it serves a client.
//
// These can still go wrong:
//
//   - After a kill, records removed by DeleteRecords can reappear.
//   - After a kill in the middle of a commit, the transaction can be committed in only some of its partitions.
//   - After a power cut, the latest writes can be lost, since they are not synced.
//
// # Produce metrics
//
// The broker meters what any client produces, for each topic and for each of its acks levels: 0, 1 and -1
// (all). It counts only batches that it appended, so a refused batch and the retry of an idempotent one add
// nothing. A batch of a transaction counts even if that is later aborted.
//
//   - BytesInPerSec, with the stem bytes_in in Prometheus, counts batch bytes as sent and compressed, with the
//     61-byte batch header.
//   - MessagesInPerSec, with the stem messages_in in Prometheus, counts records.
//   - ProduceRequestsPerSec, with the stem produce_requests in Prometheus, counts batches. As in Kafka, a
//     request for four partitions counts four.
//
// Each meter has a count and per-second rates averaged over 1, 5 and 15 minutes. Those move every five
// seconds, so they are zero for a series' first five.
//
// An acks series appears with its first batch, and is dropped after [AcksMetricsIdle] without one. Its next
// batch starts it from zero. Totals last as long as the process, so a topic's acks series sum to its total
// until one of them expires.
//
// /metrics/kafka has one line for each meter. That of an acks series has the label ack.
//
// /metrics is Prometheus text. Totals and acks series are separate families, so a sum over one counts nothing
// twice.
//
//   - freshet_broker_topic_STEM_total is a counter by topic.
//   - freshet_broker_topic_STEM_per_second is a gauge by topic and window (1m, 5m, 15m).
//   - freshet_broker_acks_STEM_total is a counter by topic and acks.
//   - freshet_broker_acks_STEM_per_second is a gauge by topic, acks and window.
package broker
