package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// ruleSet has a bit for each rule. A rule states one way in which the right answer is not Java's.
// README.md lists them by name.
type ruleSet uint

const (
	fullWait ruleSet = 1 << iota
	promptRelease
	ownHeaders
	noLatePartner
	edgePartner
	emptyWindow
	bareFinal
	edgeSession
	releasedWindow
	undatedTombstone
	watermarkClock
	watermarkExpiry
	straggler
	buriedVersion
	borrowedOldValue
)

var ruleNames = map[ruleSet]string{
	fullWait:         "full wait",
	promptRelease:    "prompt release",
	ownHeaders:       "own headers",
	noLatePartner:    "no late partner",
	edgePartner:      "edge partner",
	emptyWindow:      "empty window",
	bareFinal:        "bare final",
	edgeSession:      "edge session",
	releasedWindow:   "released window",
	undatedTombstone: "undated tombstone",
	watermarkClock:   "watermark clock",
	watermarkExpiry:  "watermark expiry",
	straggler:        "straggler",
	buriedVersion:    "buried version",
	borrowedOldValue: "borrowed old value",
}

func (s ruleSet) has(rule ruleSet) bool { return s&rule != 0 }

// derivation makes an answer from Java's and the input, under some rules. It leaves Java's as it is.
// Under no rules it must arrive at Java's answer, so Java judges all that the rules do not state.
type derivation func(c testCase, java result, on ruleSet) result

// under has a topology compared under rules, in place of any that it had.
func (t topology) under(rules ruleSet, derive derivation) topology {
	t.rules, t.derive = rules, derive
	return t
}

// verdict describes how Freshet's result differs from the right one, if it does, and returns the
// rules without which the right one would be another.
func (t topology) verdict(c testCase, java, freshet result) (diff string, fired ruleSet) {
	if t.derive == nil {
		return compare(t, c, java, freshet), 0
	}
	stock := java
	if java.Stock != nil {
		stock = *java.Stock
	}
	if diff := compare(t, c, stock, t.derive(c, java, 0)); diff != "" {
		return "  The harness is wrong: under no rules it does not derive Java's answer.\n" + diff, 0
	}
	right := t.derive(c, java, t.rules)
	for rule := range ruleNames {
		if t.rules.has(rule) && compare(t, c, right, t.derive(c, java, t.rules&^rule)) != "" {
			fired |= rule
		}
	}
	return compare(t, c, right, freshet), fired
}

// tally counts the cases that each rule changed.
type tally map[ruleSet]int

// add counts one case. A rule that applied and changed nothing is listed too.
func (n tally) add(applied, fired ruleSet) {
	for rule := range ruleNames {
		if fired.has(rule) {
			n[rule]++
		} else if applied.has(rule) && n[rule] == 0 {
			n[rule] = 0
		}
	}
}

func (n tally) print(w io.Writer) {
	for _, rule := range slices.Sorted(maps.Keys(n)) {
		fmt.Fprintf(w, "rule %-23s %7d cases changed\n", ruleNames[rule], n[rule])
	}
}

func changelog(store string) string  { return applicationID + "-" + store + "-changelog" }
func repartition(name string) string { return applicationID + "-" + name + "-repartition" }

// with returns the result with those topics in place of its own.
func (r result) with(topics map[string][]output) result {
	all := map[string][]output{}
	maps.Copy(all, r.Topics)
	maps.Copy(all, topics)
	return result{Topics: all, Failure: r.Failure}
}

// editing is the derivation of a single rule, which edits copies of some topics' records.
func editing(edit func(c testCase, java result, records []output) []output, topics ...string) derivation {
	return func(c testCase, java result, on ruleSet) result {
		edited := map[string][]output{}
		for _, topic := range topics {
			if on != 0 {
				edited[topic] = edit(c, java, slices.Clone(java.Topics[topic]))
			}
		}
		return java.with(edited)
	}
}

// withoutHeaders is the rule "bare final". Java gives a final result the headers of whichever
// record closed its window.
func withoutHeaders(_ testCase, _ result, records []output) []output {
	for i := range records {
		records[i].Headers = nil
	}
	return records
}

// withEdgeSessions adds the rule "edge session". A session is still open when it is exactly gap plus
// grace old, but Java's store shows it only if it is given 1 ms more retention.
func (t topology) withEdgeSessions() topology {
	t.tuned = true
	return t.under(edgeSession, func(_ testCase, java result, on ruleSet) result {
		if on.has(edgeSession) {
			return java
		}
		return *java.Stock
	})
}

// withoutReleasedWindows is the rule "released window". One input of a cogroup can update a window
// that has closed for another, and Java's suppress then reports it again.
func withoutReleasedWindows(c testCase, java result, records []output) []output {
	return slices.DeleteFunc(records, func(r output) bool {
		closes := int64(binary.BigEndian.Uint64(r.Key[len(r.Key)-8:])) + c.Params.Size + c.Params.Grace
		return slices.ContainsFunc(java.Topics[changelog("agg")], func(update output) bool {
			return update.Step < r.Step && update.Time >= closes
		})
	})
}

// atPartitionTime is the rule "undated tombstone". Java's extractor can only fall back on the Kafka
// timestamp, which may be on another scale than event time.
func atPartitionTime(_ testCase, _ result, records []output) []output {
	latest := int64(0)
	for i, r := range records {
		if r.Value == nil {
			records[i].Time = latest
		}
		latest = max(latest, records[i].Time)
	}
	return records
}

// withoutBuriedVersions is the rule "buried version". Java logs a versioned store's writes as they
// come, so compaction can keep one that was refused or out of order.
func withoutBuriedVersions(c testCase, _ result, records []output) (kept []output) {
	clock, latest := int64(0), map[string]int64{}
	for _, r := range records {
		if r.Time >= max(clock-c.Params.Size-c.Params.Grace, latest[string(r.Key)]) {
			kept, clock, latest[string(r.Key)] = append(kept, r), max(clock, r.Time), r.Time
		}
	}
	return kept
}

// versionedIn adds the rules for a topology whose versioned stores have these letters for names.
// The store "s" takes topic "a".
func (t topology) versionedIn(stores string) topology {
	var topics []string
	for _, name := range stores {
		topics = append(topics, changelog(string(name)))
	}
	return t.withoutForgottenDeletes(strings.ReplaceAll(stores, "s", "a")).under(buriedVersion, editing(withoutBuriedVersions, topics...))
}

// withoutBorrowedOldValues is the rule "borrowed old value". Java gives a new sliding window the
// value of its neighbour as its old one, and suppress logs that as the prior value. This makes it null.
func withoutBorrowedOldValues(_ testCase, _ result, records []output) []output {
	const nullLength, sameAsPrior = -1, -2
	none := []byte{0xff, 0xff, 0xff, 0xff}
	for i, r := range records {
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
			records[i].Value = slices.Concat(r.Value[:prior], none, none, r.Value[old+4:])
		} else {
			records[i].Value = slices.Concat(r.Value[:prior], none, r.Value[old:])
		}
	}
	return records
}
