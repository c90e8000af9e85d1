// Package produce is the one Kafka producer, which the public producer and the engine both wrap.
//
// A record is encoded once, into the batch that carries it to the broker. Send does that in its partition's
// [queue]; a caller that must keep records for a while builds a [Batch], which joins the queue whole. This
// package numbers, sends, retries and splits the batches, and runs transactions that never commit after a
// failed record. franz-go supplies connections, security and the way to coordinators; its own producer takes
// records only one at a time. A [session] is one such client's life: whenever what brokers hold is in doubt,
// it is replaced rather than repaired.
//
// # Batches and sequence numbers
//
// Only a batch's header is left for the send: the producer's id, a sequence number and the checksum. A task's
// batch joins its partition's queue whole, unless it is so small that its records had better join the queue's
// last batch.
//
// A partition has several batches in flight only after its leader has taken one, since a broker that does not
// know a producer accepts any sequence number. After a failure the producer waits for every answer, and sends
// again from the oldest batch. A sequence number that a broker may have seen is never given to other records:
// the producer takes a new id or epoch instead.
package produce
