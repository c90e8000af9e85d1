package rescale

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// moveQueued moves a store some of whose records each task has numbered for itself. Their tombstones
// do not say whose they were, so those that are left are gathered first, and then numbered anew.
func (p *Plan) moveQueued(t *Topic, home *placement, scratch func() (*state.DB, error), emit Emit) error {
	prefix, q := layout.QueueOf(t.Store.Kind), queue{name: t.From, open: scratch}
	for partition := range p.cut.Partitions[t.From] {
		move := p.mover(t, home, partition, emit)
		err := p.cut.Read(at(t.From, partition), func(r *record.Record) error {
			if bytes.HasPrefix(r.Key, prefix) && len(r.Key) >= len(prefix)+numberBytes {
				return q.apply(partition, r)
			}
			return move(r)
		})
		if err != nil {
			return err
		}
	}
	keyOf, numbers := layout.RowKeyOf(t.Store.Kind, nil), make([]uint64, home.tasks)
	return q.drain(func(r *record.Record) error {
		to := home.of(keyOf(r), t.Store.Suffix)
		binary.BigEndian.PutUint64(r.Key[len(r.Key)-numberBytes:], numbers[to])
		numbers[to]++
		return emit(to, r)
	})
}

const (
	numberBytes = 8
	// queueBytes is how much a queue holds in memory.
	queueBytes = 4 << 20
)

// queue has the last record of each key and earlier task, in that order.
type queue struct {
	name string
	open func() (*state.DB, error)
	db   *state.DB
	part *state.Partition
}

func (q *queue) apply(partition int32, r *record.Record) (err error) {
	if q.part == nil {
		if q.db, err = q.open(); err == nil {
			q.part, err = q.db.Partition(state.ID{Store: q.name}, false)
		}
		if err != nil {
			return err
		}
	}
	key := binary.BigEndian.AppendUint32(slices.Clip(r.Key), uint32(partition))
	if r.Value == nil {
		q.part.Delete(key)
	} else {
		q.part.Put(key, (&layout.StoredRecord{Time: r.Time, Headers: r.Headers, Value: r.Value}).Append(nil))
	}
	if q.part.PendingBytes() < queueBytes {
		return nil
	}
	return q.db.Commit(q.part.Seal())
}

func (q *queue) drain(yield func(*record.Record) error) error {
	if q.part == nil {
		return nil
	}
	for key, value := range q.part.Scan(nil, nil, false) {
		s, _ := layout.ReadStoredRecord(bytes.Clone(value))
		if err := yield(&record.Record{Key: bytes.Clone(key[:len(key)-4]), Value: s.Value, Headers: s.Headers, Time: s.Time}); err != nil {
			return err
		}
	}
	return q.part.Err()
}
