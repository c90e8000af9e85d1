package model

import "slices"

// Emitted is the header of a sum that Timer has emitted. One that it still stores has none.
const Emitted = "emitted"

// timer sums each key's records by period. The timer's interval is a period too, so a sum must be
// out once its key has a record a period after it is due.
func (s *step) timer() {
	s.requireGrace(s.Grace)
	s.require(!s.out.Scattered, "a processor does not repartition")
	sums := map[string]Record{}
	for key, records := range byKey(s.withValues(s.in[0].Records)) {
		if key == "" {
			continue
		}
		last := latestTime(records)
		for _, r := range records {
			name, due := s.Period(key, r.Time)
			sum := Record{Key: name, Value: sums[name].Value + r.Value, Time: AnyTime, Header: AnyHeader}
			if due+s.Span <= last && !s.out.Held { // The end of a run releases records, but fires no timers.
				sum.Header = Emitted
			}
			sums[name] = sum
		}
	}
	s.out.Sort, s.out.Records = Sums, inKeyOrder(sums)
}

// keyTimer folds a key's records until one is followed by none for the Span. A record that the node
// does not keep cancels the timer, and leaves the fold to go on.
func (s *step) keyTimer() {
	s.require(!s.out.Scattered, "a processor does not repartition")
	records := s.sortedByKey(where(s.withValues(s.in[0].Records), func(r Record) bool { return r.Key != "" }))
	folds := map[string]int64{}
	for i, r := range records {
		folds[r.Key] = s.Pair(folds[r.Key], r.Value)
		replaced := slices.ContainsFunc(records[i+1:], func(later Record) bool { return later.Key == r.Key && later.Time < r.Time+s.Span })
		if s.Keeps(r.Key, r.Value) && !replaced {
			s.emit(s.result(r.Key, folds[r.Key], r.Time+s.Span, ""))
			delete(folds, r.Key)
		}
	}
}
