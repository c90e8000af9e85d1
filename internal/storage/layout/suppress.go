package layout

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// A suppress buffer's partition has two areas, told apart by the first byte of the local key.
const (
	suppressRows  = 1 // + key -> the changelog's value
	suppressIndex = 2 // + buffer time + key -> nothing
)

// Lengths that stand for no bytes of their own.
const (
	heldNull    = -1
	heldAsPrior = -2
)

var (
	suppressVersion = []serde.Header{{Key: "v", Value: []byte{3}}}
	errNotHeld      = errors.New("this is not a suppress buffer's entry as Kafka Streams 2.4 and later write them: if the store's kind has changed, give it a new name")
)

// Suppress returns the spec of a suppress buffer.
func Suppress(name string) *Spec {
	return &Spec{Name: name, Kind: "suppress", Timed: true, NoCache: true, NewFormat: func() Format { return new(SuppressBuffer) }}
}

// Held is a key's entry in a suppress buffer. A nil value is null.
type Held struct {
	// Time, Origin and Headers are those of the latest change.
	Time    int64
	Origin  record.Position
	Headers []serde.Header
	// Prior is the value before the key entered the buffer, and Old that before the latest change.
	Prior, Old, New []byte
	// Since is the buffer time, which the wait is counted from.
	Since int64
	// Size is what Java counts against a limit in bytes, apart from the key. ReadHeld sets it.
	Size int64
}

// Append adds the entry in the form of Java's changelog.
func (h *Held) Append(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint64(be.AppendUint64(dst, uint64(h.Time)), uint64(h.Origin.Offset))
	dst = appendLength(appendText(dst, h.Origin.Topic), int(h.Origin.Partition))
	dst = appendOptional(appendHeaders(dst, h.Headers), h.Prior)
	if h.Old != nil && h.Prior != nil && bytes.Equal(h.Old, h.Prior) {
		dst = appendLength(dst, heldAsPrior)
	} else {
		dst = appendOptional(dst, h.Old)
	}
	return be.AppendUint64(appendOptional(dst, h.New), uint64(h.Since))
}

func appendLength(dst []byte, n int) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }

func appendText(dst []byte, s string) []byte { return append(appendLength(dst, len(s)), s...) }

func appendOptional(dst, b []byte) []byte {
	if b == nil {
		return appendLength(dst, heldNull)
	}
	return append(appendLength(dst, len(b)), b...)
}

func appendHeaders(dst []byte, headers []serde.Header) []byte {
	dst = appendLength(dst, len(headers))
	for _, h := range headers {
		dst = appendOptional(appendText(dst, h.Key), h.Value)
	}
	return dst
}

// ReadHeld takes an entry apart, leaving out its origin. The result shares memory with data.
func ReadHeld(data []byte) (h Held, ok bool) {
	r := heldReader{rest: data}
	h.Time = r.int64()
	r.int64()
	r.optional()
	r.int32()
	h.Headers = r.headers()
	h.Prior = r.optional()
	if n := r.int32(); n == heldAsPrior {
		h.Old = h.Prior
	} else {
		h.Old = r.bytes(n)
	}
	h.New, h.Since = r.optional(), r.int64()
	h.Size = 8 + 8 + 8 + 4 + r.size
	return h, !r.short && len(r.rest) == 0
}

type heldReader struct {
	rest  []byte
	size  int64 // of the fields of variable length
	short bool
}

func (r *heldReader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.short = true
		return make([]byte, 8)
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *heldReader) int32() int       { return int(int32(binary.BigEndian.Uint32(r.take(4)))) }
func (r *heldReader) int64() int64     { return int64(binary.BigEndian.Uint64(r.take(8))) }
func (r *heldReader) optional() []byte { return r.bytes(r.int32()) }

func (r *heldReader) headers() (headers []serde.Header) {
	for n := r.int32(); n > 0 && !r.short; n-- {
		headers = append(headers, serde.Header{Key: string(r.optional()), Value: r.optional()})
	}
	return headers
}

func (r *heldReader) bytes(n int) []byte {
	if n == heldNull {
		return nil
	}
	r.size += int64(n)
	return r.take(n)
}

// SuppressBuffer is the format of suppress buffers. As a Format it shows each key's latest value.
type SuppressBuffer struct {
	front front
	local []byte
}

func (s *SuppressBuffer) rowKey(key []byte) []byte {
	s.local = append(append(s.local[:0], suppressRows), key...)
	return s.local
}

func (s *SuppressBuffer) indexKey(key, entry []byte) []byte {
	s.local = append(appendFlipped(append(s.local[:0], suppressIndex), entry[len(entry)-8:]), key...)
	return s.local
}

// Entry returns a key's entry, or nil. It is valid until the next call on r.
func (s *SuppressBuffer) Entry(r state.Reader, key []byte) []byte {
	entry, _ := r.Get(s.rowKey(key))
	return entry
}

// Replace changes a key's entry, without logging it. Either may be nil.
func (s *SuppressBuffer) Replace(p *state.Partition, key, old, entry []byte) {
	moved := old == nil || entry == nil || !bytes.Equal(old[len(old)-8:], entry[len(entry)-8:])
	if old != nil && moved {
		p.Delete(s.indexKey(key, old))
		s.front.removed(s.local)
	}
	if entry == nil {
		p.Delete(s.rowKey(key))
		return
	}
	if p.Put(s.rowKey(key), entry); moved {
		p.PutIndex(s.indexKey(key, entry))
		s.front.added(s.local)
	}
}

// Log writes a key's entry, or that it has none, to the changelog. The producer picks the time.
func (*SuppressBuffer) Log(p *state.Partition, key, entry []byte) {
	if entry == nil {
		p.Log(key, nil, -1, nil)
	} else {
		p.Log(key, entry, -1, suppressVersion)
	}
}

// Oldest yields keys with their buffer times, ordered by time and then by key. The loop may remove the
// key in hand. From the first call on, all changes must go through s.
func (s *SuppressBuffer) Oldest(r state.Reader) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		for local := range s.front.keys(r, suppressIndex) {
			if !yield(local[9:], int64(binary.BigEndian.Uint64(local[1:])^1<<63)) {
				return
			}
		}
	}
}

// Apply implements state.Layout.
func (s *SuppressBuffer) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	if r.Value != nil {
		if _, ok := ReadHeld(r.Value); !ok {
			return errNotHeld
		}
	}
	s.Replace(p, r.Key, s.Entry(p, r.Key), r.Value)
	return nil
}

// Get implements Format.
func (s *SuppressBuffer) Get(r state.Reader, key []byte, _ int64) ([]byte, int64, bool) {
	h, ok := ReadHeld(s.Entry(r, key))
	return h.New, h.Time, ok && h.New != nil
}

// Put implements Format. Only the operator writes a buffer, so it stores nothing.
func (*SuppressBuffer) Put(*state.Partition, []byte, []byte, int64) bool { return false }

// Scan implements Format. It ignores windows.
func (*SuppressBuffer) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	from, to := append([]byte{suppressRows}, q.From...), []byte{suppressRows + 1}
	if q.To != nil {
		to = append([]byte{suppressRows}, q.To...)
	}
	from, to = q.Resume(from, to)
	return func(yield func(Entry) bool) {
		for local, entry := range r.Scan(from, to, q.Reverse) {
			if h, _ := ReadHeld(entry); h.New != nil && !yield(Entry{Key: local[1:], Value: h.New, Time: h.Time, Cursor: local}) {
				return
			}
		}
	}
}
