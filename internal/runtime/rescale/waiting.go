package rescale

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// moveWaiting moves the records that no task has taken yet. It merges their partitions by time, since
// tasks take their inputs in that order.
func (p *Plan) moveWaiting(t *Topic, home *placement, emit Emit) error {
	readdress := p.readdresser(t)
	return p.merge(t, func(from int32, r *record.Record) (err error) {
		switch r = readdress(r); {
		case r.Key != nil:
			return emit(home.of(r.Key, t.Input.Suffix), r)
		case t.Input.Role != graph.Edits:
			return emit(from%home.tasks, r)
		}
		for to := int32(0); to < home.tasks && err == nil; to++ {
			err = emit(to, r) // To apply a truncate again changes nothing.
		}
		return err
	})
}

// eventTime is a record's timestamp, unless a router has copied it with its input's.
func eventTime(r *record.Record) int64 {
	if last := len(r.Headers) - 1; last >= 0 && r.Headers[last].Key == task.OriginHeader && len(r.Headers[last].Value) >= 8 {
		origin := r.Headers[last].Value
		return int64(binary.BigEndian.Uint64(origin[len(origin)-8:]))
	}
	return r.Time
}

var errStopped = errors.New("no more records are wanted")

func (p *Plan) merge(t *Topic, yield func(from int32, r *record.Record) error) (err error) {
	type head struct {
		partition int32
		record    *record.Record
		time      int64
		next      func() (*record.Record, bool)
	}
	var heads []*head
	advance := func(h *head) (ok bool) {
		if h.record, ok = h.next(); ok {
			h.time = eventTime(h.record)
		}
		return ok
	}
	for partition := range p.cut.Partitions[t.From] {
		next, stop := iter.Pull(func(yield func(*record.Record) bool) {
			failure := p.cut.Read(at(t.From, partition), func(r *record.Record) error {
				if !yield(r) {
					return errStopped
				}
				return nil
			})
			if err == nil {
				err = failure
			}
		})
		defer stop()
		if h := (&head{partition: partition, next: next}); advance(h) {
			heads = append(heads, h)
		}
	}
	for len(heads) > 0 && err == nil {
		earliest := 0
		for i, h := range heads {
			if h.time < heads[earliest].time {
				earliest = i
			}
		}
		h := heads[earliest]
		if err = yield(h.partition, h.record); err == nil && !advance(h) {
			heads = slices.Delete(heads, earliest, earliest+1)
		}
	}
	return err
}
