package task

import (
	"math"
	"slices"
	"sort"
)

// EndOfTime makes [Task.Advance] close everything. Sizes and grace periods can be added to
// it without overflow.
const EndOfTime = math.MaxInt64 / 2

// advancers are the operators that keep an event-time clock, upstream first.
type advancers struct {
	list  []func(eventTime int64)
	nodes []int
}

func (t *Task) advancers() *advancers {
	return Shared(t, "advancers", func() *advancers { return new(advancers) })
}

// OnAdvance has Advance call f, which must raise its operator's clock to eventTime if that is
// later, and release what is then due. Call it while the operator is being made.
func (t *Task) OnAdvance(f func(eventTime int64)) {
	node := -1
	if len(t.ops) > 0 {
		node = t.ops[len(t.ops)-1].Node
	}
	a := t.advancers()
	i := sort.SearchInts(a.nodes, node+1)
	a.list, a.nodes = slices.Insert(a.list, i, f), slices.Insert(a.nodes, i, node)
}

// Advance moves the operators' clocks forward with no record, which closes windows and releases
// what is held back. Each operator first gets all that those upstream had to give. Stream time
// stays as it is. Call it between steps; it sends the output, and a failure shows in Err.
func (t *Task) Advance(eventTime int64) { t.advanceEach(func(int) int64 { return eventTime }) }

// advanceEach is Advance with a time for each node. A negative one leaves the node alone.
func (t *Task) advanceEach(timeOf func(node int) int64) {
	a := t.advancers()
	for i, f := range a.list {
		eventTime := timeOf(a.nodes[i])
		if eventTime < 0 {
			continue
		}
		if t.flushCaches(); t.err != nil {
			break
		}
		t.origin, t.Headers, t.changed = origin{}, nil, true
		f(min(eventTime, EndOfTime))
	}
	t.flushCaches()
	_ = t.settle()
}
