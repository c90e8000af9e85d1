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
	delta, keyLength, valueLength := time-rs.firstTime, lengthOf(r.Key), lengthOf(r.Value)
	body := 1 + varintSize(delta) + varintSize(int64(rs.count)) + varintSize(keyLength) + len(r.Key) + varintSize(valueLength) + len(r.Value) +
		varintSize(int64(len(r.Headers))) + record.HeadersSize(r.Headers)
	size := varintSize(int64(body)) + body
	if rs.count > 0 && rs.size()+size > limit {
		return false
	}
	if rs.block == nil || rs.size()+size > cap(rs.block.bytes) {
		rs.grow(size, limit)
	}
	b := append(binary.AppendVarint(rs.block.bytes, int64(body)), 0)
	b = binary.AppendVarint(binary.AppendVarint(b, delta), int64(rs.count))
	b = append(binary.AppendVarint(b, keyLength), r.Key...)
	b = append(binary.AppendVarint(b, valueLength), r.Value...)
	b = binary.AppendVarint(b, int64(len(r.Headers)))
	for _, h := range r.Headers {
		b = append(binary.AppendVarint(b, int64(len(h.Key))), h.Key...)
		b = append(binary.AppendVarint(b, lengthOf(h.Value)), h.Value...)
	}
	rs.block.bytes = rs.block.bytes[:len(b)]
	rs.count++
	rs.maxTime = max(rs.maxTime, time)
	return true
}

// grow makes room for size more bytes.
func (rs *records) grow(size, limit int) {
	old := rs.block
	if old == nil {
		rs.block = newBlock(headerSize + size)
		rs.block.bytes = rs.block.bytes[:headerSize]
		return
	}
	rs.block = newBlock(max(len(old.bytes)+size, min(2*cap(old.bytes), limit)))
	rs.block.bytes = append(rs.block.bytes, old.bytes...)
	old.free()
}

func (rs *records) free() {
	rs.block.free()
	rs.block = nil
}

// lengthOf is -1 for null.
func lengthOf(data []byte) int64 {
	if data == nil {
		return -1
	}
	return int64(len(data))
}

func varintSize(v int64) int { return int(9*uint32(bits.Len64(uint64(v<<1^v>>63)))+64) / 64 }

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
