package offline

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// merged passes on the records of all of a global store's partitions, merged by time as the app does, since
// a key moves when its topic grows. Sorting on disk by the latest time so far in each gives that order.
func (r *Rows) merged(ctx context.Context, source Source, count int32, apply func(*record.Record) error) error {
	sorted, err := r.db.Partition(state.ID{Store: "sorted"}, false)
	if err != nil {
		return err
	}
	var local, value []byte
	for p := range count {
		latest, be := int64(0), binary.BigEndian
		err := source.Read(ctx, r.Store, p, nil, func(rec *record.Record) error {
			latest = max(latest, rec.Time)
			local = be.AppendUint64(be.AppendUint32(be.AppendUint64(local[:0], uint64(latest)), uint32(p)), uint64(rec.Offset))
			value = appendRecord(value[:0], rec)
			sorted.Put(local, value)
			return r.commitIfFull(sorted)
		})
		if err != nil {
			return err
		}
	}
	if err := r.db.Commit(sorted.Seal()); err != nil {
		return err
	}
	for _, stored := range sorted.Scan(nil, nil, false) {
		if err := cmp.Or(ctx.Err(), apply(new(readRecord(stored)))); err != nil {
			return err
		}
	}
	return sorted.Err()
}
