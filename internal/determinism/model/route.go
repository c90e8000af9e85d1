package model

// Route is what follows from the way that a node's records have come, whatever they are.
type Route struct {
	// Disorder is the grace that the next operator which goes by time needs.
	Disorder int64
	// Depth is the most topics of the app's own on a path from an input.
	Depth int
	// Scattered is set if equal keys may be in different tasks.
	Scattered bool
	// Held is set behind an operator that holds its results until time has passed.
	Held bool

	// above has a bit for the node and for each one upstream, and inputs for those that read input.
	above, inputs uint64
	// rekeyed is set if the next keyed operator repartitions.
	rekeyed bool
	// indirect is set behind a topic or a delay, which lets the task's other inputs get ahead.
	indirect bool
	// serial is set if all records come from one partition, in its order.
	serial bool
	// ownCount is set if the partition count may differ from that of other topics.
	ownCount bool
	// shedKeys is set behind a Repartition that dropped null keys, as it does unless a left join follows.
	shedKeys bool
}

// MaxNodes is the size of the largest topology.
const MaxNodes = 64

func (r Route) throughTopic() Route {
	r.Depth++
	r.indirect, r.serial, r.rekeyed, r.Scattered, r.ownCount = true, false, false, false, false
	return r
}

// keyed is the route to an operator that needs equal keys in one task.
func (r Route) keyed() Route {
	if r.rekeyed {
		return r.throughTopic()
	}
	return r
}

func (r Route) with(o Route) Route {
	return Route{
		Disorder: max(r.Disorder, o.Disorder), Depth: max(r.Depth, o.Depth), Scattered: r.Scattered || o.Scattered,
		above: r.above | o.above, inputs: r.inputs | o.inputs, rekeyed: r.rekeyed || o.rekeyed,
		indirect: r.indirect || o.indirect, Held: r.Held || o.Held, ownCount: r.ownCount || o.ownCount, shedKeys: r.shedKeys || o.shedKeys,
	}
}

// inTimeOrder reports whether the task takes the records in order of time with its other input.
func (r Route) inTimeOrder() bool { return !r.indirect && r.Disorder == 0 }

// route follows the node's inputs through any topic that it adds.
func (s *step) route() Route {
	self := uint64(1) << len(s.model.Nodes)
	if len(s.in) == 0 {
		return Route{Disorder: s.Disorder, above: self, inputs: self, serial: s.Partitions == 1, ownCount: s.Partitions > 0}
	}
	r := s.in[0].Route
	switch s.Op {
	case Map, FlatMap, SelectKey, RotateKey, Final, UntilClosed:
		r.rekeyed, r.Scattered = true, true
	case MapAsync:
		r.indirect = true
	case Repartition, Through, TableThrough, Regroup:
		r = r.throughTopic()
		r.ownCount = s.Partitions > 0
	case ToTable, Aggregate, Deduplicate, SortByTime, Detect:
		r = r.keyed()
	case Merge:
		r = r.with(s.in[1].Route)
		s.require(r.rekeyed || !r.ownCount, "the partition counts may differ")
		r.Scattered = r.Scattered || r.indirect // Nothing makes the app's own topics agree on a count.
	case Cogroup, JoinStreams, Lookup, JoinTables:
		r = r.keyed()
		for _, in := range s.in[1:] {
			r = r.with(in.keyed())
		}
		s.require(!r.ownCount, "the partition counts may differ")
	case JoinForeign:
		r = r.with(s.in[1].Route).throughTopic().throughTopic()
		r.ownCount = s.in[0].ownCount
	}
	r.above |= self
	if s.Op == JoinStreams || s.Op == Lookup || s.Op == JoinGlobal {
		s.require(s.Join == Inner || !r.shedKeys, "it would change what a Repartition upstream drops")
	}
	return r
}

// absorb is for an operator that holds its results, which leaves no disorder for those after it.
func (s *step) absorb() {
	r := &s.out.Route
	r.Disorder, r.Held, r.indirect, r.serial = 0, true, true, false
}

func (s *step) requireGrace(grace int64) {
	s.require(grace >= s.out.Disorder, "the disorder exceeds the grace")
}
