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
	exact := table.Versioned || (stream.inTimeOrder() && table.inTimeOrder())

	records := s.in[0].Records
	if s.Join == Inner {
		records = s.withKeys(records)
	}
	for _, r := range s.withValues(records) {
		s.require(exact || r.Key == "" || r.Time >= table.Settled(r.Key), "the table may already show a later update")
		partner := int64(Absent)
		if row, ok := table.asOf(r.Time)[r.Key]; ok && (table.ttl == 0 || r.Time < row.Time+table.ttl) {
			partner = row.Value
		}
		if s.JoinGrace {
			r.lane = 0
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
