package model

// joinStreams gives every pair within the window, and each record that may stand alone and has none.
func (s *step) joinStreams() {
	s.requireGrace(s.Grace)
	s.require(s.Before+s.After+s.Grace > 0, "the window is empty")
	if s.Join != Inner {
		s.absorb()
	}
	alone := [2]bool{s.Join != Inner, s.Join == Outer}
	var sides [2][]Record
	for i, in := range s.in {
		sides[i] = s.withValues(s.drop(in.Records, nullKey, func(r Record) bool { return r.Key == "" && (r.Null || !alone[i]) }))
	}
	matched := [2]map[int]bool{{}, {}}
	for i, l := range sides[0] {
		for j, r := range sides[1] {
			if l.Key != "" && l.Key == r.Key && l.Time-s.Before <= r.Time && r.Time <= l.Time+s.After {
				matched[0][i], matched[1][j] = true, true
				// A pair has the headers of whichever came second.
				s.emit(Record{Key: l.Key, Value: s.Pair(l.Value, r.Value), Time: max(l.Time, r.Time), Header: AnyHeader, released: max(l.released, r.released, l.Time+s.Grace, r.Time+s.Grace)})
			}
		}
	}
	for side, records := range sides {
		for i, r := range records {
			if alone[side] && !matched[side][i] {
				values := [2]int64{Absent, Absent}
				values[side] = r.Value
				s.emit(Record{Key: r.Key, Value: s.Pair(values[0], values[1]), Time: r.Time, Header: r.Header, released: atTheEnd})
			}
		}
	}
}
