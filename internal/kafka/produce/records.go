package produce

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// Of a record batch's header, in format 2.
const (
	headerSize       = 61
	atEpoch          = 12 // the length counts from here
	atCRC            = 17
	atAttributes     = 21 // the checksum covers all from here
	transactionalBit = 0x10
)

// lengthPrefix is what a request puts before a batch.
const lengthPrefix = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// records is a record batch as Kafka stores it, before compression. Its header is left blank until
// it is sent. The zero value is empty.
type records struct {
	block              *block
	count              int32
	firstTime, maxTime int64
}

// size is that of the batch with its header.
func (rs *records) size() int { return len(rs.block.bytes) }

// add encodes a record with the given time. It reports false, and adds nothing, if that would take
// the batch over limit bytes. The first record always fits.
func (rs *records) add(r *record.Outgoing, time int64, limit int) bool {
	if rs.count == 0 {
		rs.firstTime, rs.maxTime = time, time
	}
	delta, offset, keyLength, valueLength := zigzag(time-rs.firstTime), zigzag(int64(rs.count)), lengthOf(r.Key), lengthOf(r.Value)
	headers := zigzag(int64(len(r.Headers)))
	body := 1 + varintSize(delta) + varintSize(offset) + varintSize(keyLength) + len(r.Key) + varintSize(valueLength) + len(r.Value) +
		varintSize(headers) + record.HeadersSize(r.Headers)
	length := zigzag(int64(body))
	size := varintSize(length) + body
	if rs.count > 0 && rs.size()+size > limit {
		return false
	}
	if rs.block == nil {
		rs.start(headerSize + size)
	} else if rs.size()+size > cap(rs.block.bytes) {
		rs.block = rs.block.grow(size, limit)
	}
	i := rs.size()
	rs.block.bytes = rs.block.bytes[:i+size]
	b := rs.block.bytes
	i = putVarint(b, putVarint(b, i, length), 0) // no attributes
	i = putVarint(b, putVarint(b, putVarint(b, i, delta), offset), keyLength)
	i = putVarint(b, i+copy(b[i:], r.Key), valueLength)
	i = putVarint(b, i+copy(b[i:], r.Value), headers)
	for _, h := range r.Headers {
		i = putVarint(b, i, zigzag(int64(len(h.Key))))
		i = putVarint(b, i+copy(b[i:], h.Key), lengthOf(h.Value))
		i += copy(b[i:], h.Value)
	}
	rs.count++
	rs.maxTime = max(rs.maxTime, time)
	return true
}

// start gives an empty batch room for size bytes.
func (rs *records) start(size int) {
	rs.block = newBlock(size)
	rs.block.bytes = rs.block.bytes[:headerSize]
}

func (rs *records) free() {
	rs.block.free()
	rs.block = nil
}

func zigzag(v int64) uint64 { return uint64(v<<1 ^ v>>63) }

// lengthOf is in zigzag form, and -1 for null.
func lengthOf(data []byte) uint64 {
	if data == nil {
		return 1
	}
	return uint64(len(data)) << 1
}

func varintSize(u uint64) int {
	if u < 0x80 {
		return 1
	}
	return (9*bits.Len64(u) + 64) >> 6
}

// putVarint writes u at b[i:], and returns the index after it.
func putVarint(b []byte, i int, u uint64) int {
	for ; u >= 0x80; u >>= 7 {
		b[i] = byte(u) | 0x80
		i++
	}
	b[i] = byte(u)
	return i + 1
}

var compressionBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// compress returns the batch compressed, with a blank header, or nil if it would not shrink.
func (rs *records) compress(with kgo.Compressor) (*block, kgo.CompressionCodecType) {
	buffer := compressionBuffers.Get().(*bytes.Buffer)
	defer compressionBuffers.Put(buffer)
	buffer.Reset()
	out, codec := with.Compress(buffer, rs.block.bytes[headerSize:])
	if codec <= kgo.CodecNone || headerSize+len(out) >= rs.size() {
		return nil, kgo.CodecNone
	}
	b := newBlock(headerSize + len(out))
	b.bytes = append(b.bytes[:headerSize], out...)
	return b, codec
}

// fillHeader completes batch, which has the records compressed or as they are.
func (rs *records) fillHeader(batch []byte, attributes int16, by identity, sequence int32) {
	header := kmsg.RecordBatch{
		Length: int32(len(batch) - atEpoch), PartitionLeaderEpoch: -1, Magic: 2, Attributes: attributes,
		LastOffsetDelta: rs.count - 1, FirstTimestamp: rs.firstTime, MaxTimestamp: rs.maxTime,
		ProducerID: by.id, ProducerEpoch: by.epoch, FirstSequence: sequence, NumRecords: rs.count,
	}
	header.AppendTo(batch[:0])
	binary.BigEndian.PutUint32(batch[atCRC:], crc32.Checksum(batch[atAttributes:], castagnoli))
}

// decoder reads back what add wrote, and trusts it. Its records point into the batch, and into headers.
type decoder struct {
	rest      []byte
	firstTime int64
	headers   []serde.Header
	keys      []string // of the last headers, which the next record's mostly repeat
}

func (rs *records) decoder() decoder {
	return decoder{rest: rs.block.bytes[headerSize:], firstTime: rs.firstTime}
}

// next sets r's time, key, value and headers.
func (d *decoder) next(r *record.Outgoing) {
	d.varint()          // the length
	d.rest = d.rest[1:] // the attributes
	r.Time = d.firstTime + d.varint()
	d.varint() // the offset
	r.Key, r.Value, r.Headers = d.field(), d.field(), nil
	first := len(d.headers)
	for i := range int(d.varint()) {
		if i == len(d.keys) {
			d.keys = append(d.keys, "")
		}
		if key := d.field(); d.keys[i] != string(key) {
			d.keys[i] = string(key)
		}
		d.headers = append(d.headers, serde.Header{Key: d.keys[i], Value: d.field()})
		r.Headers = d.headers[first:]
	}
}

func (d *decoder) varint() int64 {
	v, n := binary.Varint(d.rest)
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) field() (data []byte) {
	if n := d.varint(); n >= 0 {
		data, d.rest = d.rest[:n:n], d.rest[n:]
	}
	return data
}
