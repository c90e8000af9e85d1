package main

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/determinism/model"
)

// compare matches two collections record for record, in any order, and returns what is left of each.
func compare(want, got []model.Record) (missing, extra []model.Record) {
	type content struct {
		key    string
		value  int64
		null   bool
		time   int64
		header string
	}
	of := func(r model.Record) content { return content{r.Key, r.Value, r.Null, r.Time, r.Header} }
	unmet := map[content]int{}
	for _, r := range want {
		unmet[of(r)]++
	}
	for _, r := range got {
		// The closest match goes first, to keep looser ones for the records that need them.
		var matches []content
		for _, time := range []int64{r.Time, model.AnyTime} {
			for _, header := range []string{r.Header, model.AnyHeader} {
				matches = append(matches, content{r.Key, r.Value, r.Null, time, header})
			}
		}
		if i := slices.IndexFunc(matches, func(c content) bool { return unmet[c] > 0 }); i >= 0 {
			unmet[matches[i]]--
		} else {
			extra = append(extra, r)
		}
	}
	for _, r := range want {
		if unmet[of(r)] > 0 && !r.MayExpire {
			unmet[of(r)]--
			missing = append(missing, r)
		}
	}
	return missing, extra
}

// describe gives a line for each of a node's first differences.
func describe(id int, what string, missing, extra []model.Record) (lines []string) {
	const shown = 5
	list := func(verb string, records []model.Record) {
		for _, r := range records[:min(shown, len(records))] {
			lines = append(lines, fmt.Sprintf("n%d's %s %s %s", id, what, verb, r))
		}
		if len(records) > shown {
			lines = append(lines, fmt.Sprintf("n%d's %s %s %d more", id, what, verb, len(records)-shown))
		}
	}
	list("lacks", missing)
	list("wrongly has", extra)
	return lines
}
