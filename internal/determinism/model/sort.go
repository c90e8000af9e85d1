package model

import (
	"cmp"
	"slices"
)

// Rank orders records of one time. A null has the rank 0.
func Rank(_ string, value int64) int { return int(value) + 1 }

func (s *step) compareTurns(a, b Record) int {
	rank := func(r Record) int {
		if r.Null || !s.ByValue {
			return 0
		}
		return Rank(r.Key, r.Value)
	}
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(rank(a), rank(b)))
}

// sorted puts records in order of time, and reports whether that leaves each key's values in one order.
func (s *step) sorted(records []Record) (sorted []Record, definite bool) {
	s.requireGrace(s.Grace)
	s.absorb()
	groups, definite := byKey(records), true
	for _, r := range slices.SortedStableFunc(slices.Values(records), s.compareTurns) {
		ties := where(groups[r.Key], func(other Record) bool { return s.compareTurns(r, other) == 0 })
		for _, other := range ties {
			if !inOneLane(ties) {
				definite = definite && other.Value == r.Value && other.Null == r.Null
				if other.Header != r.Header {
					r.Header = AnyHeader
				}
			}
		}
		r.released = atTheEnd
		sorted = append(sorted, r)
	}
	return sorted, definite
}

// sortByTime puts each key's records in one lane, if it can. An operator that needs that then shows their order.
func (s *step) sortByTime() {
	records, definite := s.sorted(s.in[0].Records)
	for _, r := range records {
		s.require(r.Key != "" || !s.in[0].rekeyed, "whether its topic keeps null keys depends on what follows")
		if r.lane = 0; definite && r.Key != "" {
			r.lane = int64(hash(r.Key, s.Salt) | 1)
		}
		s.emit(r)
	}
}

// sortedByKey is for an operator whose results depend on the order of each key's values.
func (s *step) sortedByKey(records []Record) []Record {
	records, definite := s.sorted(records)
	s.require(definite, "records of one time may come in any order")
	return records
}

// result is a record that a timer or a pattern makes. Only the end of the run can release one that is
// after the model's End. The app dates that at the End, so that it expires no more than the input does.
func (s *step) result(key string, value, time int64, header string) Record {
	return Record{Key: key, Value: s.Pair(value, time), Time: min(time, s.model.End), Header: header, released: atTheEnd}
}
