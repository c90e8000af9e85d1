package layout

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Compaction keeps only a key's last record, and brokers delay it by their own clock, which says
// nothing of event time. So each version that is replaced is logged again, in a history record with
// a key of its own. The task deletes that record once all its versions have left the history.
//
// A history record's key is historyPrefix and an id: the latest time at which one of its versions
// was replaced, and a hash of its value.
const (
	historyPrefix  = "\xff\xff\xff\xfffreshet.history"
	historyIDBytes = 16
	// historyRecordBytes is the size that only a record with one version may pass.
	historyRecordBytes = 8 << 10
	// maxHistoryDeletes bounds what a jump in time adds to one commit.
	maxHistoryDeletes = 16 << 10
)

// IsHistoryRecord reports whether a key in a versioned store's changelog is the store's own, and no row's.
func IsHistoryRecord(key []byte) bool {
	return len(key) == len(historyPrefix)+historyIDBytes && string(key[:len(historyPrefix)]) == historyPrefix
}

// historyLog is a task's way through the history records of a partition.
type historyLog struct {
	unlogged []byte // the value of the next record
	until    int64  // the time in its id
	deleted  []byte // the local key before which all records have been deleted
}

// appendID adds that of the next record.
func (h *historyLog) appendID(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(h.until)), xxhash.Sum64(h.unlogged))
}

// keepReplaced adds a version that a later one, from the time until, has replaced.
func (v *Versions) keepReplaced(p *state.Partition, key, value []byte, time, until int64) {
	h := &v.log
	if len(h.unlogged)+len(key)+len(value) > historyRecordBytes {
		v.logReplaced(p)
	}
	h.unlogged = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(h.unlogged, uint64(time)), uint64(until))
	h.unlogged = appendOptional(append(appendLength(h.unlogged, len(key)), key...), value)
	h.until = max(h.until, until)
}

func (v *Versions) logReplaced(p *state.Partition) {
	h := &v.log
	if clock, swept := v.meta(p); h.until > swept {
		local := h.appendID([]byte{versionLogged})
		p.Put(local, nil)
		v.logHistoryRecord(p, local[1:], h.unlogged, clock)
	}
	if h.unlogged, h.until = h.unlogged[:0], 0; cap(h.unlogged) > 2*historyRecordBytes {
		h.unlogged = nil
	}
}

// logHistoryRecord gives it a time just before the history, so that a restore by Java skips it.
func (v *Versions) logHistoryRecord(p *state.Partition, id, value []byte, clock int64) {
	p.Log(append([]byte(historyPrefix), id...), value, max(0, clock-v.history-1), nil)
}

// LogHistory logs the versions that have been replaced since the last call, and deletes the history
// records that are no longer needed. It must come before each commit.
func (v *Versions) LogHistory(p *state.Partition) {
	v.logReplaced(p)
	clock, swept := v.meta(p)
	end := binary.BigEndian.AppendUint64([]byte{versionLogged}, uint64(swept)+1)
	if v.log.deleted == nil {
		v.log.deleted = []byte{versionLogged}
	}
	if bytes.Compare(v.log.deleted, end) >= 0 {
		return
	}
	left := maxHistoryDeletes
	for local := range p.Scan(v.log.deleted, end, false) {
		if left--; left < 0 {
			end = bytes.Clone(local)
			break
		}
		v.logHistoryRecord(p, local[1:], nil, clock)
		p.Delete(local)
	}
	v.log.deleted = end
}

func (v *Versions) applyHistory(p *state.Partition, r *record.Record) error {
	local := append([]byte{versionLogged}, r.Key[len(historyPrefix):]...)
	if r.Value == nil {
		p.Delete(local)
		return nil
	}
	for in := (heldReader{rest: r.Value}); len(in.rest) > 0; {
		time, until, key, value := in.int64(), in.int64(), in.optional(), in.optional()
		if in.short || time < 0 || until <= time {
			return errors.New("a history record is damaged")
		}
		v.restoreReplaced(p, key, value, time, until)
	}
	p.Put(local, nil)
	return nil
}

func (v *Versions) restoreReplaced(p *state.Partition, key, value []byte, time, until int64) {
	if _, swept := v.meta(p); until <= swept {
		return
	}
	// If compaction has removed what replaced the version, that was either a delete, or is still to come
	// in a later record and will take this one's place.
	if _, since, found := state.GetValue(p, v.latestKey(key)); !found || since < until {
		v.store(p, key, nil, until)
	}
	v.floors.lower(key, time)
	p.Put(v.historyKey(key, time), v.encode(value))
	p.Put(v.sweepKey(key, until), nil)
}
