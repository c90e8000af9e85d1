package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// shownLines bounds how much of a topic a mismatch prints.
const shownLines = 8

// compare describes how Freshet's result differs from Java's, or from one derived from that, or returns "".
//
// A changelog is compared as compaction would leave it. Every other topic is compared record for
// record, with the input that led to each. Keys, values, times and headers always count.
func compare(t topology, c testCase, java, freshet result) string {
	if diff := compareFailures(t, java.Failure, freshet.Failure); diff != "" {
		return diff
	}
	topics := slices.Concat(slices.Collect(maps.Keys(java.Topics)), slices.Collect(maps.Keys(freshet.Topics)))
	slices.Sort(topics)
	var b strings.Builder
	for _, topic := range slices.Compact(topics) {
		view := inOrder
		if strings.HasSuffix(topic, "-changelog") {
			view = compacted
		} else if t.settles && topic == "out" {
			view = func(records []output) []string { return afterEachInput(records, len(c.Inputs)) }
		}
		b.WriteString(compareLines(topic, view(java.Topics[topic]), view(freshet.Topics[topic])))
	}
	return b.String()
}

// compareFailures accepts a failure only if it is the one that the topology is there to show, at
// the same input on both sides.
func compareFailures(t topology, java, freshet *failure) string {
	if java == nil && freshet == nil {
		return ""
	}
	if java != nil && freshet != nil && java.Step == freshet.Step && t.fails != "" &&
		strings.Contains(java.Cause, t.fails) && strings.Contains(freshet.Cause, t.fails) {
		return ""
	}
	return fmt.Sprintf("  failure:\n    Java:    %+v\n    Freshet: %+v\n", java, freshet)
}

func inOrder(records []output) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("input %d gave %s", r.Step, r))
	}
	return lines
}

// compacted returns each key's last record, unless that is a tombstone. It leaves out the records and
// the header that Freshet adds to a versioned store's changelog.
func compacted(records []output) []string {
	rows := map[string]string{}
	for _, r := range records {
		if r.Value == nil || layout.IsHistoryRecord(r.Key) {
			delete(rows, quote(r.Key))
		} else {
			r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h rawHeader) bool { return h.Key == layout.StoredHeader })
			rows[quote(r.Key)] = r.String()
		}
	}
	return slices.Sorted(maps.Values(rows))
}

// afterEachInput reads a topic as a table, as often as there are inputs.
func afterEachInput(records []output, inputs int) (lines []string) {
	n := 0
	for step := range inputs {
		for n < len(records) && records[n].Step <= step {
			n++
		}
		lines = append(lines, fmt.Sprintf("after input %d: %s", step, strings.Join(compacted(records[:n]), "; ")))
	}
	return lines
}

func compareLines(topic string, java, freshet []string) string {
	same := 0
	for same < min(len(java), len(freshet)) && java[same] == freshet[same] {
		same++
	}
	if same == len(java) && same == len(freshet) {
		return ""
	}
	show := func(side string, lines []string) string {
		if lines = lines[same:]; len(lines) == 0 {
			lines = []string{"nothing"}
		}
		return side + strings.Join(lines[:min(len(lines), shownLines)], "\n"+side) + "\n"
	}
	return fmt.Sprintf("  %s, after %d equal lines:\n", topic, same) + show("    want: ", java) + show("    got:  ", freshet)
}
