package layout

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// An entry of parked records is Java's list of their values: a 1, an i32 count, and for each an i32
// length, its side and its bytes. If any of them has headers, each one's headers follow the list.
// The changelog has that part in a header, where Java passes over it.
const parkedHeaders = "freshet.headers"

var errNotParked = errors.New("this is not an entry of a join-unmatched store: if the store's kind has changed, give it a new name")

// Unmatched returns the spec of the store for a stream join's records that have no partner yet.
// Its keys are a time, a side and the record's key; its values are entries of parked records.
func Unmatched(name string) *Spec {
	return &Spec{Name: name, Kind: UnmatchedKind, Timed: true, NoCache: true, NewFormat: func() Format { return unmatched{} }}
}

// Parked is a record that waits for a partner.
type Parked struct {
	Value   []byte
	Headers []serde.Header
}

// AppendParked appends an entry, which may be empty, with one more of a side's records.
func AppendParked(dst, entry []byte, side byte, p Parked) []byte {
	list, headers := []byte{1, 0, 0, 0, 0}, []byte(nil)
	if len(entry) > 0 {
		list, headers = splitParked(entry)
	}
	start, count := len(dst), binary.BigEndian.Uint32(list[1:])
	dst = append(append(appendLength(append(dst, list...), 1+len(p.Value)), side), p.Value...)
	binary.BigEndian.PutUint32(dst[start+1:], count+1)
	if len(headers) == 0 && len(p.Headers) == 0 {
		return dst
	}
	if len(headers) == 0 {
		headers = make([]byte, 4*count)
	}
	return appendHeaders(append(dst, headers...), p.Headers)
}

// ParkedCount returns the number of records in an entry, which may be empty.
func ParkedCount(entry []byte) int {
	if len(entry) == 0 {
		return 0
	}
	return int(binary.BigEndian.Uint32(entry[1:]))
}

// An entry is written whole for each record that it gains. So once it is full, the further records of
// its place get an entry each, under an overflow key. Like a deferred record's, that has a time which
// never comes.
const overflowName = "\xfffreshet.overflow"

// OverflowArea returns what the overflow keys of a side start with.
func OverflowArea(side byte) []byte { return append(append([]byte(never), side), overflowName...) }

// OverflowPrefix returns what a place's overflow keys start with. A u64 number follows.
func OverflowPrefix(place []byte) []byte {
	return slices.Clip(append(appendLength(OverflowArea(place[timeBytes]), len(place)), place...))
}

func splitParked(entry []byte) (list, headers []byte) {
	r := heldReader{rest: entry[1:]}
	for n := r.int32(); n > 0 && !r.short; n-- {
		r.optional()
	}
	return entry[:len(entry)-len(r.rest)], r.rest
}

// ReadParked returns the records of an entry, which share its memory.
func ReadParked(entry []byte) (records []Parked, ok bool) {
	r := heldReader{rest: entry}
	if r.take(1)[0] != 1 {
		return nil, false
	}
	for n := r.int32(); n > 0; n-- {
		item := r.optional()
		if r.short || len(item) == 0 {
			return nil, false
		}
		records = append(records, Parked{Value: item[1:]})
	}
	for i := 0; i < len(records) && len(r.rest) > 0; i++ {
		records[i].Headers = r.headers()
	}
	return records, !r.short && len(r.rest) == 0
}

// unmatched is the format of parked records.
type unmatched struct{ keyValue }

func (u unmatched) Put(p *state.Partition, key, entry []byte, time int64) bool {
	if entry != nil {
		if list, headers := splitParked(entry); len(headers) > 0 {
			state.PutValue(p, key, entry, time)
			p.Log(key, list, time, []serde.Header{{Key: parkedHeaders, Value: slices.Clone(headers)}})
			return true
		}
	}
	return u.keyValue.Put(p, key, entry, time)
}

func (u unmatched) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil || r.Value == nil {
		return u.keyValue.Apply(p, r)
	}
	whole := *r
	// Java logs the headers of the record in hand too, so the name alone proves nothing.
	if len(r.Headers) == 1 && r.Headers[0].Key == parkedHeaders {
		whole.Value = slices.Concat(r.Value, r.Headers[0].Value)
		if _, ok := ReadParked(whole.Value); !ok {
			whole.Value = r.Value
		}
	}
	if _, ok := ReadParked(whole.Value); !ok || len(r.Key) < 9 || r.Key[0] >= 0x80 || r.Key[8] > 1 {
		return errNotParked
	}
	return u.keyValue.Apply(p, &whole)
}
