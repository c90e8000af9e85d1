package layout

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// A versioned store's partition has five areas, told apart by the first byte of the local key.
// A version is a byte that is 0 for a delete and 1 otherwise, and then the value.
const (
	versionMeta    = iota // -> highest time stored, time swept up to
	versionLatest         // + key -> time + version
	versionHistory        // + escaped key + 00 00 + time -> a version that has been replaced
	versionSweep          // + time + key -> nothing; the key has something to free once that time expires
	versionLogged         // + id -> nothing; the changelog has that history record
)

// VersionedKind is the Kind of a versioned store.
const VersionedKind = "versioned"

// Versioned returns the spec of a store that answers reads as of any time in the last history
// milliseconds.
func Versioned(name string, history int64) *Spec {
	return &Spec{Name: name, Kind: VersionedKind, History: history, Timed: true, NoCache: true, NewFormat: func() Format { return &Versions{history: history} }}
}

// Versions is the format of versioned stores. Its changelog is that of a key-value store, with each
// version's time as the record's, and with history records besides.
type Versions struct {
	expiry
	history int64
	// Stale and Refused describe the last Put: its key has a later version, or it was too old to store.
	Stale, Refused bool

	log          historyLog
	floors       sweepFloors
	local, value []byte
}

var versionMetaKey = []byte{versionMeta}

func (*Versions) meta(r state.Reader) (clock, swept int64) {
	if meta, ok := r.Get(versionMetaKey); ok && len(meta) == 16 {
		return int64(binary.BigEndian.Uint64(meta)), int64(binary.BigEndian.Uint64(meta[8:]))
	}
	return -1, 0
}

// historyStart is the earliest time that can be read or written. A watermark can go back, but what
// has been swept is gone: a delete among it would no longer hide an older version.
func (v *Versions) historyStart(clock, swept int64) int64 {
	return max(0, swept, v.expiresBy(clock)-v.history)
}

// Get implements Format. Beyond the history, only a key's latest version is found.
func (v *Versions) Get(r state.Reader, key []byte, asOf int64) ([]byte, int64, bool) {
	version, time, ok := state.GetValue(r, v.latestKey(key))
	if !ok {
		return nil, 0, false
	}
	if time <= asOf {
		return version[1:], time, version[0] == 1
	}
	if asOf < v.historyStart(v.meta(r)) {
		return nil, 0, false
	}
	for local, version := range v.between(r, key, math.MinInt64, asOf) {
		v.value = append(v.value[:0], version...)
		return v.value[1:], readOrdered(local[len(local)-8:]), version[0] == 1
	}
	return nil, 0, false
}

// between yields a key's replaced versions from the time last back to first.
func (v *Versions) between(r state.Reader, key []byte, first, last int64) iter.Seq2[[]byte, []byte] {
	end := Successor(v.historyKey(key, last))
	return r.Scan(v.historyKey(key, first), end, true)
}

// Put implements Format. Compaction keeps a key's last record, so that must be its latest version:
// a write that is too old is not logged, and one that is out of order is followed by the latest
// again. Replaying a version twice changes nothing, in Java either.
func (v *Versions) Put(p *state.Partition, key, value []byte, time int64) bool {
	if v.Stale, v.Refused = false, v.tooOld(p, time); v.Refused {
		return false
	}
	if p.Logged() {
		v.logVersion(p, key, value, time)
	}
	v.store(p, key, value, time)
	return true
}

func (v *Versions) logVersion(p *state.Partition, key, value []byte, time int64) {
	clock, _ := v.meta(p)
	p.Log(key, value, time, headersAt(time, clock))
	latest, since, found := state.GetValue(p, v.latestKey(key))
	switch v.value = append(v.value[:0], latest...); {
	case found && time < since:
		p.Log(key, valueOf(v.value), since, headersAt(since, clock))
		v.keepReplaced(p, key, value, time, since)
	case found && time > since:
		v.keepReplaced(p, key, valueOf(v.value), since, time)
	}
}

// StoredHeader marks a version that was stored although its store had seen later ones. Java logs those
// that it refuses too, so a replay refuses any other that is too old for today's history.
const StoredHeader = "freshet.stored"

var storedHeaders = []serde.Header{{Key: StoredHeader}}

func headersAt(time, clock int64) []serde.Header {
	if time < clock {
		return storedHeaders
	}
	return nil
}

// Apply implements state.Layout.
func (v *Versions) Apply(p *state.Partition, r *record.Record) error {
	if IsHistoryRecord(r.Key) {
		return v.applyHistory(p, r)
	}
	if r.Key != nil && (hasHeader(r, StoredHeader) || v.trusted || !v.tooOld(p, r.Time)) {
		v.store(p, r.Key, r.Value, r.Time)
	}
	return nil
}

func (v *Versions) tooOld(r state.Reader, time int64) bool { return time < v.historyStart(v.meta(r)) }

// encode returns a value as a version, in memory that the next write reuses.
func (v *Versions) encode(value []byte) []byte {
	if v.value = append(append(v.value[:0], 1), value...); value == nil {
		v.value[0] = 0
	}
	return v.value
}

// valueOf undoes encode.
func valueOf(version []byte) []byte {
	if version[0] == 0 {
		return nil
	}
	return version[1:]
}

func (v *Versions) store(p *state.Partition, key, value []byte, time int64) {
	clock, swept := v.meta(p)
	v.floors.lower(key, time)
	latest, since, found := state.GetValue(p, v.latestKey(key))
	if found && since < time {
		v.value = append(v.value[:0], latest...)
		p.Put(v.historyKey(key, since), v.value)
	}
	if v.Stale = found && time < since; v.Stale {
		p.Put(v.historyKey(key, time), v.encode(value))
	} else {
		state.PutValue(p, v.latestKey(key), v.encode(value), time)
	}
	if found || value == nil {
		p.Put(v.sweepKey(key, max(time, since)), nil)
	}
	clock = max(clock, time)
	if expired := v.expiresBy(clock) - v.history; expired-swept >= max(minSweepStep, v.history/16) {
		v.sweep(p, swept, expired)
		swept = expired
	}
	v.value = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(v.value[:0], uint64(clock)), uint64(swept))
	p.Put(versionMetaKey, v.value)
}

// Scan implements Format. It yields each key's latest value.
func (*Versions) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	from, to := append([]byte{versionLatest}, q.From...), []byte{versionLatest + 1}
	if q.To != nil {
		to = append([]byte{versionLatest}, q.To...)
	}
	from, to = q.Resume(from, to)
	return func(yield func(Entry) bool) {
		for local, stored := range r.Scan(from, to, q.Reverse) {
			// The first release, in a rolling upgrade, can have stored a history record as a row.
			version, time := state.SplitValue(stored)
			if version[0] == 1 && !IsHistoryRecord(local[1:]) && !yield(Entry{Key: local[1:], Value: version[1:], Time: time, Cursor: local}) {
				return
			}
		}
	}
}

// latestKey, historyKey and sweepKey return memory that the next call of any reuses.
func (v *Versions) latestKey(key []byte) []byte {
	v.local = append(append(v.local[:0], versionLatest), key...)
	return v.local
}

func (v *Versions) historyKey(key []byte, time int64) []byte {
	v.local = appendOrdered(append(appendWindowEscaped(append(v.local[:0], versionHistory), key), 0, 0), time)
	return v.local
}

func (v *Versions) sweepKey(key []byte, time int64) []byte {
	v.local = append(appendOrdered(append(v.local[:0], versionSweep), time), key...)
	return v.local
}

// readOrdered undoes appendOrdered.
func readOrdered(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }
