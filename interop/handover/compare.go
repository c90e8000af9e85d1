package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// results counts an output's records by partition, key and value. Of a table's, only each key's
// last counts, unless that is a delete.
func results(records []*kgo.Record, table bool) map[string]int {
	if table {
		last := map[string]*kgo.Record{}
		for _, r := range records {
			last[fmt.Sprintf("%d %v", r.Partition, r.Key)] = r
		}
		records = slices.DeleteFunc(slices.Collect(maps.Values(last)), func(r *kgo.Record) bool { return r.Value == nil })
	}
	counts := map[string]int{}
	for _, r := range records {
		line := fmt.Sprintf("partition %d, %q = %q", r.Partition, r.Key, r.Value)
		if !table {
			line += fmt.Sprint(" at ", r.Timestamp.UnixMilli())
		}
		counts[line]++
	}
	return counts
}

// differences describes each result that the two do not have equally often.
func differences(want, got map[string]int) (lines []string) {
	both := maps.Clone(want)
	maps.Copy(both, got)
	for _, line := range slices.Sorted(maps.Keys(both)) {
		if want[line] != got[line] {
			lines = append(lines, fmt.Sprintf("%s: %d from Java alone, %d with the handover", line, want[line], got[line]))
		}
	}
	return lines
}
