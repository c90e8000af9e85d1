package layout

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// valueFunc returns what replaces one of a user's values, which is not null. part is that of the store's Version.
type valueFunc func(part int, value []byte) []byte

func (f valueFunc) optional(part int, value []byte) []byte {
	if value == nil {
		return nil
	}
	return f(part, value)
}

// migratable is a format that can find a user's values in its own bytes. It changes no argument, and
// leaves what it cannot read for Apply to refuse.
type migratable interface {
	// mapLogged returns a changelog record's value, with f applied to the user's values in it.
	mapLogged(key, value []byte, f valueFunc) []byte
	// mapStored does the same for any local entry.
	mapStored(local, stored []byte, f valueFunc) []byte
	// relog logs a local entry that is about to get converted values, so that a replay replaces the old ones.
	relog(p *state.Partition, local, old, converted []byte)
}

// timeBytes is the size of the time that state.PutValue puts before a value.
const timeBytes = 8

func (keyValue) mapLogged(_, value []byte, f valueFunc) []byte { return f(0, value) }

func (keyValue) mapStored(_, stored []byte, f valueFunc) []byte {
	return slices.Concat(stored[:timeBytes], f(0, stored[timeBytes:]))
}

func (keyValue) relog(p *state.Partition, local, _, converted []byte) {
	value, time := state.SplitValue(converted)
	p.Log(local, value, time, nil)
}

func (*Expiring) mapLogged(_, value []byte, f valueFunc) []byte { return f(0, value) }

func (*Expiring) mapStored(local, stored []byte, f valueFunc) []byte {
	if local[0] != ttlRows {
		return stored
	}
	return keyValue{}.mapStored(local, stored, f)
}

func (*Expiring) relog(p *state.Partition, local, old, converted []byte) {
	keyValue{}.relog(p, local[1:], old, converted)
}

func (*Windows) mapLogged(_, value []byte, f valueFunc) []byte { return f(0, value) }

func (*Windows) mapStored(local, stored []byte, f valueFunc) []byte {
	if local[0] != windowRows {
		return stored
	}
	return keyValue{}.mapStored(local, stored, f)
}

func (w *Windows) relog(p *state.Partition, local, old, converted []byte) {
	n := len(local) - w.Shape.KeyBytes()
	key := appendFlipped(appendUnescaped(nil, local[segmentPrefix:n-2]), local[n:])
	if w.Shape.Kind != window.Session {
		key = append(key, 0, 0, 0, 0)
	}
	keyValue{}.relog(p, key, old, converted)
}

func (*SuppressBuffer) mapLogged(_, entry []byte, f valueFunc) []byte {
	return mapHeld(entry, func(h *Held) {
		h.Prior, h.Old, h.New = f.optional(0, h.Prior), f.optional(0, h.Old), f.optional(0, h.New)
	})
}

func (s *SuppressBuffer) mapStored(local, stored []byte, f valueFunc) []byte {
	if local[0] != suppressRows {
		return stored
	}
	return s.mapLogged(nil, stored, f)
}

func (s *SuppressBuffer) relog(p *state.Partition, local, _, converted []byte) {
	s.Log(p, local[1:], converted)
}

func mapHeld(entry []byte, change func(*Held)) []byte {
	h, ok := ReadHeld(entry)
	if !ok {
		return entry
	}
	r := heldReader{rest: entry[timeBytes:]}
	h.Origin.Offset, h.Origin.Topic, h.Origin.Partition = r.int64(), string(r.optional()), int32(r.int32())
	change(&h)
	return h.Append(nil)
}

// mapLogged is for a grace buffer. Subscriptions have no migration.
func (checked) mapLogged(key, entry []byte, f valueFunc) []byte {
	return mapHeld(entry, func(h *Held) {
		if bytes.HasPrefix(key, GraceDeferrals().Prefix) {
			h.New = mapHeld(h.New, func(deferred *Held) { deferred.New = f.optional(0, deferred.New) })
		} else {
			h.New = f.optional(0, h.New)
		}
	})
}

func (c checked) mapStored(local, stored []byte, f valueFunc) []byte {
	return slices.Concat(stored[:timeBytes], c.mapLogged(local, stored[timeBytes:], f))
}

func (unmatched) mapLogged(key, entry []byte, f valueFunc) []byte {
	records, ok := ReadParked(entry)
	if !ok || len(key) <= timeBytes || key[timeBytes] > 1 {
		return entry
	}
	_, headers := splitParked(entry)
	side, list := key[timeBytes], appendLength([]byte{1}, len(records))
	for _, r := range records {
		if bytes.HasPrefix(key, UnmatchedDeferrals().Prefix) {
			r.Value = mapHeld(r.Value, func(deferred *Held) { deferred.New = f.optional(int(deferred.Since&1), deferred.New) })
		} else {
			r.Value = f(int(side), r.Value)
		}
		list = append(append(appendLength(list, 1+len(r.Value)), side), r.Value...)
	}
	return append(list, headers...)
}

func (u unmatched) mapStored(local, stored []byte, f valueFunc) []byte {
	return slices.Concat(stored[:timeBytes], u.mapLogged(local, stored[timeBytes:], f))
}

func (u unmatched) relog(p *state.Partition, local, _, converted []byte) {
	entry, time := state.SplitValue(converted)
	u.Put(p, local, entry, time)
}

func (*Versions) mapLogged(key, value []byte, f valueFunc) (mapped []byte) {
	if !IsHistoryRecord(key) {
		return f(0, value)
	}
	for in := (heldReader{rest: value}); len(in.rest) > 0; {
		rest := in.rest
		in.take(2 * timeBytes)
		in.optional()
		head, version := rest[:len(rest)-len(in.rest)], in.optional()
		if in.short {
			return value
		}
		mapped = appendOptional(append(mapped, head...), f.optional(0, version))
	}
	return mapped
}

func (*Versions) mapStored(local, stored []byte, f valueFunc) []byte {
	n := 1 // the bytes before the value
	if local[0] == versionLatest && !IsHistoryRecord(local[1:]) {
		n += timeBytes
	} else if local[0] != versionHistory {
		return stored
	}
	if stored[n-1] == 0 {
		return stored
	}
	return slices.Concat(stored[:n], f(0, stored[n:]))
}

// relog relies on a pass to reach the latest versions first, since a replaced one is followed by the latest again.
func (v *Versions) relog(p *state.Partition, local, _, converted []byte) {
	clock, _ := v.meta(p)
	if local[0] == versionLatest {
		version, time := state.SplitValue(converted)
		p.Log(local[1:], valueOf(version), time, headersAt(time, clock))
		return
	}
	n := len(local) - timeBytes
	key, time := appendUnescaped(nil, local[1:n-2]), readOrdered(local[n:])
	latest, since, found := state.GetValue(p, v.latestKey(key))
	if !found {
		return
	}
	// The history record comes first: whichever of the two lands removes the mark, and only that one lasts.
	latest = bytes.Clone(latest)
	v.keepReplaced(p, key, valueOf(converted), time, since)
	v.logReplaced(p)
	p.Log(key, valueOf(converted), time, headersAt(time, clock))
	p.Log(key, valueOf(latest), since, headersAt(since, clock))
}

// A join's changelog is never compacted, and a replay keeps records with equal keys. So a converted
// record says which one it replaces: the header has its place among those with its key's hash and its
// time. It also has the old one's changelog key, by which Java replaces that. Until then, the key's
// sequence number follows the mark.
const replacesHeader, sequenceBytes = "freshet.replaces", 4

func (*JoinRecords) mapLogged(key, value []byte, f valueFunc) []byte {
	if marked := f(0, value); len(marked) == len(value) || len(key) < joinSuffix {
		return value
	}
	return slices.Concat([]byte(oldMark), key[len(key)-sequenceBytes:], value)
}

// spillAll gives a copy that its task has written the index that a replay would have.
func (j *JoinRecords) spillAll(p *state.Partition) {
	j.watermark = new(int64(-1)) // The task's is not known, so nothing counts as expired.
	j.Attach(p)
	j.Spill(p, 0)
	j.Save(p)
}

// markStored marks a local record. Its sequence number is counted back from the last, which is right
// unless a later record was only logged. If it is wrong, Java alone keeps the old record too.
func (j *JoinRecords) markStored(local, stored []byte, f valueFunc) []byte {
	if local[0] != joinSegments || local[9] != joinRecords {
		return stored
	}
	_, _, value := splitJoinRecord(stored)
	sequence := (j.sequence + 1 - j.next + int64(binary.BigEndian.Uint64(local[10:]))) & math.MaxInt32
	key := binary.BigEndian.AppendUint32(make([]byte, timeBytes), uint32(sequence))
	return slices.Concat(stored[:len(stored)-len(value)], j.mapLogged(key, value, f))
}

func (*JoinRecords) mapStored(local, stored []byte, f valueFunc) []byte {
	if local[0] != joinSegments || local[9] != joinRecords {
		return stored
	}
	_, _, value := splitJoinRecord(stored)
	if !IsOld(value) {
		return stored
	}
	return slices.Concat(stored[:len(stored)-len(value)], f(0, slices.Concat([]byte(oldMark), value[len(oldMark)+sequenceBytes:])))
}

func (j *JoinRecords) relog(p *state.Partition, local, old, converted []byte) {
	time, key, value := splitJoinRecord(converted)
	_, _, marked := splitJoinRecord(old)
	j.load(p)
	number := int64(binary.BigEndian.Uint64(local[10:]))
	place := slices.IndexFunc(j.alike(p, key, time), func(ref joinRef) bool { return ref.number == number })
	logged := append(binary.BigEndian.AppendUint64(slices.Clone(key), uint64(time)), marked[len(oldMark):][:sequenceBytes]...)
	p.Log(logged, value, time, []serde.Header{{Key: replacesHeader, Value: appendLength(nil, place)}})
}

// alike lists the records with a key's hash and a time, by arrival. A replay has spilled them all.
func (j *JoinRecords) alike(p *state.Partition, key []byte, time int64) []joinRef {
	j.found = j.found[:0]
	j.findSpilled(p, xxhash.Sum64(key), time, time, func(ref joinRef) { j.found = append(j.found, ref) })
	return j.found
}

// replace applies a converted record, and reports whether it is one. If the old one has expired, so has it.
func (j *JoinRecords) replace(p *state.Partition, key, value []byte, time int64, headers []serde.Header) bool {
	if len(headers) != 1 || headers[0].Key != replacesHeader || len(headers[0].Value) != 4 {
		return false
	}
	j.Spill(p, 0)
	if refs, place := j.alike(p, key, time), binary.BigEndian.Uint32(headers[0].Value); int64(place) < int64(len(refs)) {
		j.put(p, key, value, time, refs[place].number)
	} else {
		j.write(p, key, value, time)
		j.Spill(p, 0)
	}
	j.dirty = true
	j.Save(p)
	return true
}
