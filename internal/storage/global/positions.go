package global

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"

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
	offsets       []int64 // of each partition's next record
}

// encode gives the topic ID, an isolation byte, a 32-bit count, the offsets and the topic's name.
func (p positions) encode() []byte {
	b := append(make([]byte, 0, 21+8*len(p.offsets)+len(p.topic)), p.topicID[:]...)
	if b = append(b, 0); p.readCommitted {
		b[16] = 1
	}
	b = binary.BigEndian.AppendUint32(b, uint32(len(p.offsets)))
	for _, offset := range p.offsets {
		b = binary.BigEndian.AppendUint64(b, uint64(offset))
	}
	return append(b, p.topic...)
}

func decodePositions(b []byte) (p positions, ok bool) {
	if len(b) < 21 || int64(binary.BigEndian.Uint32(b[17:]))*8 > int64(len(b)-21) {
		return p, false
	}
	p.topicID, p.readCommitted, p.offsets = [16]byte(b), b[16] == 1, make([]int64, binary.BigEndian.Uint32(b[17:]))
	for i := range p.offsets {
		p.offsets[i] = int64(binary.BigEndian.Uint64(b[21+8*i:]))
	}
	p.topic = string(b[21+8*len(p.offsets):])
	return p, true
}

func fingerprint(encoded []byte) [16]byte {
	sum := sha256.Sum256(encoded)
	return [16]byte(sum[:])
}

func (p positions) checkpoint(encoded []byte) state.Checkpoint {
	c := state.Checkpoint{TopicID: fingerprint(encoded)}
	for _, offset := range p.offsets {
		c.Offset += offset
	}
	return c
}

// mismatch says why data at p is of no use with a topic as it is now, or "" if it is.
func (p positions) mismatch(now positions, starts, ends []int64) string {
	switch {
	case p.topic != now.topic:
		return "it holds topic " + p.topic
	case p.topicID != now.topicID, len(p.offsets) > len(ends):
		return "the topic was deleted and created again"
	case p.readCommitted != now.readCommitted:
		return "isolation.level has changed"
	}
	for i, offset := range p.offsets {
		if offset < starts[i] || offset > max(starts[i], ends[i]) {
			return fmt.Sprintf("its offset %d of partition %d is outside the log, which runs from %d to %d", offset, i, starts[i], ends[i])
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
