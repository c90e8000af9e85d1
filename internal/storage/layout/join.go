package layout

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// One side of a stream join keeps its records in the order of their arrival, which is the cheapest
// to write. Apart from the account, each local key is joinSegments + segment + one of these.
const (
	joinRecords = iota // + number -> time + u32 key length + key + value
	joinIndex          // + key hash -> nothing; and + key hash + time + number -> nothing
)

// joinSegments starts every key but state.AccountKey, which holds a joinAccount, and state.OffsetIndexKey.
const joinSegments = 1

// joinSuffix is the size of the time and the sequence number that end a changelog key.
const joinSuffix = 12

// JoinWindow returns the spec of the store for one side of a stream join, whose records can meet
// partners until event time is reach past them.
func JoinWindow(name string, retention, reach int64) *Spec {
	return &Spec{
		Name: name, Kind: JoinWindowKind, Retention: max(retention, reach), Timed: true, NoCache: true,
		NewFormat: func() Format { return &JoinRecords{retention: max(retention, reach+1)} },
	}
}

// joinAccount is a partition's account of itself.
type joinAccount struct {
	clock    int64 // the highest time stored
	width    int64 // of a segment
	next     int64 // the number of the next record
	indexed  int64 // records from this number on are indexed in memory only
	coldest  int64 // the highest time in the partition's index
	sequence int64 // the last one in the changelog
	deleted  int64 // segments below this are gone
}

func (a *joinAccount) fields() [7]*int64 {
	return [...]*int64{&a.clock, &a.width, &a.next, &a.indexed, &a.coldest, &a.sequence, &a.deleted}
}

// JoinRecords is the format of a stream join's side. A record expires once it is a whole retention
// behind the latest, and behind any watermark. The newest are found through an index in memory, so that a probe reads nothing
// but its matches; Spill moves that index into the partition.
type JoinRecords struct {
	expiry
	retention int64
	joinAccount
	recent joinRing
	dirty  bool

	local, value []byte
	found, page  []joinRef
}

func (j *JoinRecords) load(r state.Reader) {
	j.joinAccount = joinAccount{clock: -1, coldest: -1, width: max(j.retention/2, minSegmentWidth)}
	if meta, ok := r.Get(state.AccountKey); ok && len(meta) == 8*len(j.fields()) {
		for i, field := range j.fields() {
			*field = int64(binary.BigEndian.Uint64(meta[8*i:]))
		}
	}
}

// Save writes the account. It must come before each commit.
func (j *JoinRecords) Save(p *state.Partition) {
	if j.dirty {
		j.value, j.dirty = j.value[:0], false
		for _, field := range j.fields() {
			j.value = binary.BigEndian.AppendUint64(j.value, uint64(*field))
		}
		p.Put(state.AccountKey, j.value)
	}
}

// Attach reads the account and rebuilds the index in memory. It comes before Add and Find.
func (j *JoinRecords) Attach(p *state.Partition) {
	if j.load(p); j.indexed == j.next {
		return
	}
	var refs []joinRef
	for segment := range j.storedSegments(p) {
		from := bytes.Clone(j.recordKey(segment, j.indexed))
		for local, stored := range p.Scan(from, j.recordKey(segment, j.next), false) {
			time, key, _ := splitJoinRecord(stored)
			refs = append(refs, joinRef{hash: xxhash.Sum64(key), time: time, number: int64(binary.BigEndian.Uint64(local[10:]))})
		}
	}
	slices.SortFunc(refs, func(a, b joinRef) int { return cmp.Compare(a.number, b.number) })
	for _, ref := range refs {
		j.recent.push(ref)
	}
}

// Clock returns the highest time stored, or -1.
func (j *JoinRecords) Clock() int64 { return j.clock }

// IndexBytes is the memory that the index takes.
func (j *JoinRecords) IndexBytes() int64 { return j.recent.bytes() }

func (j *JoinRecords) visible() int64 { return max(0, j.expiresBy(j.clock)-j.retention+1) }

// positions implements positioned.
func (j *JoinRecords) positions(state.Reader) (lowest, highest int64) { return j.visible(), j.clock }

// segments yields the start of each segment that overlaps [from, to].
func (j *JoinRecords) segments(from, to int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for s := from - from%j.width; from <= to && yield(s) && to-s >= j.width; {
			s += j.width
		}
	}
}

// storedSegments yields the start of each segment that has anything, and may have live records.
func (j *JoinRecords) storedSegments(r state.Reader) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for from, found := j.visible(), true; found && from <= j.clock; from += j.width {
			found = false
			for local := range r.Scan(j.segmentKey(from, joinRecords), nil, false) {
				from, found = int64(binary.BigEndian.Uint64(local[1:])), true
				break
			}
			found = found && yield(from)
		}
	}
}

// Add stores and logs a record. As in Java, a null value or a record that has already expired is
// only logged. With inMemory it is indexed there, and otherwise in the partition.
func (j *JoinRecords) Add(p *state.Partition, key, value []byte, time int64, headers []serde.Header, inMemory bool) {
	j.sequence, j.dirty = (j.sequence+1)&math.MaxInt32, true
	if p.Logged() {
		j.local = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(append(j.local[:0], key...), uint64(time)), uint32(j.sequence))
		p.Log(j.local, value, time, headers)
	}
	if j.write(p, key, value, time); !inMemory {
		j.Spill(p, 0)
	}
}

func (j *JoinRecords) write(p *state.Partition, key, value []byte, time int64) {
	if value == nil || time < j.visible() {
		return
	}
	j.put(p, key, value, time, j.next)
	if time > j.clock {
		j.clock = time
		j.expire(p)
	}
	j.recent.push(joinRef{hash: xxhash.Sum64(key), time: time, number: j.next})
	j.next++
}

func (j *JoinRecords) put(p *state.Partition, key, value []byte, time, number int64) {
	j.value = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(j.value[:0], uint64(time)), uint32(len(key)))
	j.value = append(append(j.value, key...), value...)
	p.Put(j.recordKey(time, number), j.value)
}

func (j *JoinRecords) expire(p *state.Partition) {
	visible := j.visible()
	for j.recent.len() > 0 && j.recent.oldest().time < visible {
		j.recent.pop()
	}
	if visible-j.deleted >= j.width {
		j.deleted = visible - visible%j.width
		p.DeleteRange([]byte{joinSegments}, j.segmentKey(j.deleted, joinRecords))
	}
}

// Spill moves all but a fraction of the index from memory to the partition, oldest first.
func (j *JoinRecords) Spill(p *state.Partition, keep float64) {
	for left := int(keep * float64(j.recent.len())); j.recent.len() > left; j.recent.pop() {
		if ref := j.recent.oldest(); ref.time >= j.visible() {
			local := j.indexKey(ref.time, ref)
			p.Put(local[:len(local)-16], nil)
			p.PutIndex(local)
			j.coldest = max(j.coldest, ref.time)
		}
	}
	indexed := j.next
	if j.recent.fit(); j.recent.len() > 0 {
		indexed = j.recent.oldest().number
	}
	j.indexed, j.dirty = indexed, j.dirty || indexed != j.indexed
}

// Apply implements state.Layout. Records with equal keys are all kept.
func (j *JoinRecords) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	n := len(r.Key) - joinSuffix
	if n < 0 {
		return fmt.Errorf("a key of %d bytes is too short for a join's store: if the store's kind has changed, give it a new name", len(r.Key))
	}
	// The partition may have been wiped, so nothing is taken from memory.
	j.Attach(p)
	before, time := j.clock, int64(binary.BigEndian.Uint64(r.Key[n:]))
	if j.replace(p, r.Key[:n], r.Value, time, r.Headers) {
		return nil
	}
	j.write(p, r.Key[:n], r.Value, time)
	indexOffset(p, r.Offset, before, j.clock, j.retention)
	j.Spill(p, 0)
	j.sequence, j.dirty = int64(binary.BigEndian.Uint32(r.Key[n+8:])), true
	j.Save(p)
	return nil
}

// Get implements Format. Only the operator reads by key.
func (*JoinRecords) Get(state.Reader, []byte, int64) ([]byte, int64, bool) { return nil, 0, false }

// Put implements Format. Only the operator writes.
func (*JoinRecords) Put(*state.Partition, []byte, []byte, int64) bool { return false }

// Scan implements Format. It yields the live records roughly in the order of their arrival.
func (j *JoinRecords) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		j.load(r)
		from, to := q.Resume([]byte{joinSegments}, nil)
		for local, stored := range r.Scan(from, to, q.Reverse) {
			if local[9] != joinRecords {
				continue
			}
			time, key, value := splitJoinRecord(stored)
			wanted := time >= j.visible() && bytes.Compare(key, q.From) >= 0 && (q.To == nil || bytes.Compare(key, q.To) < 0)
			if wanted && !yield(Entry{Key: key, Value: value, Time: time, Cursor: local}) {
				return
			}
		}
	}
}

func splitJoinRecord(stored []byte) (time int64, key, value []byte) {
	end := 12 + int(binary.BigEndian.Uint32(stored[8:]))
	return int64(binary.BigEndian.Uint64(stored)), stored[12:end], stored[end:]
}

// segmentKey, recordKey and indexKey return memory that the next call of any reuses. Each takes a
// time within the segment.
func (j *JoinRecords) segmentKey(time int64, area byte) []byte {
	j.local = append(binary.BigEndian.AppendUint64(append(j.local[:0], joinSegments), uint64(time-time%j.width)), area)
	return j.local
}

func (j *JoinRecords) recordKey(time, number int64) []byte {
	j.local = binary.BigEndian.AppendUint64(j.segmentKey(time, joinRecords), uint64(number))
	return j.local
}

func (j *JoinRecords) indexKey(time int64, ref joinRef) []byte {
	be := binary.BigEndian
	j.local = be.AppendUint64(be.AppendUint64(be.AppendUint64(j.segmentKey(time, joinIndex), ref.hash), uint64(ref.time)), uint64(ref.number))
	return j.local
}
