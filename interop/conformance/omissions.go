package main

import (
	"slices"
	"strings"
)

// These rules leave out inputs that reach some of Java's defects.
// README.md lists them by name.

// admits reports whether a case has no input that the topology's rule omits.
func (t topology) admits(c testCase) bool {
	for i := range c.Inputs {
		if t.omit != nil && t.omit(c, i) {
			return false
		}
	}
	return true
}

func ownKey(in input) text { return textOf(in.Key) }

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
// record then brings the row back.
func (t topology) withoutForgottenDeletes(versioned string) topology {
	other := t.omit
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
