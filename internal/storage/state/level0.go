package state

import (
	"bytes"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Level 0 has two measures. Its depth is the most tables that cover one key, and is what Pebble
// compacts by. Its sublevels are the longest chain of tables that each overlap an older one, and are
// what a read pays for: a seek in each. Keys that arrive nearly in order build a staircase, in which
// each table overlaps only the last. That is two deep however tall it grows, so Pebble leaves it be.
const (
	// At lazyDepth Pebble compacts, which rewrites all that lies beneath.
	lazyDepth = 20
	// Above flattenSublevels, we ask for the compaction that Pebble has not started.
	flattenSublevels = 24
	// Above maxSublevels, commits wait.
	maxSublevels = 48
)

// awaitCompaction holds a commit back while level 0 is too tall, until the disk fails or closes.
// All that time a compaction is running, Pebble's or ours. It stands in for Pebble's own write
// stall, which goes by depth and would never end on a full disk.
func (d *disk) awaitCompaction() error {
	if !d.grown.Swap(false) {
		return nil
	}
	const pause, warnEvery = 5 * time.Millisecond, 2000
	for n, began := 1, time.Now(); ; n++ {
		sublevels, err := d.tendLevel0()
		if err != nil || sublevels <= maxSublevels {
			return err
		}
		if n%warnEvery == 0 {
			d.log.Warn("a commit is waiting for the state directory's disk to catch up", "dir", d.fs.dir, "waited", time.Since(began))
		}
		select {
		case <-d.closing.Done():
			return ErrClosed
		case <-time.After(pause):
		}
	}
}

// tendLevel0 counts the sublevels, and starts to flatten them if need be.
func (d *disk) tendLevel0() (sublevels int, err error) {
	err = d.use(func() error {
		m := d.db.Metrics()
		if sublevels = int(m.Levels[0].Sublevels); sublevels > flattenSublevels {
			d.grown.Store(true) // other commits must look too
		}
		if neglected(m) && d.flattening.CompareAndSwap(false, true) {
			d.flattener.Go(func() {
				defer d.flattening.Store(false)
				_ = d.use(d.flatten) // it records a failure for the next commit
			})
		}
		return nil
	})
	return sublevels, err
}

// neglected reports whether level 0 is tall and Pebble does nothing about it. While Pebble is at
// work it may be lowering those very tables, and to ask as well would rewrite the data twice.
func neglected(m *pebble.Metrics) bool {
	return m.Levels[0].Sublevels > flattenSublevels && m.Compact.NumInProgress == 0
}

// flatten compacts the tallest chain of level 0 for as long as that level is neglected. If the disk
// fails meanwhile, it may not return until the disk closes.
func (d *disk) flatten() error {
	for d.fs.failure() == nil && neglected(d.db.Metrics()) {
		levels, err := d.db.SSTables()
		if err != nil {
			return err
		}
		// One key is enough. In level 0 Pebble adds every table that overlaps one it has taken, and
		// in the levels below, which it goes on to compact, a wider range would be wasted work.
		key := topKey(levels[0])
		err = d.db.Compact(d.closing, key, append(slices.Clip(key), 0), false)
		if d.closing.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// topKey returns the first key of a table in the highest sublevel. The tables come oldest first.
func topKey(tables []pebble.SSTableInfo) (key []byte) {
	heights, tallest := make([]int, len(tables)), 0
	for i := range tables {
		t := &tables[i]
		for j := range i {
			if older := &tables[j]; heights[j] > heights[i] && !endsBefore(older, t) && !endsBefore(t, older) {
				heights[i] = heights[j]
			}
		}
		if heights[i]++; heights[i] > tallest {
			tallest, key = heights[i], t.Smallest.UserKey
		}
	}
	return key
}

func endsBefore(a, b *pebble.SSTableInfo) bool {
	order := bytes.Compare(a.Largest.UserKey, b.Smallest.UserKey)
	return order < 0 || order == 0 && a.Largest.IsExclusiveSentinel()
}

// stopCompacting ends every wait for a compaction. One that is running goes on to its end.
func (d *disk) stopCompacting() {
	// In this order, as Pebble panics if it is given a turn for a compaction that was called off.
	d.options.Experimental.CompactionScheduler.Unregister()
	d.beginClosing()
}
