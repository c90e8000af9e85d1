package offline

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// appendRecord writes a record for the temporary database.
func appendRecord(dst []byte, r *record.Record) []byte {
	s := layout.StoredRecord{Time: r.Time, Origin: record.Position{Offset: r.Offset}, Headers: r.Headers, Key: r.Key, Value: r.Value}
	return s.Append(dst)
}

// readRecord undoes appendRecord. The result points into data.
func readRecord(data []byte) record.Record {
	s, _ := layout.ReadStoredRecord(data)
	return record.Record{Time: s.Time, Offset: s.Origin.Offset, Headers: s.Headers, Key: s.Key, Value: s.Value}
}

// lastRecords is the layout of a [Store] that is Raw. It keeps each key's last record, as compaction
// does. If keys repeat, as a join's may, it keeps every record, under its key and a count.
type lastRecords struct {
	repeat bool
	count  uint64
}

func (l *lastRecords) Apply(p *state.Partition, r *record.Record) error {
	local := r.Key
	if l.count++; l.repeat {
		local = binary.BigEndian.AppendUint64(bytes.Clone(local), l.count)
	}
	switch {
	case r.Key == nil:
	case r.Value == nil:
		p.Delete(local)
	default:
		p.Put(local, appendRecord(nil, r))
	}
	return nil
}

// topicRows is the layout of a table that is restored from its input, for want of the app's code. It
// respells keys, and fails on the records that the app could not have read.
type topicRows struct{ store *Store }

func (t topicRows) Apply(p *state.Partition, r *record.Record) error {
	row, keys, values := *r, t.store.Keys, t.store.Values
	if r.Key == nil {
		return nil
	}
	if key, err := keys.Bytes(r.Key); err == nil && keys.IsJSON() {
		row.Key = key
	}
	if values.IsJSON() && string(bytes.TrimSpace(r.Value)) == "null" {
		row.Value = nil
	}
	_, badKey := keys.Check(row.Key)
	_, badValue := values.Check(row.Value)
	if badKey != nil || badValue != nil && row.Value != nil {
		return errors.Join(badKey, badValue)
	}
	return state.KeyValue{}.Apply(p, &row)
}
