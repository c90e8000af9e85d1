package state

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// A record in a log's arena is its time, three int32s (the lengths of the key and the value, -1
// for null, and the number of headers), the key and the value. That is a third of a record.Record.
const logHeader = 20

// Log is the changelog records of one commit. The nil Log is empty.
type Log struct {
	arena   arena
	records []ref
	headers []serde.Header // of all records, in order
}

// Len returns the number of records.
func (l *Log) Len() int {
	if l == nil {
		return 0
	}
	return len(l.records)
}

// All yields the records in order. Their memory is reused after the partition's next Seal.
func (l *Log) All() iter.Seq[record.Record] {
	return func(yield func(record.Record) bool) {
		if l == nil {
			return
		}
		headers := l.headers
		for _, at := range l.records {
			e := l.arena.at(at)
			r := record.Record{Time: int64(binary.LittleEndian.Uint64(e))}
			r.Key = cutLogged(e[logHeader:], e[8:])
			r.Value = cutLogged(e[logHeader+len(r.Key):], e[12:])
			if n := binary.LittleEndian.Uint32(e[16:]); n > 0 {
				r.Headers, headers = slices.Clip(headers[:n]), headers[n:]
			}
			if !yield(r) {
				return
			}
		}
	}
}

func cutLogged(data, length []byte) []byte {
	n := int32(binary.LittleEndian.Uint32(length))
	if n < 0 {
		return nil
	}
	return data[:n:n]
}

func loggedLength(b []byte) uint32 {
	if b == nil {
		return ^uint32(0)
	}
	return uint32(len(b))
}

func (l *Log) add(key, value []byte, time int64, headers []serde.Header) {
	at, e := l.arena.alloc(logHeader + len(key) + len(value))
	binary.LittleEndian.PutUint64(e, uint64(time))
	binary.LittleEndian.PutUint32(e[8:], loggedLength(key))
	binary.LittleEndian.PutUint32(e[12:], loggedLength(value))
	binary.LittleEndian.PutUint32(e[16:], uint32(len(headers)))
	copy(e[logHeader+copy(e[logHeader:], key):], value)
	l.records = append(l.records, at)
	for _, h := range headers {
		l.headers = append(l.headers, serde.Header{Key: h.Key, Value: l.arena.clone(h.Value)})
	}
}

func (l *Log) bytes() int64 {
	const refBytes, headerBytes = 4, 40
	return l.arena.size + int64(len(l.records))*refBytes + int64(len(l.headers))*headerBytes
}

func (l *Log) reset() {
	l.arena.reset()
	clear(l.headers)
	l.records, l.headers = l.records[:0], l.headers[:0]
}
