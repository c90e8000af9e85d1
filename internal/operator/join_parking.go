package operator

import (
	"encoding/binary"
	"math"

	"github.com/freshet-go/freshet/internal/store"
	"github.com/freshet-go/freshet/internal/task"
	"github.com/freshet-go/freshet/internal/window"
)

// The sides, as a parked record's key spells them.
const (
	rightSide = 0
	leftSide  = 1
)

const nothingParked = math.MaxInt64

// parking holds the records of a left or outer join that have no partner yet.
type parking struct {
	op   *task.Op
	now  *int64
	rows *store.Rows[[]byte, []byte]
	// wait is how long each side's records stay, and emit passes one on.
	wait     [2]int64
	emit     [2]func(key, value []byte, time int64)
	leftOnly bool
	// gate decides when the store is next looked at: once a record of that time would be due. It is
	// the time of the last record that a look visited, as in Java, or of an older one parked since.
	gate *int64
	// oldest is at most the time of any parked record.
	oldest int64

	key, list []byte
}

func newParking(op *task.Op, config StreamJoinConfig, now *int64, rows *store.Rows[[]byte, []byte], emit [2]func(key, value []byte, time int64)) *parking {
	p := &parking{
		op: op, now: now, rows: rows, emit: emit, leftOnly: !config.RightAlone, gate: op.Clock(config.Name + "@gate"),
		wait: [2]int64{rightSide: config.Before + config.Grace, leftSide: config.After + config.Grace},
	}
	// A commit has one copy of the gate for all inputs, so it may go down as well as up.
	if p.oldest = p.edge(false); p.oldest == nothingParked || *p.gate < 0 || *p.gate == nothingParked {
		*p.gate = p.oldest
	}
	op.Holding = p.holding
	op.OnAdvance(func(eventTime int64) {
		*now = max(*now, eventTime)
		p.release(-1)
	})
	return p
}

// edge returns the time of the first or the last parked record.
func (p *parking) edge(last bool) int64 {
	time := int64(nothingParked)
	for key := range p.rows.Part.Scan(p.place(max(0, p.oldest), 0, nil), nil, last) {
		time = int64(binary.BigEndian.Uint64(key))
		break
	}
	p.op.Check(p.rows.Part.Err())
	return time
}

func (p *parking) place(time int64, side byte, key []byte) []byte {
	p.key = append(append(binary.BigEndian.AppendUint64(p.key[:0], uint64(time)), side), key...)
	return p.key
}

func (p *parking) add(side byte, key, value []byte, time int64) {
	place := p.place(time, side, key)
	list, _, _ := p.rows.Format.Get(p.rows.Part, place, store.Latest)
	p.list = store.AppendUnmatched(append(p.list[:0], list...), side, value)
	if p.op.Check(p.rows.Part.Err()) {
		p.rows.Put(nil, place, store.Row[[]byte]{Value: p.list, Time: time, Found: true})
	}
	p.oldest, *p.gate = min(p.oldest, time), min(*p.gate, time)
}

// remove forgets a side's records of one key and time, because of a record at another time.
func (p *parking) remove(side byte, key []byte, time, cause int64) {
	if time < p.oldest || (side == rightSide && p.leftOnly) {
		return
	}
	place := p.place(time, side, key)
	if _, parked := p.rows.Part.Get(place); p.op.Check(p.rows.Part.Err()) && parked {
		p.rows.Put(nil, place, store.Row[[]byte]{Time: cause})
	}
}

// releaseFor is called for a record of that side which is the latest so far.
func (p *parking) releaseFor(side byte) {
	if *p.gate != nothingParked && window.Add(*p.gate, p.wait[side]) < *p.now {
		p.release(*p.now)
	}
}

// release passes on the records whose windows have closed. cause is the time to log that with.
func (p *parking) release(cause int64) {
	var open [2]bool
	gate, oldest := int64(nothingParked), int64(nothingParked)
	for place, stored := range p.rows.Part.Scan(p.place(p.oldest, 0, nil), nil, false) {
		time, side := int64(binary.BigEndian.Uint64(place)), place[8]
		if gate = time; open[leftSide] && open[rightSide] || p.op.Err() != nil {
			break
		}
		values, _ := store.ReadUnmatched(stored[8:])
		if window.Add(time, p.wait[side]) >= *p.now {
			if open[side], oldest = true, min(oldest, time); p.leftOnly {
				gate = p.edge(true) // The look would go on to the end, and find nothing more.
				break
			}
			if open[leftSide] && open[rightSide] && len(values) > 1 {
				break // The look ends at this entry's second record.
			}
			continue
		}
		for _, value := range values {
			p.emit[side](place[9:], value, time)
		}
		p.rows.Put(nil, place, store.Row[[]byte]{Time: cause})
	}
	*p.gate, p.oldest = gate, oldest
	p.op.Check(p.rows.Part.Err())
}

func (p *parking) holding() string {
	if p.oldest = p.edge(false); p.oldest == nothingParked {
		return ""
	}
	due := window.Add(max(p.oldest, *p.gate), max(p.wait[leftSide], p.wait[rightSide])+1)
	return heldUntil("records with no partner", due, *p.now)
}
