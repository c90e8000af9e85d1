package main

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Most of Java's defects are kept out by configuring it around them, in its topologies. These are
// the rules for the rest. docs/coming-from-kafka-streams.md lists all by name.

// admits reports whether a case has no input that the topology's rule omits.
func (t topology) admits(c testCase) bool {
	for i := range c.Inputs {
		if t.omit != nil && t.omit(c, i) {
			return false
		}
	}
	return true
}

func ownKey(in input) text   { return textOf(in.Key) }
func groupKey(in input) text { return some(group(textOf(in.Value).Value)) }

// expiredInstant is the rule "expired instant". A session is still open when it is exactly gap plus
// grace old, but Java's store no longer shows it, so a record at its one instant overwrites it.
func expiredInstant(key func(input) text) func(testCase, int) bool {
	return func(c testCase, i int) bool {
		in, now, repeats := c.Inputs[i], int64(0), false
		for _, earlier := range c.Inputs[:i] {
			if key(earlier).Valid {
				now = max(now, earlier.Time)
				repeats = repeats || (key(earlier) == key(in) && earlier.Time == in.Time)
			}
		}
		return repeats && in.Time == now-c.Params.Size-c.Params.Grace
	}
}

// repeatedInstant is the rule "repeated instant". Java updates a session of one instant with no
// old value, and suppress logs that.
func repeatedInstant(c testCase, i int) bool {
	return slices.ContainsFunc(c.Inputs[:i], func(earlier input) bool {
		return ownKey(earlier) == ownKey(c.Inputs[i]) && earlier.Time == c.Inputs[i].Time
	})
}

// madeTwice is the rule "made twice". A record that comes the difference plus 1 ms after another
// makes one sliding window twice, in Java both times with no old value, and suppress logs that.
func madeTwice(c testCase, i int) bool {
	return slices.ContainsFunc(c.Inputs[:i], func(earlier input) bool {
		return ownKey(earlier) == ownKey(c.Inputs[i]) && earlier.Time+c.Params.Size+1 == c.Inputs[i].Time
	})
}

// noBorrowedOldValue is the rule "borrowed old value". Java gives a new sliding window the value of
// its neighbour as its old one, and suppress logs that as the prior value. This makes it null.
func noBorrowedOldValue(_ testCase, topic string, java []output) []output {
	if topic != applicationID+"-held-store-changelog" {
		return java
	}
	const nullLength, sameAsPrior = -1, -2
	none := []byte{0xff, 0xff, 0xff, 0xff}
	mended := slices.Clone(java)
	for i, r := range mended {
		if r.Value == nil {
			continue
		}
		length := func(at int) int { return int(int32(binary.BigEndian.Uint32(r.Value[at:]))) }
		past := func(at int) int { return at + 4 + max(0, length(at)) }
		headers := past(8+8) + 4 // after the time, offset, topic and partition
		prior := headers + 4
		for range length(headers) {
			prior = past(past(prior))
		}
		if length(prior) == nullLength {
			continue
		}
		old := past(prior)
		if length(old) == sameAsPrior {
			mended[i].Value = slices.Concat(r.Value[:prior], none, none, r.Value[old+4:])
		} else {
			mended[i].Value = slices.Concat(r.Value[:prior], none, r.Value[old:])
		}
	}
	return mended
}

// keylessInGrace is the rule "null key with grace". A left join with a grace period crashes Java
// on a stream record with a null key.
func keylessInGrace(c testCase, i int) bool {
	return c.Inputs[i].Topic == "a" && c.Inputs[i].Key == nil
}

// emptyForeignRow is the rule "empty foreign row". Java's foreign-key join reads a right value of no
// bytes as no row.
func emptyForeignRow(c testCase, i int) bool {
	return c.Inputs[i].Topic == "b" && textOf(c.Inputs[i].Value) == some("")
}

// withoutForgottenDeletes adds the rule "forgotten delete" for a topology's versioned topics. Java's
// versioned store forgets a delete that has the time of the value it deletes, so that an older
// record then brings the row back. It adds the rule "buried version" too.
func (t topology) withoutForgottenDeletes(versioned string) topology {
	other := t.omit
	t.mend = noBuriedVersion
	t.omit = func(c testCase, i int) bool {
		in, written := c.Inputs[i], map[int64]bool{}
		for _, earlier := range c.Inputs[:i] {
			if !strings.Contains(versioned, in.Topic) || earlier.Topic != in.Topic || ownKey(earlier) != ownKey(in) {
				continue
			}
			if earlier.Value != nil {
				written[earlier.Time] = true
			} else if written[earlier.Time] && in.Time < earlier.Time {
				return true
			}
		}
		return other != nil && other(c, i)
	}
	return t
}

// noBuriedVersion is the rule "buried version". Java logs a versioned store's writes as they come,
// so compaction can keep one that was refused or out of order. This leaves those out.
func noBuriedVersion(c testCase, topic string, java []output) []output {
	name := strings.TrimSuffix(strings.TrimPrefix(topic, applicationID+"-"), "-changelog")
	if !slices.Contains([]string{"a", "b", "s"}, name) {
		return java
	}
	var mended []output
	clock, latest := int64(0), map[string]int64{}
	for _, r := range java {
		if r.Time >= max(clock-c.Params.Size-c.Params.Grace, latest[string(r.Key)]) {
			mended, clock, latest[string(r.Key)] = append(mended, r), max(clock, r.Time), r.Time
		}
	}
	return mended
}
