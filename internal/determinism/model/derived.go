package model

import "maps"

// derive starts a table that is made from other tables.
func (s *step) derive() {
	t := s.out
	t.Sort, t.Windows, t.changed = s.in[0].Sort, s.in[0].Windows, map[string]int64{}
	for _, in := range s.in {
		s.require(in.ttl == 0, "which rows have expired depends on what else their tasks have read")
		t.suppressed, t.filtered = t.suppressed || in.suppressed, t.filtered || in.filtered
		t.anyChanged = max(t.anyChanged, in.anyChanged)
		for key, time := range in.changed {
			t.changed[key] = max(t.changed[key], time)
		}
		if in.stale && s.Op != FilterTable && s.Op != MapTable {
			s.require(s.Op == JoinTables || s.Op == JoinForeign || s.Op == Regroup, "any of a key's versions may come last")
			t.lateVaries = true
		}
	}
}

func untimed(key string, value int64) Record {
	return Record{Key: key, Value: value, Time: AnyTime, Header: AnyHeader}
}

// mapTable is for the operators that take each row of one table alone.
func (s *step) mapTable() {
	s.derive()
	in, t := s.in[0], s.out
	switch s.Op {
	case FilterTable, MapTable:
		t.Versioned, t.History, t.stale, t.forked = in.Versioned, in.History, in.stale, in.forked
		t.filtered = t.filtered || s.Op == FilterTable
	case Suppress:
		s.require(!in.Versioned, "a versioned table cannot be suppressed")
		t.suppressed, t.forked = true, in.forked
	}
	s.setRows(func(time int64) rows {
		all := maps.Clone(in.asOf(time))
		for key, row := range all {
			if s.Op == MapTable {
				row.Value = s.NewValue(key, row.Value)
			}
			if all[key] = row; s.Op == FilterTable && !s.Keeps(key, row.Value) {
				delete(all, key)
			}
		}
		return all
	})
}

func valueOf(all rows, key string) int64 {
	if row, ok := all[key]; ok {
		return row.Value
	}
	return Absent
}

func (s *step) joinTables() {
	s.derive()
	left, right := s.in[0], s.in[1]
	s.require(left.Windows == right.Windows, "one side's windows may be gone before the other's are complete")
	s.out.forked = left.forked || right.forked || left.above&right.above != 0
	// The delete of a partner may have been the last update, or have been hidden by a cache.
	timed := s.out.Sort == WindowedTable && (s.Join == Inner || !s.out.filtered)
	s.setRows(func(time int64) rows {
		lefts, rights, all := left.asOf(time), right.asOf(time), rows{}
		for _, side := range []rows{lefts, rights} {
			for key := range side {
				l, r := valueOf(lefts, key), valueOf(rights, key)
				if (l == Absent && s.Join != Outer) || (r == Absent && s.Join == Inner) {
					continue
				}
				row := untimed(key, s.Pair(l, r))
				if timed && lefts[key].Time != AnyTime && rights[key].Time != AnyTime {
					row.Time = max(lefts[key].Time, rights[key].Time)
				}
				all[key] = row
			}
		}
		return all
	})
}

func (s *step) joinForeign() {
	s.derive()
	left, right := s.in[0], s.in[1]
	s.require(!left.forked, "it needs old values")
	s.out.anyChanged = max(s.out.anyChanged, right.lastChange())
	s.setRows(func(time int64) rows {
		all := rows{}
		for key, row := range left.asOf(time) {
			partner := int64(Absent)
			if foreign, ok := s.Refers(key, row.Value); ok {
				partner = valueOf(right.asOf(time), foreign)
			}
			if partner != Absent || s.Join == Left {
				all[key] = untimed(key, s.Pair(row.Value, partner))
			}
		}
		return all
	})
}

// regroup leaves out results of 0, since a group that empties exists only if no cache hid its rows.
func (s *step) regroup() {
	s.derive()
	in := s.in[0]
	s.require(!in.forked, "it needs old values")
	s.out.anyChanged = in.lastChange()
	s.setRows(func(time int64) rows {
		all, values := rows{}, map[string][]int64{}
		for key, row := range in.asOf(time) {
			group := s.NewKey(key, row.Value)
			all[group], values[group] = untimed(group, s.Add(0, row.Value, all[group].Value)), append(values[group], row.Value)
		}
		for group, values := range values {
			if s.Fold.OfAll() {
				all[group] = untimed(group, s.ofAll(values))
			}
		}
		maps.DeleteFunc(all, func(_ string, row Record) bool { return row.Value == 0 })
		return all
	})
}
