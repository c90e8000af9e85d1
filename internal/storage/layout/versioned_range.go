package layout

import (
	"bytes"
	"iter"
	"math"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// History yields the values that a key had at any time from q.Since to q.Until, in order of time.
// It leaves out deletes, and versions that were replaced before the history starts.
func (v *Versions) History(r state.Reader, key []byte, q Range) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		first, last := q.Since, q.Until
		from := max(first, v.historyStart(v.meta(r)))
		switch {
		case first > last:
			return
		case len(q.After) == 8 && q.Reverse:
			last = min(last, readOrdered(q.After)-1)
		case len(q.After) == 8:
			first = readOrdered(q.After) + 1
		default:
		}
		// The range begins with the version that was current at its start.
		if q.Reverse || q.After == nil {
			first = v.currentAt(r, key, from)
		}
		offer := func(version []byte, time, until int64) bool {
			return version[0] == 0 || until != 0 && until <= from ||
				yield(Entry{Key: key, Value: version[1:], Time: time, Until: until, Cursor: appendOrdered(nil, time)})
		}
		if q.Reverse {
			until := v.nextAfter(r, key, last)
			for time, version := range v.versions(r, key, first, last, true) {
				if !offer(version, time, until) {
					return
				}
				until = time
			}
			return
		}
		var held []byte
		var since int64
		for time, version := range v.versions(r, key, first, math.MaxInt64, false) {
			if held != nil && !offer(held, since, time) || time > last {
				return
			}
			held, since = append(held[:0], version...), time
		}
		if held != nil {
			offer(held, since, 0)
		}
	}
}

// Every yields each key's versions in order of time, from the one that was current when the history
// starts. A delete has a nil value.
func (v *Versions) Every(r state.Reader) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		start := v.historyStart(v.meta(r))
		for local := range r.Scan([]byte{versionLatest}, []byte{versionLatest + 1}, false) {
			key, leading := bytes.Clone(local[1:]), true
			for time, version := range v.versions(r, key, v.currentAt(r, key, start), math.MaxInt64, false) {
				if leading = leading && version[0] == 0; !leading && !yield(Entry{Key: key, Value: valueOf(version), Time: time}) {
					return
				}
			}
		}
	}
}

// Mend is Put that also takes a version from before the history, if it becomes the key's latest.
func (v *Versions) Mend(p *state.Partition, key, value []byte, time int64) bool {
	if _, since, found := state.GetValue(p, v.latestKey(key)); found && time < since && v.tooOld(p, time) {
		return false
	}
	v.logVersion(p, key, value, time)
	v.store(p, key, value, time)
	return true
}

// currentAt returns the time of the version that a key had at a time. With none, it is that time.
// A key's latest version is never hidden by the history's start, so it may be earlier than that.
func (v *Versions) currentAt(r state.Reader, key []byte, at int64) int64 {
	for time := range v.versions(r, key, math.MinInt64, at, true) {
		return time
	}
	return at
}

// nextAfter returns the time of a key's first version after a time, or 0.
func (v *Versions) nextAfter(r state.Reader, key []byte, at int64) int64 {
	if at < math.MaxInt64 {
		for time := range v.versions(r, key, at+1, math.MaxInt64, false) {
			return time
		}
	}
	return 0
}

// versions yields a key's versions with times from first to last, its latest included.
func (v *Versions) versions(r state.Reader, key []byte, first, last int64, reverse bool) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		latest := func() bool {
			version, time, ok := state.GetValue(r, v.latestKey(key))
			return !ok || time < first || time > last || yield(time, version)
		}
		if first > last || reverse && !latest() {
			return
		}
		end := Successor(v.historyKey(key, last))
		for local, version := range r.Scan(v.historyKey(key, first), end, reverse) {
			if !yield(readOrdered(local[len(local)-8:]), version) {
				return
			}
		}
		if !reverse {
			latest()
		}
	}
}
