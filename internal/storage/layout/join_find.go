package layout

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// joinPage is how many refs are read from the partition's index at a time, since one record can have
// millions of partners.
const joinPage = 256

func compareRefs(a, b joinRef) int {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.number, b.number))
}

// Find calls f for each live record of a key with a time in [from, to], by time and then by arrival.
// The value is valid during the call.
func (j *JoinRecords) Find(p *state.Partition, key []byte, from, to int64, f func(value []byte, time int64)) {
	if from = max(from, j.visible()); to < max(0, from) {
		return
	}
	hash := xxhash.Sum64(key)
	recent := j.recent.find(j.found[:0], hash, from, to, math.MaxInt)
	if cap(recent) <= 16*joinPage {
		j.found = recent
	}
	if len(recent) > 1 {
		slices.SortFunc(recent, compareRefs)
	}
	if from <= j.coldest {
		j.findSpilled(p, hash, from, min(to, j.coldest), func(ref joinRef) {
			for ; len(recent) > 0 && compareRefs(recent[0], ref) < 0; recent = recent[1:] {
				j.visit(p, key, recent[0], f)
			}
			j.visit(p, key, ref, f)
		})
	}
	for _, ref := range recent {
		j.visit(p, key, ref, f)
	}
}

func (j *JoinRecords) visit(p *state.Partition, key []byte, ref joinRef, f func(value []byte, time int64)) {
	if stored, ok := p.Get(j.recordKey(ref.time, ref.number)); ok {
		if _, own, value := splitJoinRecord(stored); bytes.Equal(own, key) {
			f(value, ref.time)
		}
	}
}

// Has reports whether the key's hash has a live record with a time in [from, to].
func (j *JoinRecords) Has(p *state.Partition, key []byte, from, to int64) bool {
	if from = max(from, j.visible()); to < max(0, from) {
		return false
	}
	hash := xxhash.Sum64(key)
	if j.found = j.recent.find(j.found[:0], hash, from, to, 1); len(j.found) > 0 {
		return true
	}
	for segment := range j.segments(from, min(to, j.coldest)) {
		j.value = append(j.value[:0], j.indexKey(segment, joinRef{hash: hash, time: from})...)
		if _, ok := p.Get(j.value[:len(j.value)-16]); !ok {
			continue
		}
		for range p.Scan(j.value, j.indexKey(segment, joinRef{hash: hash, time: to, number: math.MaxInt64}), false) {
			return true
		}
	}
	return false
}

// findSpilled calls f with the refs in the partition's index, in order, and never during a scan.
func (j *JoinRecords) findSpilled(p *state.Partition, hash uint64, from, to int64, f func(joinRef)) {
	for segment := range j.segments(from, to) {
		next := joinRef{hash: hash, time: from}
		// A point read of a missing key rarely reaches the disk, and a scan always does.
		start := j.indexKey(segment, next)
		for _, more := p.Get(start[:len(start)-16]); more; {
			j.value, j.page, more = append(j.value[:0], j.indexKey(segment, next)...), j.page[:0], false
			for local := range p.Scan(j.value, j.indexKey(segment, joinRef{hash: hash, time: to, number: math.MaxInt64}), false) {
				next.time, next.number = int64(binary.BigEndian.Uint64(local[18:])), int64(binary.BigEndian.Uint64(local[26:]))
				if more = len(j.page) == joinPage; more {
					break
				}
				j.page = append(j.page, next)
			}
			for _, ref := range j.page {
				f(ref)
			}
		}
	}
}
