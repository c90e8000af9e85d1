package model

import (
	"cmp"
	"math"
	"slices"
)

const (
	endOfTime = math.MaxInt64
	// atTheEnd is when a record is released that no later input makes due.
	atTheEnd = endOfTime / 2
)

type rows = map[string]Record

// table is the part of a result that only tables have.
type table struct {
	// Windows are those of a windowed table.
	Windows Windows
	// Versioned is set if it can be read as of any time in its History. Its updates may be in any order.
	Versioned bool
	History   int64

	// asOf gives the rows that the input up to a time leads to.
	asOf func(time int64) rows
	// changed has the time of the last input that can affect each key, and anyChanged of that which
	// can affect any.
	changed    map[string]int64
	anyChanged int64
	// ttl is the rows' time to live, which asOf leaves to its caller.
	ttl int64
	// stale is set if an update may follow a later one of its key.
	stale bool
	// suppressed is set if it shows old values for as long as new ones are held.
	suppressed bool
	// forked is set if Build may find its old values unsure.
	forked bool
	// filtered is set if a key can lose its row.
	filtered bool
}

// Settled is the time from which a table's row stays as it is, however far ahead the table is read.
func (r *Result) Settled(key string) int64 { return max(r.changed[key], r.anyChanged) + r.Disorder }

func (t table) lastChange() int64 {
	last := t.anyChanged
	for _, time := range t.changed {
		last = max(last, time)
	}
	return last
}

func (s *step) setRows(asOf func(int64) rows) {
	known := map[int64]rows{}
	s.out.asOf = func(time int64) rows {
		if known[time] == nil {
			known[time] = asOf(time)
		}
		return known[time]
	}
	s.out.Records = inKeyOrder(s.out.asOf(endOfTime))
}

// setStored makes a table whose row for a key is a function of that key's records.
func (s *step) setStored(groups map[string][]term, rowOf func([]term) Record) {
	t := s.out
	t.Sort, t.ttl, t.changed = Table, s.TTL, map[string]int64{}
	s.setRows(func(time int64) rows {
		all := rows{}
		for key, terms := range groups {
			if terms = slices.DeleteFunc(slices.Clone(terms), func(t term) bool { return t.Time > time }); len(terms) == 0 {
				continue
			}
			if row := rowOf(terms); !row.Null {
				row.Header, row.MayExpire = AnyHeader, s.TTL > 0 && row.Time+s.TTL <= s.model.End
				all[key] = row
			}
		}
		return all
	})
	for key, terms := range groups {
		for _, term := range terms {
			t.changed[key] = max(t.changed[key], term.Time, term.released)
		}
		if row := t.asOf(endOfTime)[key]; row.MayExpire {
			t.changed[key] = max(t.changed[key], row.Time+s.TTL)
		}
	}
}

func byTime(a, b term) int { return cmp.Compare(a.Time, b.Time) }

// toTable keeps each key's last record, or if it is versioned, its latest.
func (s *step) toTable(records []Record) {
	groups := map[string][]term{}
	for key, group := range byKey(s.withKeys(records)) {
		for _, r := range group {
			rivals := where(group, func(other Record) bool { return !s.Versioned || other.Time == r.Time })
			s.require(inOneLane(rivals), "any of a key's records may come last")
			groups[key] = append(groups[key], term{Record: r})
		}
		if s.Versioned {
			s.out.stale = s.out.stale || !inOneLane(group) || !slices.IsSortedFunc(groups[key], byTime)
			slices.SortStableFunc(groups[key], byTime)
		}
	}
	if s.out.Versioned, s.out.History = s.Versioned, s.History; s.Versioned {
		s.requireGrace(s.History)
	}
	s.setStored(groups, func(terms []term) Record { return terms[len(terms)-1].Record })
}

// aggregate folds each key's records. With a time to live, it starts again after a pause that long.
func (s *step) aggregate() {
	groups := map[string][]term{}
	for i, in := range s.in {
		for key, group := range byKey(s.withValues(s.withKeys(in.Records))) {
			s.require(s.Fold != Chain || inOneLane(group), "the fold depends on the order")
			for _, r := range group {
				groups[key] = append(groups[key], term{r, i})
			}
		}
	}
	s.setStored(groups, func(terms []term) Record {
		sorted, from := slices.SortedStableFunc(slices.Values(terms), byTime), 0
		for i := 1; i < len(sorted) && s.TTL > 0; i++ {
			if sorted[i].Time-sorted[i-1].Time+s.out.Disorder >= s.TTL {
				s.require(s.out.inTimeOrder() && !s.Combine, "a row may or may not expire before its key's next record")
				terms, from = sorted, i
			}
		}
		return s.fold(terms[0].Key, terms[from:])
	})
}
