package commit

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// A buffered record has a prefix of fixed width, which is quicker to read than varints:
//
//	u32 route, doubled, plus 1 if it has headers | i32 partition | i64 time | i64 origin's offset | u32 key's length | u32 value's length
//
// Its key and value follow. Then come the number of its headers, if it has any, and for each the
// lengths and bytes of its key and value. A length is one more than the bytes, or 0 for null.
const prefixBytes, lengthBytes = 32, 4

var le = binary.LittleEndian

// route is what most of a task's records have in common.
type route struct {
	topic  string
	origin record.TopicPartition
}

type encoder struct {
	routes []route
	index  map[route]uint32
	recent uint32
}

func encodedSize(r *record.Outgoing) int {
	size := prefixBytes + len(r.Key) + len(r.Value)
	if len(r.Headers) > 0 {
		size += lengthBytes
	}
	for _, h := range r.Headers {
		size += 2*lengthBytes + len(h.Key) + len(h.Value)
	}
	return size
}

// encode fills dst, which has the record's encodedSize.
func (e *encoder) encode(dst []byte, r *record.Outgoing) {
	prefix := (*[prefixBytes]byte)(dst)
	le.PutUint32(prefix[0:], e.route(r)<<1|uint32(min(1, len(r.Headers))))
	le.PutUint32(prefix[4:], uint32(r.Partition))
	le.PutUint64(prefix[8:], uint64(r.Time))
	le.PutUint64(prefix[16:], uint64(r.Origin.Offset))
	le.PutUint32(prefix[24:], lengthOf(r.Key))
	le.PutUint32(prefix[28:], lengthOf(r.Value))
	dst = append(append(dst[:prefixBytes], r.Key...), r.Value...)
	if len(r.Headers) == 0 {
		return
	}
	dst = le.AppendUint32(dst, uint32(len(r.Headers)))
	for _, h := range r.Headers {
		dst = le.AppendUint32(le.AppendUint32(dst, uint32(len(h.Key)+1)), lengthOf(h.Value))
		dst = append(append(dst, h.Key...), h.Value...)
	}
}

func lengthOf(data []byte) uint32 {
	if data == nil {
		return 0
	}
	return uint32(len(data) + 1)
}

func (e *encoder) route(r *record.Outgoing) uint32 {
	to := route{r.Topic, r.Origin.TopicPartition}
	if len(e.routes) > 0 && e.routes[e.recent] == to {
		return e.recent
	}
	var known bool
	if e.recent, known = e.index[to]; !known {
		if e.index == nil {
			e.index = map[route]uint32{}
		}
		e.recent, e.routes = uint32(len(e.routes)), append(e.routes, to)
		e.index[to] = e.recent
	}
	return e.recent
}

// decoder reads what an encoder wrote. The records point into the block.
type decoder struct {
	rest    []byte
	routes  []route
	headers []serde.Header
	keys    []string // of the last headers, which the next record's mostly repeat
}

func (d *decoder) next(r *record.Outgoing) {
	prefix := (*[prefixBytes]byte)(d.rest)
	tag, rest := le.Uint32(prefix[0:]), d.rest[prefixBytes:]
	to := &d.routes[tag>>1]
	r.Topic, r.Partition, r.Time = to.topic, int32(le.Uint32(prefix[4:])), int64(le.Uint64(prefix[8:]))
	r.Origin = record.Position{TopicPartition: to.origin, Offset: int64(le.Uint64(prefix[16:]))}
	r.Key, rest = cut(rest, le.Uint32(prefix[24:]))
	r.Value, d.rest = cut(rest, le.Uint32(prefix[28:]))
	if r.Headers = nil; tag&1 != 0 {
		r.Headers = d.nextHeaders()
	}
}

func (d *decoder) nextHeaders() []serde.Header {
	first, count, rest := len(d.headers), int(le.Uint32(d.rest)), d.rest[lengthBytes:]
	for i := range count {
		key, after := cut(rest[2*lengthBytes:], le.Uint32(rest))
		if i == len(d.keys) {
			d.keys = append(d.keys, "")
		}
		if d.keys[i] != string(key) {
			d.keys[i] = string(key)
		}
		h := serde.Header{Key: d.keys[i]}
		h.Value, rest = cut(after, le.Uint32(rest[lengthBytes:]))
		d.headers = append(d.headers, h)
	}
	d.rest = rest
	return d.headers[first:]
}

func cut(from []byte, length uint32) (data, rest []byte) {
	if length == 0 {
		return nil, from
	}
	return from[: length-1 : length-1], from[length-1:]
}
