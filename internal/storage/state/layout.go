package state

import (
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Layout turns a store's changelog back into its local form.
type Layout interface {
	// Apply replays one changelog record, without logging it.
	Apply(p *Partition, r *record.Record) error
}

// AccountKey is where a layout in time order keeps its account of itself, and OffsetIndexKey that of
// its changelog. Commits write these keys apart from the others, since they would make each new table
// overlap all the older ones.
var (
	AccountKey     = []byte{0}
	OffsetIndexKey = []byte{0, 0}
	afterAccount   = []byte{0, 0, 0}
)

// KeyValue is the layout of key-value stores. The local key is the record's key, and the local
// value is a big-endian int64 timestamp followed by the record's value.
type KeyValue struct{}

const timeBytes = 8

// Apply implements [Layout]. It skips records without a key.
func (KeyValue) Apply(p *Partition, r *record.Record) error {
	switch {
	case r.Key == nil:
	case r.Value == nil:
		p.Delete(r.Key)
	default:
		PutValue(p, r.Key, r.Value, r.Time)
	}
	return nil
}

// PutValue stores a value with its timestamp, as [KeyValue] does. A nil value is stored as an empty one.
func PutValue(p *Partition, key, value []byte, time int64) {
	var prefix [timeBytes]byte
	binary.BigEndian.PutUint64(prefix[:], uint64(time))
	p.put(key, prefix[:], value)
}

// GetValue reads what [PutValue] stored. The value is valid until the next call on r.
func GetValue(r Reader, key []byte) (value []byte, time int64, ok bool) {
	stored, ok := r.Get(key)
	if !ok {
		return nil, 0, false
	}
	value, time = SplitValue(stored)
	return value, time, true
}

// SplitValue takes apart what [PutValue] stored. Anything too short for that is all value, with time -1.
func SplitValue(stored []byte) (value []byte, time int64) {
	if len(stored) < timeBytes {
		return stored, -1
	}
	return stored[timeBytes:], int64(binary.BigEndian.Uint64(stored))
}
