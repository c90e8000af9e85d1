package record

import (
	"hash/crc32"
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

// PartitionersFor returns those that put the key in that partition among n.
func PartitionersFor(key []byte, partition, n int32) (fit Partitioners) {
	fnv := uint32(2166136261)
	for _, b := range key {
		fnv = (fnv ^ uint32(b)) * 16777619
	}
	signed := int32(fnv) % n
	for i, p := range [len(partitionerNames)]int32{
		PartitionFor(key, n), max(signed, -signed), int32(fnv&0x7fffffff) % n, int32(crc32.ChecksumIEEE(key) % uint32(n)),
	} {
		if p == partition {
			fit |= 1 << i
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
