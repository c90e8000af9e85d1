package layout

import (
	"math"

	"github.com/freshet-go/freshet/internal/storage/state"
)

const (
	// minSweepStep is the least event time between two sweeps.
	minSweepStep = 1000
	// maxFloorBytes bounds a store's sweepFloors, in which a key takes floorBytes beside its own.
	maxFloorBytes, floorBytes = 64 << 10, 48
)

// sweepFloors has, for keys of the last sweep, the time below which they have no version. Otherwise
// each sweep of a busy key would pass over all that earlier ones have deleted.
type sweepFloors struct {
	swept int64 // the time that they are of; a partition that was wiped has another
	times map[string]int64
}

// lower comes before a version is written.
func (f *sweepFloors) lower(key []byte, time int64) {
	if time < f.swept {
		delete(f.times, string(key))
	}
}

// sweep frees what no read as of expired or later can find.
func (v *Versions) sweep(p *state.Partition, from, expired int64) {
	first, end := appendOrdered([]byte{versionSweep}, from), appendOrdered([]byte{versionSweep}, expired)
	done, floors, room := map[string]bool{}, map[string]int64{}, maxFloorBytes
	if v.floors.swept != from {
		v.floors.times = nil
	}
	for local := range p.Scan(first, end, false) {
		key := local[9:]
		if done[string(key)] {
			continue
		}
		done[string(key)] = true
		floor, known := v.floors.times[string(key)]
		if !known {
			floor = math.MinInt64
		}
		// The busiest keys come first.
		if floor = v.sweepVersions(p, key, floor, expired); room >= len(key)+floorBytes {
			floors[string(key)], room = floor, room-len(key)-floorBytes
		}
	}
	if v.floors.swept = expired; len(done) > 0 {
		v.floors.times = floors
		p.DeleteRange([]byte{versionSweep}, end)
	}
}

// sweepVersions frees one key's, and returns its next floor.
func (v *Versions) sweepVersions(p *state.Partition, key []byte, floor, expired int64) (next int64) {
	latest, since, found := state.GetValue(p, v.latestKey(key))
	needed := found && since > expired // the version that was current at that time
	if next = expired; found && !needed {
		if next = since; latest[0] == 0 {
			p.Delete(v.latestKey(key))
		}
	}
	for old := range v.between(p, key, floor, expired) {
		if needed {
			next, needed = readOrdered(old[len(old)-timeBytes:]), false
		} else {
			p.Delete(old)
		}
	}
	return next
}
