package record

import "encoding/binary"

// PartitionFor returns the partition that Java's producer picks for a key among n.
func PartitionFor(key []byte, n int32) int32 { return int32((murmur2(key) & 0x7fffffff) % uint32(n)) }

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed. franz-go has it only behind a partitioner
// interface, which would cost an allocation for each record.
func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint32(b) << (8 * i & 31)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
