package task

import (
	"math"
	"slices"
	"sort"
)

// EndOfTime makes [Task.Advance] close everything. Sizes and grace periods can be added to
// it without overflow.
const EndOfTime = math.MaxInt64 / 2

// advancer is an operator that keeps an event-time clock. A task lists them upstream first.
type advancer struct {
	node    int
	advance func(eventTime int64)
}

// OnAdvance has Advance call f, which must raise its operator's clock to eventTime if that is
// later, and release what is then due.
func (op *Op) OnAdvance(f func(eventTime int64)) {
	i := sort.Search(len(op.advancers), func(i int) bool { return op.advancers[i].node > op.Node })
	op.advancers = slices.Insert(op.advancers, i, advancer{op.Node, f})
}

// Advance moves the operators' clocks forward with no record, which closes windows and releases
// what is held back. Each operator first gets all that those upstream had to give. Stream time
// stays as it is. Call it between steps; it sends the output, and a failure shows in Err.
func (t *Task) Advance(eventTime int64) { t.advanceEach(func(int) int64 { return eventTime }) }

// advanceEach is Advance with a time for each node. A negative one leaves the node alone.
func (t *Task) advanceEach(timeOf func(node int) int64) {
	for _, a := range t.advancers {
		eventTime := timeOf(a.node)
		if eventTime < 0 {
			continue
		}
		if t.flushCaches(); t.err != nil {
			break
		}
		t.origin, t.Headers, t.changed = origin{}, nil, true
		a.advance(min(eventTime, EndOfTime))
	}
	t.flushCaches()
	t.ran(0)
	_ = t.settle()
}
