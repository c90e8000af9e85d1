package operator

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// The sides, as a parked record's key spells them.
const (
	rightSide = 0
	leftSide  = 1
)

// parkingSide is how parking hands records back to one side of its join.
type parkingSide struct {
	unmatched func(key, value []byte, time int64)
	resume    func(layout.Deferred)
}

// parking holds the records of a left or outer join that have no partner yet.
type parking struct {
	op       *task.Op
	clock    *task.EventClock
	part     *state.Partition
	format   layout.Format
	sides    [2]parkingSide
	release  *task.Release
	deferred *deferrals
	overflow *overflow
	// wait is how long each side's records stay.
	wait [2]int64
	// oldest is at most the time of any of a side's parked records.
	oldest [2]int64
	// next is the place before which the release has paused, or nil.
	next []byte

	key, list []byte
}

func newParking(op *task.Op, config StreamJoinConfig, clock *task.EventClock, part *state.Partition, format layout.Format, sides [2]parkingSide) *parking {
	p := &parking{
		op: op, clock: clock, part: part, format: format, sides: sides, deferred: newDeferrals(op, part, format, layout.UnmatchedDeferrals()),
		overflow: newOverflow(op, part, format), wait: [2]int64{rightSide: config.Before + config.Grace, leftSide: config.After + config.Grace},
	}
	if !config.RightAlone {
		p.oldest[rightSide] = task.NothingHeld
	}
	if p.release = op.NewRelease(p.run); p.dueFrom() != task.NothingHeld || !p.deferred.empty() {
		p.release.Pause()
	}
	op.Holds(op.Node, clock, p.first)
	op.Holding = p.holding
	return p
}

// first returns the time of the first parked record.
func (p *parking) first() int64 {
	from, time := min(p.oldest[leftSide], p.oldest[rightSide]), int64(task.NothingHeld)
	if from == task.NothingHeld || p.next != nil {
		return from
	}
	for key := range p.part.Scan(p.place(from, 0, nil), nil, false) {
		time = int64(binary.BigEndian.Uint64(key))
		break
	}
	p.op.Check(p.part.Err())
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
	place, record := p.place(time, side, key), layout.Parked{Value: value, Headers: p.op.Headers}
	if !p.addToEntry(place, side, record) {
		place, p.list = p.overflow.keyOf(place, p.overflow.next(place)), layout.AppendParked(p.list[:0], nil, side, record)
	}
	if p.tooLarge(place) {
		p.op.Fail(&task.RecordError{Position: p.op.Position(), Operator: p.op.Name, Stage: task.Producing, Err: fmt.Errorf(
			"an unmatched record takes %d bytes, which is over the changelog's limit of %d, and cannot be skipped: raise max.request.size and the topic's max.message.bytes",
			len(place)+len(p.list), p.op.MaxRecordBytes)})
	}
	if p.op.Check(p.part.Err()) {
		p.format.Put(p.part, place, p.list, time)
	}
	p.oldest[side] = min(p.oldest[side], time)
}

// addToEntry sets list to the place's entry with one more record, unless that belongs in the overflow.
// The first release knows no overflow, so beside it an entry takes all that the changelog has room for.
func (p *parking) addToEntry(place []byte, side byte, record layout.Parked) bool {
	entry, _, _ := p.format.Get(p.part, place, layout.Latest)
	listed := layout.ParkedCount(entry)
	if listed >= maxListed && (p.op.BesideFirstRelease == nil || !p.op.BesideFirstRelease()) {
		return false
	}
	p.list = layout.AppendParked(p.list[:0], entry, side, record)
	return listed == 0 || (!p.tooLarge(place) && p.overflow.next(place) == 0)
}

func (p *parking) tooLarge(place []byte) bool {
	return len(place)+len(p.list) > p.op.MaxRecordBytes && p.part.Logged()
}

// remove forgets a side's records of one key and time, because of a record at another time.
func (p *parking) remove(side byte, key []byte, time, cause int64) {
	if time < p.oldest[side] {
		return
	}
	place := p.place(time, side, key)
	if _, parked := p.part.Get(place); p.op.Check(p.part.Err()) && parked {
		p.overflow.drain(place, cause, func([]byte) bool { return true })
		p.format.Put(p.part, place, nil, cause)
	}
}

// clearWay releases what a record of that time makes due, and reports whether it can be joined now.
func (p *parking) clearWay(time int64) bool {
	if !p.release.Paused() {
		p.clock.Observe(time)
		p.releaseDue(time)
	}
	return !p.release.Paused()
}

// postpone defers the record in hand. If that is too large it reports false, and the record goes ahead.
func (p *parking) postpone(side byte, key, value []byte, time int64) bool {
	if p.deferred.push(side, key, value, time) {
		return true
	}
	p.next = nil // It may move the clock.
	return false
}

// run passes on what is due, and joins each deferred record once nothing is.
func (p *parking) run() {
	for {
		r, ok := p.deferred.peek()
		if !ok {
			p.releaseDue(-1)
			return
		}
		if p.releaseDue(r.Time); !p.clearWay(r.Time) || !p.release.Next() {
			return
		}
		p.deferred.pop(r, p.sides[r.Side].resume)
	}
}

// dueFrom returns the lowest time that a record which is due can have, or task.NothingHeld.
func (p *parking) dueFrom() int64 {
	from := int64(task.NothingHeld)
	for side, oldest := range p.oldest {
		if oldest < p.openFrom(byte(side)) && p.clock.Now() >= 0 {
			from = min(from, oldest)
		}
	}
	return from
}

// releaseDue passes on, by time, the records whose windows have closed. cause is the time to log that with.
func (p *parking) releaseDue(cause int64) {
	for from := p.dueFrom(); from != task.NothingHeld && p.op.Err() == nil && !p.release.Paused(); from = p.dueFrom() {
		p.releaseFrom(from, cause)
	}
}

// releaseFrom scans only for as long as some side can have records due. So the records of the side
// that waits longer are passed over once, however often the other's are released.
func (p *parking) releaseFrom(from, cause int64) {
	open := [2]int64{p.openFrom(0), p.openFrom(1)}
	stop, firstOpen := int64(task.NothingHeld), [2]int64{task.NothingHeld, task.NothingHeld}
	due := func(side byte, time int64) bool { return p.oldest[side] <= time && time < open[side] }
	start := p.place(from, 0, nil)
	if p.next != nil {
		// The place has the time from. The right side's records of that time lie before it, even if they are open.
		if start, p.next = p.next, nil; from >= open[rightSide] {
			firstOpen[rightSide] = from
		}
	}
	for place, stored := range p.part.Scan(start, nil, false) {
		time, side := int64(binary.BigEndian.Uint64(place)), place[8]
		if !due(leftSide, time) && !due(rightSide, time) {
			stop = time
			break
		}
		if !due(side, time) {
			firstOpen[side] = min(firstOpen[side], time)
		} else if !p.release.Next() || !p.releasePlace(place, stored[8:], cause) {
			stop, p.next = time, bytes.Clone(place)
			break
		}
	}
	p.op.Check(p.part.Err())
	for side, oldest := range p.oldest {
		if oldest >= from {
			p.oldest[side] = max(oldest, min(stop, firstOpen[side]))
		}
	}
}

// releasePlace passes on a place's records, and reports false if the release has paused among them.
// The next of them is then the place's entry.
func (p *parking) releasePlace(place, entry []byte, cause int64) bool {
	time, side, key, whole := int64(binary.BigEndian.Uint64(place)), place[8], place[9:], true
	p.emitAll(side, key, entry, time)
	p.overflow.drain(place, cause, func(entry []byte) bool {
		if whole = p.release.Next(); whole {
			p.emitAll(side, key, entry, time)
		} else {
			p.format.Put(p.part, place, entry, time)
		}
		return whole
	})
	if whole {
		p.format.Put(p.part, place, nil, cause)
	}
	return whole
}

// emitAll passes on the records of one entry, each with its own headers.
func (p *parking) emitAll(side byte, key, list []byte, time int64) {
	headers := p.op.Headers
	records, _ := layout.ReadParked(bytes.Clone(list)) // Output keeps the headers' bytes.
	for _, r := range records {
		p.op.Headers = r.Headers
		p.sides[side].unmatched(key, r.Value, time)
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
