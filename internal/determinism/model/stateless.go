package model

import "strconv"

func (s *step) stateless() {
	records := s.in[0].Records
	switch s.Op {
	case Merge:
		for i, in := range s.in {
			for _, r := range in.Records {
				s.emit(r.on(strconv.Itoa(len(s.model.Nodes)*2 + i)))
			}
		}
	case Rest, Late:
		s.out.Records = s.in[0].second
	case Peek, Through:
		s.out.Records = records
	case Repartition:
		s.out.Records = s.withKeys(records)
		s.out.shedKeys = s.out.shedKeys || len(s.out.Records) < len(records)
	case MapValues, MapAsync, FlatMapValues, MapHeaders:
		for _, r := range records {
			if r.Null {
				s.emit(r)
			} else {
				s.transform(r)
			}
		}
	default:
		for _, r := range s.withValues(records) {
			s.transform(r)
		}
	}
}

// transform takes a record that has a value.
func (s *step) transform(r Record) {
	emit := func(key string, value int64) {
		out := r.on(key)
		out.Key, out.Value = key, value
		s.emit(out)
	}
	switch s.Op {
	case Filter, Branch:
		if s.Keeps(r.Key, r.Value) {
			s.emit(r)
		} else {
			s.out.second = append(s.out.second, r)
		}
	case Gate:
		if r.Time >= s.Cutoffs[r.Key] {
			s.emit(r)
		}
	case MapValues, MapAsync:
		emit(r.Key, s.NewValue(r.Key, r.Value))
	case FlatMapValues:
		for _, value := range s.Copies(r.Key, r.Value) {
			emit(r.Key, value)
		}
	case MapHeaders:
		if r.Header != AnyHeader {
			r.Header = s.NewHeader(r.Header)
		}
		s.emit(r)
	case Map:
		emit(s.NewKey(r.Key, r.Value), s.NewValue(r.Key, r.Value))
	case FlatMap:
		for _, value := range s.Copies(r.Key, r.Value) {
			emit(s.NewKey(r.Key, value), value)
		}
	case SelectKey:
		emit(s.NewKey(r.Key, r.Value), r.Value)
	case RotateKey:
		emit(s.Rotated(r.Key), r.Value)
	default:
		panic("the model has no operator " + s.Op)
	}
}
