package task

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

const (
	// A round of sampling ends with roundSamples, or with leastSamples once it has taken longRound milliseconds.
	roundSamples, leastSamples = 256, 32
	shortRound, longRound      = 1000, 5000
	maxStride                  = 1 << 14
	keySlots, maxKeyBytes      = 32, 128
	// hotShare is the share of a partition's records from which a key is hot.
	hotShare = 0.1
)

// HotKey is a key that had a large share of an input's records, in a sample that ended at a wall-clock time.
type HotKey struct {
	// Key is cut at 128 bytes.
	Key   string
	Share float64
	At    int64
}

// keySampler finds an input's most frequent keys, by the Space-Saving algorithm. It looks at a few
// hundred records a second at most, with random gaps so that no pattern in the input can mislead it.
type keySampler struct {
	// skip counts down the records before the next sample, and stride is the mean gap.
	skip, stride int32
	samples      int
	began        int64
	slots        []keySlot
	hot          []HotKey // never changed in place
}

type keySlot struct {
	hash uint64
	// count includes what the slot's earlier keys had, and own does not. key is kept once it has repeated.
	count, own int
	key        string
}

func (s *keySampler) sample(key []byte, now int64) {
	if s.samples++; s.samples == 1 {
		s.began, s.stride = now, max(1, s.stride)
	}
	if key != nil {
		s.count(key)
	}
	if took := now - s.began; s.samples == roundSamples || (s.samples >= leastSamples && took >= longRound) {
		s.endRound(now, took)
	}
	s.skip = rand.Int32N(2*s.stride - 1)
}

func (s *keySampler) count(key []byte) {
	hash, least := xxhash.Sum64(key), 0
	for i := range s.slots {
		if slot := &s.slots[i]; slot.hash == hash {
			if slot.count, slot.own = slot.count+1, slot.own+1; slot.own == leastSamples/8 {
				slot.key = shorten(key)
			}
			return
		} else if slot.count < s.slots[least].count {
			least = i
		}
	}
	if len(s.slots) < keySlots {
		s.slots = append(s.slots, keySlot{hash: hash, count: 1, own: 1})
	} else {
		s.slots[least] = keySlot{hash: hash, count: s.slots[least].count + 1, own: 1}
	}
}

// shorten cuts a long key, and text between two characters.
func shorten(key []byte) string {
	if len(key) <= maxKeyBytes {
		return string(key)
	}
	end := maxKeyBytes
	for end > maxKeyBytes-utf8.UTFMax && !utf8.RuneStart(key[end]) {
		end--
	}
	return string(key[:end])
}

func (s *keySampler) endRound(now, took int64) {
	s.hot = nil
	for _, slot := range s.slots {
		if share := float64(slot.own) / float64(s.samples); share >= hotShare {
			s.hot = append(s.hot, HotKey{slot.key, share, now})
		}
	}
	slices.SortFunc(s.hot, func(a, b HotKey) int { return cmp.Compare(b.Share, a.Share) })
	if took < shortRound {
		s.stride = min(2*s.stride, maxStride)
	} else if took >= longRound {
		s.stride = max(1, s.stride/4)
	}
	s.samples, s.slots = 0, s.slots[:0]
}

// slowDown follows a fall in the input's rate, which would otherwise leave a round unfinished for hours.
func (s *keySampler) slowDown(now int64) {
	if s.stride > 1 && now-s.began > 2*longRound {
		s.stride, s.skip, s.samples, s.slots = 1, 0, 0, s.slots[:0]
	}
}
