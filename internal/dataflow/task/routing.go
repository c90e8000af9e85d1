package task

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// OriginHeader comes last in a routed record. It has the partition and the offset that it was copied
// from, and its event time.
const OriginHeader = "freshet.origin"

const originBytes = 4 + 8 + 8

// Placer returns the partition, among n, of a record that has a key.
type Placer func(r *record.Record, n int32) (int32, error)

// Router returns a source that copies records as they are into a topic with n partitions. decode only
// dates them. With no key, or if place is nil, a record keeps its partition's number, modulo n.
// A compacted topic takes no record without a key, which its table would drop anyway.
func (op *Op) Router(decode Source, topic string, n int32, place Placer, compacted bool) Source {
	return &router{decode, op, topic, n, place, compacted}
}

type router struct {
	Source
	op         *Op
	topic      string
	partitions int32
	place      Placer
	compacted  bool
}

func (s *router) Emit(time int64) {
	r, from := s.op.origin.raw, s.op.Position()
	if r.Key == nil && s.compacted {
		s.op.Drop(NullKey)
		return
	}
	to := record.TopicPartition{Topic: s.topic, Partition: from.Partition % s.partitions}
	if r.Key != nil && s.place != nil {
		var err error
		if to.Partition, err = s.place(r, s.partitions); err != nil {
			s.op.Reject(Processing, err)
			return
		}
	}
	origin := binary.BigEndian.AppendUint32(make([]byte, 0, originBytes), uint32(from.Partition))
	origin = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(origin, uint64(from.Offset)), uint64(time))
	s.op.Produce(to, r.Key, r.Value, append(slices.Clip(r.Headers), serde.Header{Key: OriginHeader, Value: origin}), r.Time)
	s.op.Forwarded = 0 // The source counts the record when it reads the copy.
}

// takeOrigin makes the head of a routed input the record that its router read.
func (in *Input) takeOrigin() {
	in.copied = record.Position{TopicPartition: in.TopicPartition, Offset: in.head.Offset}
	last := len(in.head.Headers) - 1
	if last < 0 || in.head.Headers[last].Key != OriginHeader || len(in.head.Headers[last].Value) != originBytes {
		return
	}
	origin := in.head.Headers[last].Value
	in.copied.Topic, in.copied.Partition, in.copied.Offset = in.From, int32(binary.BigEndian.Uint32(origin)), int64(binary.BigEndian.Uint64(origin[4:]))
	if in.head.Headers = in.head.Headers[:last:last]; last == 0 {
		in.head.Headers = nil
	}
}

// SourcePosition is Position as users know it: for a routed record, its place in the input topic.
func (t *Task) SourcePosition() record.Position {
	if t.origin.copied != nil {
		return *t.origin.copied
	}
	return t.Position()
}

// Inherited returns a task's first commit, at an offset of a routed topic, given its last commit in the
// input. It has the same clocks and report, since others go by it until the task runs, and no stamp.
func Inherited(last record.Commit, routed string, offset int64) record.Commit {
	if last.Metadata == "" {
		return record.Commit{Offset: offset}
	}
	time, entries := DecodeMetadata(last.Metadata)
	kept, reports := map[string]int64{}, entry(entries, offsetEntry) == last.Offset
	for name, value := range entries {
		reported := strings.HasPrefix(name, heldPrefix) || slices.Contains([]string{watermarkEntry, reachedEntry, behindEntry, releasingEntry}, name)
		if !strings.HasPrefix(name, reportPrefix) || reports && reported {
			kept[name] = value
		}
	}
	if kept[baseEntry(routed)] = last.Offset; reports {
		kept[offsetEntry] = offset
	}
	return record.Commit{Offset: offset, Metadata: EncodeMetadata(time, kept)}
}

// Base returns the offset that a task had reached in an input when it began to read that through topic.
func Base(c record.Commit, topic string) int64 {
	_, entries := DecodeMetadata(c.Metadata)
	return entries[baseEntry(topic)]
}

func baseEntry(topic string) string { return hashedEntry("~b", topic) }
