package model

import (
	"cmp"
	"math"
	"slices"
)

// span is a window. End is its last instant, except that a hopping window stops just before it.
type span struct{ start, end int64 }

// term is a record on its way into an aggregate.
type term struct {
	Record
	input int
}

func (s *step) fold(key string, terms []term) Record {
	row := Record{Key: key, Header: AnyHeader}
	var values []int64
	for _, t := range terms {
		row.Value, row.Time = s.Add(t.input, t.Value, row.Value), max(row.Time, t.Time)
		values = append(values, t.Value)
	}
	if s.Fold.OfAll() {
		row.Value = s.ofAll(values)
	}
	return row
}

func (s *step) aggregateWindows() {
	w := s.Windows
	hops := w.Shape != Sliding && w.Shape != Sessions
	if !hops || !s.out.serial { // One partition's own order says which of its records are late.
		s.requireGrace(w.Grace)
	}
	var terms []term
	for i, in := range s.in {
		for _, r := range s.withKeys(in.Records) {
			terms = append(terms, term{r, i})
		}
	}
	var contents map[string][]term
	if hops {
		contents = s.hop(terms)
	} else {
		contents = w.gather(slices.DeleteFunc(terms, s.dropsNull))
	}
	final := rows{}
	for key, terms := range contents {
		row := s.fold(key, terms)
		row.released = s.closedBy(terms, row.Time)
		final[key] = row
	}
	s.out.Sort, s.out.Windows, s.out.aggregated = WindowedTable, w, true
	s.setRows(func(int64) rows { return final })
}

// closedBy returns a time whose input has surely closed a window with those contents: that of a
// record of the same key, and so of the same task, which is past any window that they can be in.
func (s *step) closedBy(contents []term, latest int64) int64 {
	by := int64(atTheEnd)
	for _, in := range s.in {
		for _, r := range in.Records {
			if !s.out.Held && len(s.in) == 1 && r.Key == contents[0].Key && !r.Null && r.Time > latest+s.Windows.Size+s.Windows.Grace {
				by = min(by, r.Time+s.out.Disorder+1)
			}
		}
	}
	return by
}

// dropsNull drops a null value, unless it can be counted.
func (s *step) dropsNull(t term) bool {
	return (s.Fold != Count || s.Windows.Shape == Sliding) && s.withValues([]Record{t.Record}) == nil
}

// hop puts each record in those of its windows that are open. A null value moves time as any other.
func (s *step) hop(terms []term) map[string][]term {
	w, contents, now := s.Windows, map[string][]term{}, int64(math.MinInt64)
	for _, t := range terms {
		if s.out.serial {
			now = max(now, t.Time)
		}
		if s.dropsNull(t) {
			continue
		}
		windows, taken := w.holding(t.Time), false
		for _, window := range windows {
			if window.end+w.Grace > now {
				key := WindowKey(t.Key, window.start, window.end)
				contents[key], taken = append(contents[key], t), true
			}
		}
		if !taken && len(windows) > 0 {
			s.out.dropped[late]++
			s.out.second = append(s.out.second, t.Record)
		}
	}
	return contents
}

// holding returns the windows that hold a time, for the shapes whose bounds do not depend on the records.
func (w Windows) holding(time int64) (windows []span) {
	switch w.Shape {
	case Daily:
		return []span{berlinDay(time)}
	case Custom:
		w.CustomSpans(time, func(start, end int64) { windows = append(windows, span{start, end}) })
		return windows
	}
	advance := cmp.Or(w.Advance, w.Size)
	for start := time - time%advance; start >= 0 && start+w.Size > time; start -= advance {
		windows = append(windows, span{start, start + w.Size})
	}
	return windows
}

// Hour is an hour, and Autumn the start of Berlin's 26 October 2025, which had 25 of them.
const (
	Hour   = 3_600_000
	Autumn = 1_761_429_600_000
)

// berlinDay is right from April 2025 to March 2026.
func berlinDay(time int64) span {
	const day = 24 * Hour
	switch next := int64(Autumn + day + Hour); {
	case time >= next:
		return span{time - (time-next)%day, time - (time-next)%day + day}
	case time >= Autumn:
		return span{Autumn, next}
	}
	end := time + 1 + (Autumn-1-time)%day
	return span{end - day, end}
}

// gather fills the windows that a key's own records define. Those with nothing in them do not exist.
func (w Windows) gather(terms []term) map[string][]term {
	groups, contents := map[string][]term{}, map[string][]term{}
	for _, t := range terms {
		groups[t.Key] = append(groups[t.Key], t)
	}
	for key, group := range groups {
		var times []int64
		for _, t := range group {
			times = append(times, t.Time)
		}
		slices.Sort(times)
		for window := range w.spans(times) {
			name := WindowKey(key, window.start, window.end)
			for _, t := range group {
				if window.start <= t.Time && t.Time <= window.end {
					contents[name] = append(contents[name], t)
				}
			}
		}
	}
	return contents
}

func (w Windows) spans(sorted []int64) map[span]bool {
	spans, first := map[span]bool{}, sorted[0]
	for i, t := range sorted {
		switch {
		case w.Shape == Sliding:
			for _, start := range []int64{max(0, t-w.Size), t + 1} {
				spans[span{start, start + w.Size}] = true
			}
		case i+1 == len(sorted):
			spans[span{first, t}] = true
		case sorted[i+1]-t > w.Size:
			spans[span{first, t}], first = true, sorted[i+1]
		}
	}
	return spans
}

// finalResults gives each window's row once.
func (s *step) finalResults() {
	// A window that takes more disorder than its grace passes the rest on: such a record can come after a
	// quiet moment, in which another input has moved time past it.
	uncovered := max(0, s.out.Disorder-s.in[0].Windows.Grace)
	s.absorb()
	s.out.Disorder = uncovered
	for _, row := range s.in[0].Records {
		s.require(row.Time != AnyTime, "a result's time depends on updates in between")
		if !s.in[0].aggregated {
			row.released = atTheEnd // The record that closes the window may not get this far.
		}
		if s.Op == Final {
			row.Header = ""
		}
		s.emit(row)
	}
}
