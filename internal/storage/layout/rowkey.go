package layout

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/serde"
)

// Kinds whose changelogs have keys of their own making.
const (
	DeduplicateKind   = "deduplicate"
	GraceBufferKind   = "join-buffer"
	JoinWindowKind    = "join-window"
	MembersKind       = "members"
	SortBufferKind    = "sort buffer"
	SubscriptionsKind = "subscriptions"
	UnmatchedKind     = "join-unmatched"
)

// RowKey finds, in a record of a store's changelog, the bytes of the key that it belongs to: what the
// store's key serde wrote, windows included. It gives nil for a null key, and for a record that is malformed.
// It is not for history records, nor for the tombstones of queued ones.
type RowKey func(r *record.Record) []byte

// RowKeyOf returns the RowKey for a kind of store, or nil if this release does not know the kind.
// windows is set for a window or session store.
func RowKeyOf(kind string, windows *window.Shape) RowKey {
	between := func(prefix, suffix int) RowKey {
		return func(r *record.Record) []byte { return trim(r.Key, prefix, suffix) }
	}
	if windows != nil && windows.Kind != window.Session {
		return between(0, 4)
	}
	switch family, _, _ := strings.Cut(kind, "("); family {
	case "key-value", VersionedKind, "session", "suppress", "timers":
		return between(0, 0)
	case JoinWindowKind:
		return between(0, joinSuffix)
	case SubscriptionsKind:
		return func(r *record.Record) []byte { return leadingText(r.Key) }
	case DeduplicateKind:
		return deduplicatedKey
	case MembersKind:
		return groupOf
	case "pattern":
		return patternKey
	case SortBufferKind:
		return func(r *record.Record) []byte { s, _ := ReadStoredRecord(r.Value); return s.Key }
	case GraceBufferKind:
		return withDeferrals(GraceDeferrals(), between(1+timeBytes, 4))
	case UnmatchedKind:
		return withDeferrals(UnmatchedDeferrals(), unmatchedKey)
	}
	return nil
}

func trim(key []byte, prefix, suffix int) []byte {
	if len(key) < prefix+suffix {
		return nil
	}
	return key[prefix : len(key)-suffix]
}

func leadingText(key []byte) []byte {
	in := heldReader{rest: key}
	if text := in.optional(); !in.short {
		return text
	}
	return nil
}

func deduplicatedKey(r *record.Record) []byte {
	if earlier, ok := bytes.CutPrefix(r.Key, []byte("\xff\xff\xff\xff")); ok {
		return leadingText(trim(earlier, timeBytes, 0))
	}
	return leadingText(r.Key)
}

func groupOf(r *record.Record) []byte {
	size, n := binary.Uvarint(r.Key)
	if n <= 0 || size > uint64(len(r.Key)-n) {
		return nil
	}
	return r.Key[n : n+int(size)]
}

func patternKey(r *record.Record) []byte {
	if len(r.Key) > 0 && r.Key[0] == patternEvents {
		return trim(r.Key, 1, 8)
	}
	return trim(r.Key, 1, 0)
}

func unmatchedKey(r *record.Record) []byte {
	place := r.Key
	if rest := trim(place, timeBytes+1, 0); bytes.HasPrefix(place, []byte(never)) && bytes.HasPrefix(rest, []byte(overflowName)) {
		place = leadingText(rest[len(overflowName):])
	}
	return trim(place, timeBytes+1, 0)
}

func withDeferrals(area DeferredArea, otherwise RowKey) RowKey {
	return func(r *record.Record) []byte {
		if bytes.HasPrefix(r.Key, area.Prefix) {
			return area.Read(r.Value).Key
		}
		return otherwise(r)
	}
}

// QueueOf returns what starts the changelog keys of a store's queued records, or nil if it has none.
// Such a key ends in a u64 that its task has counted, and only the value has the record's own key.
func QueueOf(kind string) []byte {
	switch kind {
	case SortBufferKind:
		return []byte{DueArea}
	case GraceBufferKind:
		return GraceDeferrals().Prefix
	case UnmatchedKind:
		return UnmatchedDeferrals().Prefix
	}
	return nil
}

// FinalHeader marks a window whose final result has been passed on, by a task that had come further
// than the one that has it now.
const FinalHeader = "freshet.final"

func hasHeader(r *record.Record, key string) bool {
	return slices.ContainsFunc(r.Headers, func(h serde.Header) bool { return h.Key == key })
}

// Mark gives a changelog record a header with no value, unless it has that. It leaves the last header last.
func Mark(r *record.Record, header string) {
	if !hasHeader(r, header) {
		r.Headers = append([]serde.Header{{Key: header}}, r.Headers...)
	}
}

// SplitHistory divides a history record's versions among the partitions that place gives for their
// keys, and yields a record for each of those. It reports false if the record is damaged.
func SplitHistory(r *record.Record, place func(key []byte) int32, yield func(partition int32, r *record.Record)) bool {
	logs := map[int32]*historyLog{}
	var order []int32
	for in := (heldReader{rest: r.Value}); len(in.rest) > 0; {
		version := in.rest
		_, until, key, _ := in.int64(), in.int64(), in.optional(), in.optional()
		if in.short {
			return false
		}
		p := place(key)
		if logs[p] == nil {
			logs[p], order = new(historyLog), append(order, p)
		}
		logs[p].unlogged, logs[p].until = append(logs[p].unlogged, version[:len(version)-len(in.rest)]...), max(logs[p].until, until)
	}
	for _, p := range order {
		yield(p, &record.Record{Key: logs[p].appendID([]byte(historyPrefix)), Value: logs[p].unlogged, Headers: r.Headers, Time: r.Time})
	}
	return true
}
