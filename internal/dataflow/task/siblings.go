package task

import "slices"

// Siblings are partitions of one topic that one task reads. A key can have moved from one to another,
// so they are taken as the one partition that they would have been: in order of time.

// undated reports whether the head is a tombstone that has only borrowed its partition's event time.
func (in *Input) undated() bool {
	return in.head.Value == nil && in.headStamp == max(0, in.time) && in.headStamp != in.head.Time
}

// yieldsToSibling reports whether the head is undated, and a sibling's head was written before it.
func (in *Input) yieldsToSibling() bool {
	return in.undated() && slices.ContainsFunc(in.siblings, func(s *Input) bool { return s.loaded && s.head.Time < in.head.Time })
}

// dateTombstone keeps an undated head from being older than the row that it deletes.
func (in *Input) dateTombstone() {
	if !in.undated() {
		return
	}
	for _, s := range in.siblings {
		in.headStamp = max(in.headStamp, s.time)
	}
}

// doubtedSibling returns an empty sibling that may yet get a record to go before the head, or nil.
// Producers write their partitions in turns, so it must have stayed empty for a while after the head was written.
func (in *Input) doubtedSibling() *Input {
	for _, s := range in.siblings {
		if s.loaded || s.next >= s.limit || (s.time > in.headTime && !in.undated()) {
			continue
		}
		if m := s.mark.Drained; m != in.settled.moment && m != nil {
			in.settled = coverage{moment: m, end: m.QuietEnds[in.TopicPartition]}
		}
		if s.mark.Drained == nil || in.head.Offset >= in.settled.end {
			return s
		}
	}
	return nil
}
