package global

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A store needs one offset for each partition, changed atomically with its data, but a checkpoint
// has room for only one. So the positions go to a meta value first, beside those of the last
// commit, and the data's checkpoint holds their hash. Whichever side of the commit a crash falls
// on, the checkpoint picks the positions that match the data. If it picks none, the store is
// loaded afresh.

// positions says what a store's data reflects.
type positions struct {
	topic         string
	topicID       [16]byte
	readCommitted bool
	partitions    []position
}

// position is one partition's part of a checkpoint.
type position struct {
	offset  int64
	epoch   record.Epoch
	current int64
}

// The bits of the byte that follows the topic ID. Format 1 has only the offset of each partition.
const readCommittedBit, longBit = 1, 2

// encode gives the topic ID, that byte, a 32-bit count, the partitions and the topic's name.
func (p positions) encode() []byte {
	be := binary.BigEndian
	b := append(make([]byte, 0, 21+20*len(p.partitions)+len(p.topic)), p.topicID[:]...)
	if b = append(b, longBit); p.readCommitted {
		b[16] |= readCommittedBit
	}
	b = be.AppendUint32(b, uint32(len(p.partitions)))
	for _, at := range p.partitions {
		b = be.AppendUint64(be.AppendUint32(be.AppendUint64(b, uint64(at.offset)), uint32(at.epoch.Wire())), uint64(at.current))
	}
	return append(b, p.topic...)
}

func decodePositions(b []byte) (p positions, ok bool) {
	if len(b) < 21 {
		return p, false
	}
	be, long, size := binary.BigEndian, b[16]&longBit != 0, 8
	if long {
		size = 20
	}
	count, rest := be.Uint32(b[17:]), b[21:]
	if int64(count)*int64(size) > int64(len(rest)) {
		return p, false
	}
	p.topicID, p.readCommitted, p.partitions = [16]byte(b), b[16]&readCommittedBit != 0, make([]position, count)
	for i := range p.partitions {
		at := &p.partitions[i]
		if at.offset = int64(be.Uint64(rest)); long {
			at.epoch, at.current = record.EpochOf(int32(be.Uint32(rest[8:]))), int64(be.Uint64(rest[12:]))
		}
		rest = rest[size:]
	}
	p.topic = string(rest)
	return p, true
}

func fingerprint(encoded []byte) [16]byte {
	sum := sha256.Sum256(encoded)
	return [16]byte(sum[:])
}

func (p positions) checkpoint(encoded []byte) state.Checkpoint {
	c := state.Checkpoint{TopicID: fingerprint(encoded)}
	for _, at := range p.partitions {
		c.Offset += at.offset
	}
	return c
}

// mismatch says why data at p is of no use with a topic as it is now, or "" if nothing shows
// that yet. A listed end may be stale, so only the replay can find an offset to be past it.
func (p positions) mismatch(now positions, starts []int64) string {
	switch {
	case p.topic != now.topic:
		return "it holds topic " + p.topic
	case p.topicID != now.topicID, p.topicID == [16]byte{} && len(p.partitions) > len(starts):
		return "the topic was deleted and created again"
	case p.readCommitted != now.readCommitted:
		return "isolation.level has changed"
	}
	for i, at := range p.partitions {
		if i < len(starts) && at.offset < starts[i] {
			return fmt.Sprintf("its offset %d of partition %d is outside the log, which starts at %d", at.offset, i, starts[i])
		}
	}
	return ""
}

func (s *store) metaName() string { return "global/" + s.Name }

// savePositions stores the positions of the commit that is about to be made.
func (s *store) savePositions(next []byte) error {
	if s.Part.InMemory() {
		return nil
	}
	both, err := json.Marshal([][]byte{s.saved, next})
	if err != nil {
		return err
	}
	return s.db.SetMeta(s.metaName(), both)
}

// loadPositions returns the positions of the committed data, if they are known.
func (s *store) loadPositions() (p positions, ok bool, err error) {
	candidates := [][]byte{s.saved}
	if !s.Part.InMemory() {
		meta, err := s.db.Meta(s.metaName())
		if err != nil {
			return p, false, err
		}
		if json.Unmarshal(meta, &candidates) != nil {
			candidates = nil
		}
	}
	s.saved = nil
	checkpoint, _ := s.Part.Checkpoint()
	for _, encoded := range candidates {
		if fingerprint(encoded) == checkpoint.TopicID {
			s.saved = encoded
		}
	}
	p, ok = decodePositions(s.saved)
	return p, ok, nil
}

// forgetPositions makes the next load start afresh. The data stays readable until then.
func (s *store) forgetPositions() error {
	s.saved = nil
	return s.savePositions(nil)
}
