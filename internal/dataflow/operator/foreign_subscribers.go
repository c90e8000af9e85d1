package operator

import (
	"bytes"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// A foreign key's subscriptions are listed once about listAfter have been deleted.
	listAfter = 64
	// maxLists bounds the lists, and maxListBytes each, in which a key takes listedKeyBytes beside its own.
	maxLists, maxListBytes, listedKeyBytes = 8, 32 << 10, 32
)

// subscribers finds a foreign key's subscriptions in their store. A scan pays for each deleted one that it
// passes, so where rows come and go, the keys of those that are left are listed in memory.
type subscribers struct {
	part *state.Partition
	// deleted counts, by a hash of the foreign key.
	deleted [256]uint8
	lists   []*subscriberList // the last one used comes first
}

// subscriberList has, in order, all the store's keys that start with prefix.
type subscriberList struct {
	prefix []byte
	keys   [][]byte
	bytes  int
}

func (s *subscribers) deletedUnder(prefix []byte) *uint8 {
	return &s.deleted[uint8(xxhash.Sum64(prefix))]
}

func (s *subscribers) indexOf(prefix []byte) int {
	return slices.IndexFunc(s.lists, func(l *subscriberList) bool { return bytes.Equal(l.prefix, prefix) })
}

// changed follows the write or the deletion of a key, which starts with its foreign key's prefix.
func (s *subscribers) changed(prefix, key []byte, stored bool) {
	n := s.indexOf(prefix)
	if n < 0 {
		if !stored {
			count := s.deletedUnder(prefix)
			*count = min(*count+1, listAfter)
		}
		return
	}
	l := s.lists[n]
	switch i, listed := slices.BinarySearchFunc(l.keys, key, bytes.Compare); {
	case listed && !stored:
		l.keys, l.bytes = slices.Delete(l.keys, i, i+1), l.bytes-len(key)-listedKeyBytes
	case stored && !listed && !l.insert(i, key):
		s.lists = slices.Delete(s.lists, n, n+1)
	}
}

// insert reports false if the list has no room.
func (l *subscriberList) insert(i int, key []byte) bool {
	l.keys, l.bytes = slices.Insert(l.keys, i, bytes.Clone(key)), l.bytes+len(key)+listedKeyBytes
	return l.bytes <= maxListBytes
}

// of yields the stored values under a foreign key's prefix, in the order of their keys. The loop must not write.
func (s *subscribers) of(prefix []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if n := s.indexOf(prefix); n >= 0 {
			l := s.lists[n]
			s.lists = slices.Insert(slices.Delete(s.lists, n, n+1), 0, l)
			for _, key := range l.keys {
				if stored, ok := s.part.Get(key); !ok || !yield(stored) {
					return
				}
			}
			return
		}
		var l *subscriberList
		if count := s.deletedUnder(prefix); *count == listAfter {
			l, *count = &subscriberList{prefix: bytes.Clone(prefix)}, 0
		}
		for key, stored := range s.part.Scan(prefix, layout.PrefixEnd(prefix), false) {
			if l != nil && !l.insert(len(l.keys), key) {
				l = nil
			}
			if !yield(stored) {
				return
			}
		}
		if l != nil {
			s.lists = slices.Insert(s.lists[:min(len(s.lists), maxLists-1)], 0, l)
		}
	}
}
