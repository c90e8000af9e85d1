// Package record holds the plain data that passes between the network, tasks and stores.
package record

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/freshet-go/freshet/serde"
)

// AnyPartition leaves the choice of a record's partition to the producer.
const AnyPartition = -1

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// LegalTopic reports whether Kafka allows name as a topic's.
func LegalTopic(name string) bool { return topicName.MatchString(name) && name != "." && name != ".." }

// TopicPartition names one partition of a topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (tp TopicPartition) String() string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// Position names one record of a partition.
type Position struct {
	TopicPartition
	Offset int64
}

// Record is a record as a partition holds it. A nil key or value is null, which differs from empty.
type Record struct {
	Key, Value []byte
	Headers    []serde.Header
	Time       int64 // epoch milliseconds
	Offset     int64
}

// HeaderBytes is the memory that decoded headers take.
func HeaderBytes(headers []serde.Header) int {
	const each = 40
	size := each * len(headers)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Outgoing is a record on its way to a topic.
type Outgoing struct {
	TopicPartition
	Key, Value []byte
	Headers    []serde.Header
	Time       int64    // epoch milliseconds; negative means the producer's clock
	Origin     Position // the input record that caused it, if any
}

// Commit is what a group stores for one input partition.
type Commit struct {
	Offset   int64 // of the next record to process
	Metadata string
	Epoch    Epoch // of the record before Offset
}

// Epoch is the leader epoch that a record was written in. Given an offset with its epoch, a broker
// can tell whether its log is still the one that was read. The zero value is unknown.
type Epoch int32

// EpochOf reads an epoch as the protocol has it, where -1 is unknown.
func EpochOf(wire int32) Epoch { return Epoch(max(wire, -1) + 1) }

// Wire is the inverse of EpochOf.
func (e Epoch) Wire() int32 { return int32(e) - 1 }

// Chunk is a run of one partition's records, in offset order, decoded as they are read.
// It holds no transaction markers and no aborted records. One goroutine reads it at a time.
type Chunk interface {
	// Next overwrites r with the next record, and reports false after the last one. The bytes
	// and headers that r points to are never reused, but keeping them keeps the whole chunk alive.
	Next(r *Record) (bool, error)
	// End is the offset that follows the chunk, past any markers and gaps at its end.
	End() int64
	// Release says that the chunk has been read, so that more may be fetched.
	Release()
}

// ErrPause is what a [Pausing] chunk's Next returns at a good moment for other work: after each
// megabyte of a large batch, and at its end. The next call goes on.
var ErrPause = errors.New("a pause in a large batch")

// Pausing is a Chunk whose batches may be larger than its partition's share of memory.
type Pausing interface {
	// InLargeBatch reports whether it is partway through such a batch, and so holds room that others need.
	InLargeBatch() bool
}
