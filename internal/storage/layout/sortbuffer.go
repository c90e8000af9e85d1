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

// StoredRecord is a whole record in a sort buffer or a pattern's store. A nil key or value is null.
type StoredRecord struct {
	Time    int64
	Origin  record.Position
	Headers []serde.Header
	// Steps has a bit for each step of a pattern that has taken it.
	Steps      uint64
	Key, Value []byte
}

// Append adds the record's bytes.
func (s *StoredRecord) Append(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint64(be.AppendUint64(be.AppendUint64(dst, s.Steps), uint64(s.Time)), uint64(s.Origin.Offset))
	dst = appendHeaders(appendLength(appendText(dst, s.Origin.Topic), int(s.Origin.Partition)), s.Headers)
	return appendOptional(appendOptional(dst, s.Key), s.Value)
}

// ReadStoredRecord is the inverse of Append. The result shares memory with data.
func ReadStoredRecord(data []byte) (s StoredRecord, ok bool) {
	r := heldReader{rest: data}
	s.Steps, s.Time, s.Origin.Offset = uint64(r.int64()), r.int64(), r.int64()
	s.Origin.Topic, s.Origin.Partition = string(r.optional()), int32(r.int32())
	s.Headers, s.Key, s.Value = r.headers(), r.optional(), r.optional()
	return s, !r.short && len(r.rest) == 0
}

func mapStoredRecord(data []byte, f valueFunc) []byte {
	s, ok := ReadStoredRecord(data)
	if !ok {
		return data
	}
	s.Value = f.optional(0, s.Value)
	return s.Append(nil)
}

// scanStoredRecords shows the records in an area, in its order. keyOf gives the key of each.
func scanStoredRecords(r state.Reader, q Range, area byte, keyOf func(local []byte, s StoredRecord) []byte) iter.Seq[Entry] {
	from, to := q.Resume([]byte{area}, []byte{area + 1})
	return func(yield func(Entry) bool) {
		for local, data := range r.Scan(from, to, q.Reverse) {
			s, _ := ReadStoredRecord(data)
			key := keyOf(local, s)
			selected := s.Value != nil && bytes.Compare(key, q.From) >= 0 && (q.To == nil || bytes.Compare(key, q.To) < 0)
			if selected && !yield(Entry{Key: key, Value: s.Value, Time: s.Time, Cursor: local}) {
				return
			}
		}
	}
}

// DueArea starts the local keys that are ordered by time, in a sort buffer, a store of timers and a
// pattern's store.
const DueArea = 2

// AppendDue adds such a key.
func AppendDue(dst []byte, time int64, rest []byte) []byte {
	return append(appendOrdered(append(dst, DueArea), time), rest...)
}

// SplitDue is the inverse of AppendDue.
func SplitDue(local []byte) (time int64, rest []byte) {
	return int64(binary.BigEndian.Uint64(local[1:]) ^ 1<<63), local[1+timeBytes:]
}

// SortBuffer returns the spec of a store in which records wait for their turn in event time.
func SortBuffer(name string) *Spec {
	return &Spec{Name: name, Kind: SortBufferKind, Timed: true, NoCache: true, NewFormat: func() Format { return SortFormat{} }}
}

// SortFormat is that store's format. Its keys and values are the same locally and in the changelog.
type SortFormat struct{}

const sortKeyBytes = 1 + 3*timeBytes

// AppendKey adds the key of a record that goes on at that time.
func (SortFormat) AppendKey(dst []byte, time, rank, sequence int64) []byte {
	return binary.BigEndian.AppendUint64(appendOrdered(AppendDue(dst, time, nil), rank), uint64(sequence))
}

// Rank returns the one in such a key.
func (SortFormat) Rank(key []byte) int64 {
	return int64(binary.BigEndian.Uint64(key[1+timeBytes:]) ^ 1<<63)
}

// Apply implements Format.
func (SortFormat) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	if _, ok := ReadStoredRecord(r.Value); len(r.Key) != sortKeyBytes || r.Key[0] != DueArea || (r.Value != nil && !ok) {
		return notOfKind("a sort buffer's")
	}
	putOrDelete(p, r.Key, r.Value)
	return nil
}

func notOfKind(whose string) error {
	return errors.New("this is not " + whose + " entry: if the store's kind has changed, give it a new name")
}

func putOrDelete(p *state.Partition, key, value []byte) {
	if value == nil {
		p.Delete(key)
	} else {
		p.Put(key, value)
	}
}

// Get implements Format. No record can be found by its key.
func (SortFormat) Get(state.Reader, []byte, int64) ([]byte, int64, bool) { return nil, 0, false }

// Put implements Format. The producer picks the time.
func (SortFormat) Put(p *state.Partition, key, value []byte, _ int64) bool {
	putOrDelete(p, key, value)
	p.Log(key, value, -1, nil)
	return true
}

// Scan implements Format.
func (SortFormat) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	return scanStoredRecords(r, q, DueArea, func(_ []byte, s StoredRecord) []byte { return s.Key })
}

func (SortFormat) mapLogged(_, value []byte, f valueFunc) []byte { return mapStoredRecord(value, f) }

func (SortFormat) mapStored(_, stored []byte, f valueFunc) []byte { return mapStoredRecord(stored, f) }

func (SortFormat) relog(p *state.Partition, local, _, converted []byte) {
	p.Log(local, converted, -1, nil)
}
