package model

// lookup joins each record to its key's row as of the record's time.
func (s *step) lookup() {
	stream, table := s.in[0].keyed(), s.in[1]
	s.require(!table.suppressed, "what a suppressed table shows depends on its updates in between")
	s.require(s.model.awaited(table.inputs)&stream.inputs == 0, "the table waits for the stream that looks it up")
	s.out.Disorder, s.out.indirect = stream.Disorder, stream.indirect || table.indirect
	switch {
	case s.JoinGrace:
		s.require(table.Versioned && s.Grace <= table.History, "the history is shorter than the grace")
		s.require(s.Grace >= max(stream.Disorder, table.Disorder), "the disorder exceeds the grace")
		s.absorb()
	case table.Versioned:
		s.require(table.Disorder == 0 && stream.Disorder <= table.History, "a version may not have come, or be gone")
	}
	s.out.merged = !table.Versioned && stream.inTimeOrder() && table.inTimeOrder()
	exact := s.out.merged || (table.Versioned && !table.Held)

	records := s.in[0].Records
	if s.Join == Inner {
		records = s.withKeys(records)
	}
	for _, r := range s.withValues(records) {
		s.require(exact || r.Key == "" || r.Time >= table.Settled(r.Key), "the table may show a later update, or lack a result that is held")
		partner := int64(Absent)
		if row, ok := table.asOf(r.Time)[r.Key]; ok && (table.ttl == 0 || r.Time < row.Time+table.ttl) {
			partner = row.Value
		}
		if s.JoinGrace {
			r.lane, r.released = 0, atTheEnd
		}
		s.emitJoined(r, partner)
	}
}

// awaited adds to a set of inputs all that they wait for, through the lookups so far.
func (m *Model) awaited(inputs uint64) uint64 {
	for before := uint64(0); inputs != before; {
		before = inputs
		for _, n := range m.Nodes {
			if n.Op == Lookup && m.Results[n.In[0]].inputs&inputs != 0 {
				inputs |= m.Results[n.In[1]].inputs
			}
		}
	}
	return inputs
}

// overtakes reports whether a lookup's stream may also wait for its table through a repartition.
func (m *Model) overtakes(lookup Node) bool {
	// Two inputs that a task merges for a lookup wait for each other.
	linked := func(inputs uint64) uint64 {
		for before := uint64(0); inputs != before; {
			before, inputs = inputs, m.awaited(inputs)
			for _, n := range m.Nodes {
				if n.Op == Lookup && m.Results[n.In[1]].inputs&inputs != 0 {
					inputs |= m.Results[n.In[0]].inputs
				}
			}
		}
		return inputs
	}
	stream, table := m.Results[lookup.In[0]].inputs, m.Results[lookup.In[1]].inputs
	for _, n := range m.Nodes {
		if n.Op == Lookup && m.Results[n.In[1]].Depth > 0 && m.Results[n.In[0]].inputs&m.awaited(stream) != 0 && linked(m.Results[n.In[1]].inputs)&table != 0 {
			return true
		}
	}
	return false
}

// joinGlobal is for a table that is loaded before any other input comes.
func (s *step) joinGlobal() {
	for _, r := range s.withValues(s.in[0].Records) {
		partner := int64(Absent)
		if key, ok := s.Refers(r.Key, r.Value); ok {
			partner = valueOf(s.in[1].asOf(endOfTime), key)
		} else if s.Join == Inner {
			s.out.dropped[nullKey]++
		}
		s.emitJoined(r, partner)
	}
}

func (s *step) emitJoined(r Record, partner int64) {
	if partner != Absent || s.Join == Left {
		r.Value = s.Pair(r.Value, partner)
		s.emit(r)
	}
}
