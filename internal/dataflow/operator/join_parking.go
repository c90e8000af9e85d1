package operator

import (
	"bytes"
	"encoding/binary"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// The sides, as a parked record's key spells them.
const (
	rightSide = 0
	leftSide  = 1
)

// parking holds the records of a left or outer join that have no partner yet.
type parking struct {
	op    *task.Op
	clock *task.EventClock
	rows  *store.Rows[[]byte, []byte]
	// wait is how long each side's records stay, and emit passes one on.
	wait [2]int64
	emit [2]func(key, value []byte, time int64)
	// oldest is at most the time of any of a side's parked records.
	oldest [2]int64

	key, list []byte
}

func newParking(op *task.Op, config StreamJoinConfig, clock *task.EventClock, rows *store.Rows[[]byte, []byte], emit [2]func(key, value []byte, time int64)) *parking {
	p := &parking{
		op: op, clock: clock, rows: rows, emit: emit,
		wait: [2]int64{rightSide: config.Before + config.Grace, leftSide: config.After + config.Grace},
	}
	if !config.RightAlone {
		p.oldest[rightSide] = task.NothingHeld
	}
	op.Holds(op.Node, clock, p.first)
	op.Holding = p.holding
	return p
}

// first returns the time of the first parked record.
func (p *parking) first() int64 {
	from, time := min(p.oldest[leftSide], p.oldest[rightSide]), int64(task.NothingHeld)
	if from == task.NothingHeld {
		return from
	}
	for key := range p.rows.Part.Scan(p.place(from, 0, nil), nil, false) {
		time = int64(binary.BigEndian.Uint64(key))
		break
	}
	p.op.Check(p.rows.Part.Err())
	p.oldest = [2]int64{max(p.oldest[0], time), max(p.oldest[1], time)}
	return time
}

func (p *parking) place(time int64, side byte, key []byte) []byte {
	p.key = append(append(binary.BigEndian.AppendUint64(p.key[:0], uint64(time)), side), key...)
	return p.key
}

// openFrom returns the lowest time of a side's records that can still get a partner.
func (p *parking) openFrom(side byte) int64 { return window.Add(p.clock.Now(), -p.wait[side]) }

// add parks the record in hand.
func (p *parking) add(side byte, key, value []byte, time int64) {
	place := p.place(time, side, key)
	list, _, _ := p.rows.Format.Get(p.rows.Part, place, layout.Latest)
	p.list = layout.AppendParked(p.list[:0], list, side, layout.Parked{Value: value, Headers: p.op.Headers})
	if p.op.Check(p.rows.Part.Err()) {
		p.rows.Put(nil, place, store.Row[[]byte]{Value: p.list, Time: time, Found: true})
	}
	p.oldest[side] = min(p.oldest[side], time)
}

// remove forgets a side's records of one key and time, because of a record at another time.
func (p *parking) remove(side byte, key []byte, time, cause int64) {
	if time < p.oldest[side] {
		return
	}
	place := p.place(time, side, key)
	if _, parked := p.rows.Part.Get(place); p.op.Check(p.rows.Part.Err()) && parked {
		p.rows.Put(nil, place, store.Row[[]byte]{Time: cause})
	}
}

// release passes on, by time, the records whose windows have closed. cause is the time to log that with.
func (p *parking) release(cause int64) {
	open := [2]int64{p.openFrom(0), p.openFrom(1)}
	for p.op.Err() == nil {
		from := int64(task.NothingHeld)
		for side, oldest := range p.oldest {
			if oldest < open[side] {
				from = min(from, oldest)
			}
		}
		if from == task.NothingHeld {
			return
		}
		p.releaseFrom(from, open, cause)
	}
}

// releaseFrom scans only for as long as some side can have records due. So the records of the side
// that waits longer are passed over once, however often the other's are released.
func (p *parking) releaseFrom(from int64, open [2]int64, cause int64) {
	stop, firstOpen := int64(task.NothingHeld), [2]int64{task.NothingHeld, task.NothingHeld}
	due := func(side byte, time int64) bool { return p.oldest[side] <= time && time < open[side] }
	for place, stored := range p.rows.Part.Scan(p.place(from, 0, nil), nil, false) {
		time, side := int64(binary.BigEndian.Uint64(place)), place[8]
		if (!due(leftSide, time) && !due(rightSide, time)) || p.op.Err() != nil {
			stop = time
			break
		}
		if due(side, time) {
			p.emitAll(side, place[9:], stored[8:], time)
			p.rows.Put(nil, place, store.Row[[]byte]{Time: cause})
		} else {
			firstOpen[side] = min(firstOpen[side], time)
		}
	}
	p.op.Check(p.rows.Part.Err())
	for side, oldest := range p.oldest {
		if oldest >= from {
			p.oldest[side] = max(oldest, min(stop, firstOpen[side]))
		}
	}
}

// emitAll passes on the records of one entry, each with its own headers.
func (p *parking) emitAll(side byte, key, list []byte, time int64) {
	headers := p.op.Headers
	records, _ := layout.ReadParked(bytes.Clone(list)) // Output keeps the headers' bytes.
	for _, r := range records {
		p.op.Headers = r.Headers
		p.emit[side](key, r.Value, time)
	}
	p.op.Headers = headers
}

func (p *parking) holding() string {
	first := p.first()
	if first == task.NothingHeld {
		return ""
	}
	side := byte(leftSide)
	if p.oldest[leftSide] > first {
		side = rightSide
	}
	return heldUntil("records with no partner", window.Add(first, p.wait[side]+1), p.clock.Now())
}
