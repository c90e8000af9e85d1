package operator

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// sentRowsKept is the least number of subscriptions that a task remembers.
const sentRowsKept = 8192

// sentRows remembers the latest rows that a task has subscribed, each with the hash of its value. To
// forget one costs at most another subscription, and a result that is repeated.
type sentRows struct{ recent, earlier map[uint64]struct{} }

func rowFingerprint(key []byte, h layout.RowHash) uint64 {
	return xxhash.Sum64(key) ^ binary.BigEndian.Uint64(h.Sum[:])
}

func (s *sentRows) add(key []byte, h layout.RowHash) {
	if len(s.recent) >= sentRowsKept {
		clear(s.earlier)
		s.recent, s.earlier = s.earlier, s.recent
	}
	if s.recent == nil {
		s.recent = map[uint64]struct{}{}
	}
	s.recent[rowFingerprint(key, h)] = struct{}{}
}

func (s *sentRows) has(key []byte, h layout.RowHash) bool {
	_, recent := s.recent[rowFingerprint(key, h)]
	_, earlier := s.earlier[rowFingerprint(key, h)]
	return recent || earlier
}
