package record

import (
	"hash/crc32"
	"math/bits"
	"slices"
	"strings"
)

// Partitioners is a set of the partitioners that common clients use.
type Partitioners uint8

// AllPartitioners has every one that is known.
const AllPartitioners Partitioners = 1<<len(partitionerNames) - 1

var partitionerNames = [...]string{
	"murmur2 (Java, franz-go, Freshet)",
	"FNV-1a (Sarama, kafka-go's Hash)",
	"FNV-1a with the sign bit cleared (Sarama's reference partitioner)",
	"CRC32 (librdkafka)",
}

// PartitionerIDs are the names under which they are stored, the commonest first.
var PartitionerIDs = [len(partitionerNames)]string{"murmur2", "fnv1a", "fnv1a-positive", "crc32"}

// PartitionerNamed returns the set of the one with that ID, which is empty if there is none.
func PartitionerNamed(id string) Partitioners {
	if i := slices.Index(PartitionerIDs[:], id); i >= 0 {
		return 1 << i
	}
	return 0
}

// Place returns the partition among n in which the first of the set puts the key.
func (s Partitioners) Place(key []byte, n int32) int32 {
	switch bits.TrailingZeros8(uint8(s)) {
	case 1:
		signed := int32(fnv1a(key)) % n
		return max(signed, -signed)
	case 2:
		return int32(fnv1a(key)&0x7fffffff) % n
	case 3:
		return int32(crc32.ChecksumIEEE(key) % uint32(n))
	}
	return PartitionFor(key, n)
}

func fnv1a(key []byte) uint32 {
	hash := uint32(2166136261)
	for _, b := range key {
		hash = (hash ^ uint32(b)) * 16777619
	}
	return hash
}

// PartitionersFor returns those that put the key in that partition among n.
func PartitionersFor(key []byte, partition, n int32) (fit Partitioners) {
	for i := range partitionerNames {
		if one := Partitioners(1 << i); one.Place(key, n) == partition {
			fit |= one
		}
	}
	return fit
}

func (s Partitioners) String() string {
	var names []string
	for i, name := range partitionerNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "no known partitioner (a custom one, several, explicit partitions, or another partition count)"
	}
	return strings.Join(names, " or ")
}
