package model

import (
	"fmt"
	"strconv"
)

// These stand for a part of a result that depends on the order of arrival.
const (
	AnyTime   = -1
	AnyHeader = "?"
)

// Record is a stream's record or a table's row.
type Record struct {
	// Key is empty for a null. A window is part of it, as WindowKey writes it.
	Key    string
	Value  int64
	Null   bool
	Time   int64
	Header string

	// Sent orders the input of all topics. It is from Time to the topic's disorder after that.
	Sent int64
	// MayExpire marks a row whose presence depends on what else its task has read.
	MayExpire bool

	// released is a time whose input has surely made an operator that held the record pass it on.
	released int64
	// lane is shared by records that take one way through all topics, and so keep their order.
	// Zero is shared with none.
	lane int64
}

// WindowKey is the key of one window's result.
func WindowKey(key string, start, end int64) string { return fmt.Sprintf("%s@%d-%d", key, start, end) }

func (r Record) String() string {
	key, value, at := r.Key, strconv.FormatInt(r.Value, 10), strconv.FormatInt(r.Time, 10)
	if key == "" {
		key = "null"
	}
	if r.Null {
		value = "null"
	}
	if r.Time == AnyTime {
		at = "?"
	}
	return fmt.Sprintf("%s=%s t=%s [%s]", key, value, at, r.Header)
}

// on moves a record to the lane that it shares with those that take the same turn.
func (r Record) on(turn string) Record {
	if r.lane != 0 {
		r.lane = int64(hash(turn, r.lane) | 1)
	}
	return r
}

// byKey groups records, each key's in their order.
func byKey(records []Record) map[string][]Record {
	groups := map[string][]Record{}
	for _, r := range records {
		groups[r.Key] = append(groups[r.Key], r)
	}
	return groups
}

// inOneLane reports whether the records arrive in this order under every schedule.
func inOneLane(records []Record) bool {
	for i := 1; i < len(records); i++ {
		if records[i].lane == 0 || records[i].lane != records[0].lane {
			return false
		}
	}
	return true
}

func where(records []Record, keep func(Record) bool) (kept []Record) {
	for _, r := range records {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func latestTime(records []Record) (t int64) {
	for _, r := range records {
		t = max(t, r.Time)
	}
	return t
}
