package replay

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Once a topic has gained partitions, a key's older records are in one and its newer in another. So a
// replay of several partitions merges them by their timestamps, and waits for any that has a backlog.

// lane is one source's place in the merge.
type lane struct {
	// delivery is nil while the source has nothing fetched. Otherwise head is its next record.
	delivery *delivery
	head     record.Record
	end      int64 // as last heard
}

// stepMerged is step for several sources. It applies records until one source has none left in hand.
func (w *worker) stepMerged() (bool, error) {
	if err := w.fillLanes(); err != nil || w.ctx.Err() != nil {
		return false, err
	}
	var order []int
	for i := range w.lanes {
		if l := &w.lanes[i]; l.delivery != nil {
			order = append(order, i)
		} else if w.reached[i].Position < l.end {
			return false, nil
		}
	}
	if order == nil {
		return false, nil
	}
	select {
	case w.turns <- struct{}{}:
		defer func() { <-w.turns }()
	case <-w.ctx.Done():
		return false, nil
	}
	byTime := func(a, b int) int {
		return cmp.Or(cmp.Compare(w.lanes[a].head.Time, w.lanes[b].head.Time), cmp.Compare(a, b))
	}
	slices.SortFunc(order, byTime)
	for w.ctx.Err() == nil {
		first := order[0]
		if err := w.applyRecord(w.lanes[first].delivery, &w.lanes[first].head); err != nil {
			return false, err
		}
		if err := w.advance(first); err != nil {
			return false, err
		} else if w.lanes[first].delivery == nil {
			break
		}
		later, _ := slices.BinarySearchFunc(order[1:], first, byTime)
		copy(order, order[1:later+1])
		order[later] = first
	}
	for _, i := range order {
		w.replay.report(i, w.reached[i].Progress)
	}
	if err := w.target.Part.Err(); err != nil {
		return false, err
	}
	return true, w.commitIfFull()
}

// fillLanes gives each source the next record that has been fetched for it.
func (w *worker) fillLanes() error {
	for {
		d := w.replay.take(func(source int) bool { return w.lanes[source].delivery == nil })
		if d == nil {
			return nil
		} else if d.Err != nil {
			return d.Err
		}
		if err := w.checkTombstones(d, noLimit); err != nil || w.ctx.Err() != nil {
			return err
		}
		w.lanes[d.source] = lane{delivery: d, end: d.End}
		if err := w.advance(d.source); err != nil {
			return err
		}
	}
}

// advance reads a lane's next record, or else finishes its delivery.
func (w *worker) advance(source int) error {
	l := &w.lanes[source]
	d := l.delivery
	if d.Chunk != nil {
		if ok, err := d.Chunk.Next(&l.head); ok || err != nil {
			return err
		}
		d.Chunk.Release()
	}
	*l = lane{end: l.end}
	w.pass(d, noLimit, true)
	w.replay.report(source, w.reached[source].Progress)
	w.replay.applied(source)
	return nil
}
