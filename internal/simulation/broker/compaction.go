package broker

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Setting returns one of a topic's own settings, or "".
func (c *Cluster) Setting(topic, name string) string {
	if info := c.TopicInfo(topic); info != nil && info.Configs[name] != nil {
		return *info.Configs[name]
	}
	return ""
}

func (c *Cluster) duration(topic, name, otherwise string) time.Duration {
	ms, err := strconv.ParseInt(cmp.Or(c.Setting(topic, name), otherwise), 10, 64)
	must(err)
	return time.Duration(ms) * time.Millisecond
}

// Compact cleans a topic as its settings allow, and counts what it has removed. A tombstone goes once
// delete.retention.ms has passed since the cleaning that first met it.
func (c *Cluster) Compact(topic string) (records, tombstones int) {
	info := c.TopicInfo(topic)
	if info == nil || !strings.Contains(c.Setting(topic, "cleanup.policy"), "compact") {
		return 0, 0
	}
	life, lag := c.duration(topic, "delete.retention.ms", "86400000"), c.duration(topic, "min.compaction.lag.ms", "0")
	for _, p := range c.PartitionInfos(topic) {
		all, _ := c.Read(topic, p.Partition, 0)
		if young := slices.IndexFunc(all, func(r *kgo.Record) bool { return lag > 0 && time.Since(r.Timestamp) < lag }); young >= 0 {
			all = all[:young]
		} else {
			all = all[:max(len(all)-1, 0)] // The last segment is never cleaned.
		}
		c.alter(info, p.Partition, func(l *log) {
			later := map[string]bool{}
			for _, r := range slices.Backward(all) {
				switch met, again := l.tombstones[r.Offset]; {
				case later[string(r.Key)]:
					l.removed[r.Offset] = true
					records++
				case again && time.Since(met) >= life:
					l.removed[r.Offset] = true
					tombstones++
				case r.Value == nil && !again:
					l.tombstones[r.Offset] = time.Now()
				}
				later[string(r.Key)] = true
			}
		})
	}
	return records, tombstones
}

// batches returns the batches of one of kfake's answers as this log has them. One that compaction
// has emptied is left out, unless a reader would then not get past it.
func (l *log) batches(data []byte) []byte {
	out, emptied := []byte{}, []byte(nil)
	for len(data) > 0 {
		var b kmsg.RecordBatch
		size := 12 + binary.BigEndian.Uint32(data[8:])
		must(b.ReadFrom(data[:size]))
		if data = data[size:]; l.isCut(b.FirstOffset) {
			continue
		}
		b.FirstOffset = l.shown(b.FirstOffset)
		if encoded := l.compacted(&b); b.NumRecords > 0 {
			out, emptied = append(out, encoded...), nil
		} else {
			emptied = encoded
		}
	}
	return append(out, emptied...)
}

// compacted takes the removed records out of a batch, and encodes it.
func (l *log) compacted(b *kmsg.RecordBatch) []byte {
	const codecBits, atCRC, afterCRC = 7, 17, 21
	all := b.Records
	if codec := kgo.CompressionCodecType(b.Attributes & codecBits); codec != kgo.CodecNone {
		var err error
		all, err = kgo.DefaultDecompressor().Decompress(all, codec)
		must(err)
	}
	b.Attributes, b.Records, b.NumRecords = b.Attributes&^codecBits, nil, 0
	for len(all) > 0 {
		var r kmsg.Record
		length, n := kbin.Varint(all)
		one := all[:n+int(length)]
		must(r.UnsafeReadFrom(one))
		if all = all[len(one):]; !l.removed[b.FirstOffset+int64(r.OffsetDelta)] {
			b.Records, b.NumRecords = append(b.Records, one...), b.NumRecords+1
		}
	}
	encoded := b.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[atCRC:], crc32.Checksum(encoded[afterCRC:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
