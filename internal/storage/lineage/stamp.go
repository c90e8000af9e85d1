package lineage

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// ID is a hash of a cluster's or a topic's ID, short enough for commit metadata. Zero is unknown.
type ID uint32

func hash(text string) uint32 { return uint32(xxhash.Sum64String(text)) }

// ClusterID hashes a cluster's ID.
func ClusterID(id string) ID { return ID(max(hash(id), 1)) }

// TopicID hashes a topic's ID. Brokers before Kafka 2.8 give none.
func TopicID(id [16]byte) ID {
	if id == ([16]byte{}) {
		return 0
	}
	return ID(max(hash(string(id[:])), 1))
}

// Differs reports whether the two are known, and are not the same.
func (id ID) Differs(other [16]byte) bool {
	return id != 0 && other != [16]byte{} && id != TopicID(other)
}

// Mark is what a commit needs of one changelog partition.
type Mark struct {
	Topic ID
	// Offset follows the last record that was committed. Those before Floor are no longer needed.
	Offset, Floor int64
	// Last is the [Digest] of that record, or 0 if unknown. A log that was truncated can grow past Offset
	// again, and a producer is not told the leader epoch that would show it.
	Last uint32
}

// Digest tells a changelog record from others that could take its offset. It is never 0.
func Digest(key, value []byte) uint32 {
	return max(uint32(xxhash.Sum64(key)*31+xxhash.Sum64(value)), 1)
}

// Stamp is what a commit says of the history that it belongs to. The zero value says nothing.
type Stamp struct {
	// Cluster is where the commit was made. On another, its IDs, offsets and epochs mean nothing.
	Cluster ID
	input   int64
	marks   map[uint32]Mark // by the hash of the changelog's name
}

// The entries of commit metadata that hold a stamp.
const (
	offsetEntry  = "~:o"
	clusterEntry = "~:c"
	inputEntry   = "~:t"
	markEntry    = "~:l" // then the hashes of a changelog's name and ID
	floorEntry   = "~:f" // then the hash of its name
	lastEntry    = "~:k" // the same
)

// NewStamp returns the stamp for a commit in the input topic, by a task with those changelogs.
func NewStamp(cluster ID, topic string, topicID [16]byte, changelogs map[string]Mark) Stamp {
	s := Stamp{Cluster: cluster, input: inputName(topic)<<32 | int64(TopicID(topicID)), marks: make(map[uint32]Mark, len(changelogs))}
	clashes := map[uint32]int{}
	for name, mark := range changelogs {
		key := hash(name)
		if s.marks[key] = mark; clashes[key] > 0 {
			delete(s.marks, key) // Either could be taken for the other.
		}
		clashes[key]++
	}
	return s
}

// inputName tells whose ID an entry holds, after a release that merges a task's entries has carried it.
func inputName(topic string) int64 { return int64(hash(topic) >> 1) }

// Remade reports whether the commit was made in an earlier topic of that name.
func (s Stamp) Remade(topic string, id [16]byte) bool {
	return s.input>>32 == inputName(topic) && ID(s.input).Differs(id)
}

// SameInput reports whether two commits were made in one topic of one cluster.
func (s Stamp) SameInput(other Stamp) bool {
	return s.Cluster == other.Cluster && s.input == other.input
}

// Changelog returns the mark of the changelog with that name, if the commit has one.
func (s Stamp) Changelog(topic string) (Mark, bool) {
	mark, ok := s.marks[hash(topic)]
	return mark, ok && mark != Mark{}
}

// Precedes reports whether the marks show that this is the earlier of two commits of one task.
func (s Stamp) Precedes(other Stamp) bool {
	for key, own := range s.marks {
		if mark, ok := other.marks[key]; ok && own.Topic == mark.Topic && (own.Offset < mark.Offset || own.Floor < mark.Floor) {
			return true
		}
	}
	return false
}

// Merge combines the marks of two commits of one task. They differ only if one has left some out, or
// is of an input that the task did not read for a while. Either stamp may be changed.
func (s Stamp) Merge(other Stamp) Stamp {
	if s.Cluster == 0 {
		return other
	}
	for key, mark := range other.marks {
		own, ok := s.marks[key]
		switch {
		case !ok:
			s.marks[key] = mark
		case own.Topic == mark.Topic && s.Cluster == other.Cluster:
			if mark.Offset > own.Offset || mark.Offset == own.Offset && own.Last == 0 {
				own.Offset, own.Last = mark.Offset, mark.Last
			}
			own.Floor = max(own.Floor, mark.Floor)
			s.marks[key] = own
		default:
			s.marks[key] = Mark{} // Nothing shows which is the later.
		}
	}
	return s
}

// AddTo puts the stamp among the entries of a commit at offset, in place of any other. They may grow
// by room bytes, where each takes 12 and its name. What does not fit is left out, and so goes unchecked.
func (s Stamp) AddTo(entries map[string]int64, offset int64, room int) {
	for name := range entries {
		if slices.Contains([]string{offsetEntry, clusterEntry, inputEntry, markEntry, floorEntry, lastEntry}, name[:min(len(name), len(markEntry))]) {
			room += 12 + len(name)
			delete(entries, name)
		}
	}
	add := func(together map[string]int64) bool {
		for name := range together {
			room -= 12 + len(name)
		}
		if room >= 0 {
			maps.Copy(entries, together)
		}
		return room >= 0
	}
	if !add(map[string]int64{offsetEntry: offset, clusterEntry: int64(s.Cluster), inputEntry: s.input}) {
		return
	}
	keys := slices.Sorted(maps.Keys(s.marks))
	for _, key := range keys {
		mark := s.marks[key]
		together := map[string]int64{fmt.Sprintf("%s%08x%08x", markEntry, key, uint32(mark.Topic)): mark.Offset}
		if mark.Floor > 0 {
			together[fmt.Sprintf("%s%08x", floorEntry, key)] = mark.Floor
		}
		if !add(together) {
			return
		}
	}
	for _, key := range keys {
		if last := s.marks[key].Last; last != 0 {
			add(map[string]int64{fmt.Sprintf("%s%08x", lastEntry, key): int64(last)})
		}
	}
}

// ReadStamp takes the stamp from the entries of a commit at offset. If it was made for another
// offset, then Java, an earlier release or a tool has carried it along, and it is void.
func ReadStamp(entries map[string]int64, offset int64) (s Stamp, void bool) {
	if at, stamped := entries[offsetEntry]; !stamped || at != offset {
		return Stamp{}, stamped
	}
	s = Stamp{Cluster: ID(entries[clusterEntry]), input: entries[inputEntry], marks: map[uint32]Mark{}}
	for name, value := range entries {
		hashes, ok := strings.CutPrefix(name, markEntry)
		if !ok || len(hashes) != 16 {
			continue
		}
		if both, err := strconv.ParseUint(hashes, 16, 64); err == nil {
			s.marks[uint32(both>>32)] = Mark{Topic: ID(both), Offset: value, Floor: entries[floorEntry+hashes[:8]], Last: uint32(entries[lastEntry+hashes[:8]])}
		}
	}
	return s, false
}
