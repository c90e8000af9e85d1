package model

// deduplicate passes a record unless one like it has passed less than the span from it.
func (s *step) deduplicate() {
	s.require(s.Span > s.out.Disorder, "a copy may come after its original is forgotten")
	alike := func(a, b Record) bool {
		return !a.Null && !b.Null && (!s.ByValue || a.Value == b.Value) && max(a.Time-b.Time, b.Time-a.Time) < s.Span
	}
	records := s.withKeys(s.in[0].Records)
	groups, passed := byKey(records), map[string][]Record{}
	for _, r := range records {
		like := func(other Record) bool { return alike(r, other) }
		if len(where(passed[r.Key], like)) > 0 {
			s.out.dropped[duplicate]++
			continue
		}
		passed[r.Key] = append(passed[r.Key], r)
		if rivals := where(groups[r.Key], like); !s.out.inTimeOrder() || !inOneLane(groups[r.Key]) {
			for _, rival := range rivals {
				s.require(rival.Value == r.Value && rival.Time == r.Time, "any of several different records may pass")
				if rival.Header != r.Header {
					r.Header = AnyHeader
				}
				if rival.lane != r.lane {
					r.lane = 0
				}
			}
		}
		s.emit(r)
	}
}
