package layout

import (
	"encoding/binary"
	"iter"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A pattern's store has two areas that are also in its changelog. DueArea orders the rows of the first.
const (
	patternRows   = 0 // + key -> Partials
	patternEvents = 1 // + key + number -> StoredRecord
)

// Pattern returns the spec of a store of partial matches. steps describes the pattern that they are of.
func Pattern(name, steps string) *Spec {
	return &Spec{Name: name, Kind: "pattern(" + steps + ")", Timed: true, NoCache: true, NewFormat: func() Format { return new(PatternFormat) }}
}

// PatternFormat is that store's format. As a Format it shows the events.
type PatternFormat struct{ local []byte }

// RowKey and EventKey return memory that the next call of either reuses.
func (f *PatternFormat) RowKey(key []byte) []byte {
	f.local = append(append(f.local[:0], patternRows), key...)
	return f.local
}

// EventKey is the key of one of the events that a key's partial matches have taken.
func (f *PatternFormat) EventKey(key []byte, number int64) []byte {
	f.local = binary.BigEndian.AppendUint64(append(append(f.local[:0], patternEvents), key...), uint64(number))
	return f.local
}

// Apply implements Format.
func (f *PatternFormat) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	isRow := len(r.Key) > 0 && r.Key[0] == patternRows
	ok := isRow || (len(r.Key) > timeBytes && r.Key[0] == patternEvents)
	if ok && r.Value != nil && isRow {
		_, ok = ReadPartials(r.Value)
	} else if ok && r.Value != nil {
		_, ok = ReadStoredRecord(r.Value)
	}
	if !ok {
		return notOfKind("a pattern's")
	}
	if isRow {
		if old, found := p.Get(r.Key); found {
			p.Delete(f.dueKey(r.Key, old))
		}
		if r.Value != nil {
			p.PutIndex(f.dueKey(r.Key, r.Value))
		}
	}
	putOrDelete(p, r.Key, r.Value)
	return p.Err()
}

func (f *PatternFormat) dueKey(rowKey, row []byte) []byte {
	f.local = AppendDue(f.local[:0], int64(binary.BigEndian.Uint64(row)), rowKey[1:])
	return f.local
}

// Get implements Format. No event can be found by its key alone.
func (*PatternFormat) Get(state.Reader, []byte, int64) ([]byte, int64, bool) { return nil, 0, false }

// Put implements Format, for a RowKey or an EventKey. The caller keeps DueArea up to date.
func (*PatternFormat) Put(p *state.Partition, key, value []byte, _ int64) bool {
	putOrDelete(p, key, value)
	p.Log(key, value, -1, nil)
	return true
}

// Scan implements Format.
func (*PatternFormat) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	return scanStoredRecords(r, q, patternEvents, func(local []byte, _ StoredRecord) []byte { return local[1 : len(local)-timeBytes] })
}

func (*PatternFormat) mapLogged(key, value []byte, f valueFunc) []byte {
	if len(key) == 0 || key[0] != patternEvents {
		return value
	}
	return mapStoredRecord(value, f)
}

func (f *PatternFormat) mapStored(local, stored []byte, convert valueFunc) []byte {
	return f.mapLogged(local, stored, convert)
}

func (*PatternFormat) relog(p *state.Partition, local, _, converted []byte) {
	p.Log(local, converted, -1, nil)
}
