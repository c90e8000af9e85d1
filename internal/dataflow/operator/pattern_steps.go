package operator

import (
	"math"
	"math/bits"
	"slices"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

const (
	// MaxPatternSteps is the number of bits in layout.StoredRecord.Steps.
	MaxPatternSteps = 64
	// Unbounded is the Max of a step that takes any number of events.
	Unbounded = math.MaxInt32
)

// PatternStep says which events a match takes next.
type PatternStep struct {
	Name string
	// Forbidden is set if it takes none, and an event that fits ends the partial match.
	Forbidden bool
	// Adjacent is set if its first event must directly follow the match's last, and Consecutive if
	// its later ones must.
	Adjacent, Consecutive bool
	Min, Max              int32
	Test                  func(k, v Ref) bool
	// Where has further tests, which see the match so far.
	Where []func(k, v Ref, before Events) bool
}

// matcher takes one key's partial matches past one event. It changes nothing of theirs, so that an
// event which fails leaves them as they were.
//
// A partial match takes each event that it can, and splits if that fits several steps. The ways from
// one first event stay in order of preference: the earlier step first.
type matcher struct {
	steps []PatternStep
	// skip gives the first event from which partial matches outlive a match.
	skip func(match *layout.Partial) int64
	// From the step plainFrom on, no test sees the match so far.
	plainFrom int32

	// The event in hand. tested has a bit for each step whose Test has run, and passed for each that it fits.
	state          *partials
	k, v           Ref
	tested, passed uint64

	// The outcome is the state's List[dropped:untouched] followed by open, and the complete matches.
	// taken has a bit for each step that took the event.
	dropped, untouched int
	open, complete     []layout.Partial
	taken              uint64
	changed            bool

	empty layout.Partial
	ways  map[way]struct{}
}

// way is all that decides the future of a partial match, unless a test sees its events.
type way struct {
	step, repeats int32
	gap           bool
}

func newMatcher(config *PatternConfig) *matcher {
	m := &matcher{steps: config.Steps, ways: map[way]struct{}{}, skip: config.skip}
	for i, s := range m.steps {
		if len(s.Where) > 0 {
			m.plainFrom = int32(i + 1)
		}
	}
	return m
}

func (m *matcher) run(state *partials, k, v Ref, time int64) {
	m.state, m.k, m.v, m.tested, m.passed = state, k, v, 0, 0
	m.open, m.complete, m.taken, m.changed = m.open[:0], m.complete[:0], 0, false
	m.untouched = state.idle
	for steps := state.awaited; steps != 0 && m.untouched > 0; steps &= steps - 1 {
		if m.passes(int32(bits.TrailingZeros64(steps))) {
			m.untouched = 0
		}
	}
	skipTo := int64(0)
	for rest := state.List[m.untouched:]; len(rest) > 0; {
		ways, from := sameFirst(rest), len(m.open)
		if rest = rest[len(ways):]; ways[0].First < skipTo {
			continue
		}
		for i := range ways {
			m.advance(&ways[i])
		}
		skipTo = max(skipTo, m.settle(from))
	}
	// A replay under at-least-once can go back in time, but the list must stay in order of it.
	if n := len(state.List); n > 0 {
		time = max(time, state.List[n-1].Began)
	}
	if m.empty.Began = time; state.Next >= skipTo && m.fits(0, &m.empty) {
		m.take(&m.empty, 0)
		skipTo = max(skipTo, m.settle(len(m.open)-1))
	}
	m.open, m.dropped = slices.Delete(m.open, 0, countBefore(m.open, skipTo)), countBefore(state.List[:m.untouched], skipTo)
}

// sameFirst returns the first of the partial matches, and the others with its first event.
func sameFirst(list []layout.Partial) []layout.Partial {
	return list[:countBefore(list, list[0].First+1)]
}

// countBefore counts the partial matches that began before an event.
func countBefore(list []layout.Partial, event int64) (n int) {
	for n < len(list) && list[n].First < event {
		n++
	}
	return n
}

// advance adds what becomes of a partial match to open.
func (m *matcher) advance(p *layout.Partial) {
	before := len(m.open)
	if m.mayRepeat(p) && m.fits(p.Step, p) {
		m.take(p, p.Step)
	}
	end, _ := m.reach(p)
	for i := p.Step + 1; i < end; i++ {
		if m.mayEnter(p, i) && m.fits(i, p) {
			m.take(p, i)
		}
	}
	if len(m.open) > before {
		return
	}
	for i := p.Step + 1; i < end; i++ {
		if m.steps[i].Forbidden && m.fits(i, p) {
			m.changed = true
			return
		}
	}
	m.open, m.changed = append(m.open, *p), m.changed || !p.Gap
	m.open[before].Gap = true
}

func (m *matcher) mayRepeat(p *layout.Partial) bool {
	s := &m.steps[p.Step]
	return p.Repeats < s.Max && (!p.Gap || !s.Consecutive)
}

func (m *matcher) mayEnter(p *layout.Partial, step int32) bool {
	s := &m.steps[step]
	return !s.Forbidden && (!p.Gap || !s.Adjacent)
}

// reach returns the end of the later steps that apply to the next event: those up to the first that
// needs one. If none does, the match has enough.
func (m *matcher) reach(p *layout.Partial) (end int32, enough bool) {
	if end = p.Step + 1; p.Repeats < m.steps[p.Step].Min {
		return end, false
	}
	for ; int(end) < len(m.steps); end++ {
		if m.steps[end].Min > 0 {
			return end + 1, false
		}
	}
	return end, true
}

func (m *matcher) passes(step int32) bool {
	bit := uint64(1) << step
	if m.tested&bit == 0 {
		if m.tested |= bit; m.steps[step].Test(m.k, m.v) {
			m.passed |= bit
		}
	}
	return m.passed&bit != 0
}

func (m *matcher) fits(step int32, p *layout.Partial) bool {
	if !m.passes(step) {
		return false
	}
	for _, where := range m.steps[step].Where {
		if !where(m.k, m.v, m.state.events(p)) {
			return false
		}
	}
	return true
}

func (m *matcher) take(from *layout.Partial, step int32) {
	m.open, m.taken, m.changed = append(m.open, *from), m.taken|1<<step, true
	p, event := &m.open[len(m.open)-1], m.state.Next
	// A run can go on if no other partial match has given its step an event meanwhile.
	if p.Gap = false; p.Runs > 0 && p.Step == step && p.To == m.state.LastTaken[step] {
		p.To, p.Count, p.Repeats, p.Len = event, p.Count+1, p.Repeats+1, p.Len+1
	} else {
		p.Add(layout.Run{From: event, To: event, Step: step, Count: 1})
	}
}

// settle sorts out the ways from one first event, which are open[from:]. It drops those that can go
// nowhere, or only where a better one can. If one is complete it drops all, and returns what that uses up.
func (m *matcher) settle(from int) (skipTo int64) {
	kept, several := from, len(m.open) > from+1
	if several {
		clear(m.ways)
	}
	for i := from; i < len(m.open); i++ {
		p := &m.open[i]
		waits, enough := m.waits(p)
		if !waits && enough {
			m.complete, m.open = append(m.complete, *p), m.open[:from]
			return m.skip(p)
		}
		if !waits || (several && m.repeated(p)) {
			continue
		}
		if kept++; kept <= i {
			m.open[kept-1] = *p
		}
	}
	m.open = m.open[:kept]
	return 0
}

// waits reports whether a later event could matter to a partial match.
func (m *matcher) waits(p *layout.Partial) (waits, enough bool) {
	end, enough := m.reach(p)
	waits = m.mayRepeat(p)
	for i := p.Step + 1; i < end && !waits; i++ {
		waits = m.mayEnter(p, i) || (enough && m.steps[i].Forbidden)
	}
	return waits, enough
}

// repeated reports whether an earlier way has the same future.
func (m *matcher) repeated(p *layout.Partial) bool {
	if p.Step < m.plainFrom {
		return false
	}
	w := way{p.Step, p.Repeats, p.Gap}
	if s := &m.steps[p.Step]; s.Max == Unbounded {
		w.repeats = min(w.repeats, s.Min)
	}
	_, found := m.ways[w]
	m.ways[w] = struct{}{}
	return found
}

// atLimit chooses among the ways from one first event when their time is up: the best that has enough,
// or else the one that has come furthest.
func (m *matcher) atLimit(ways []layout.Partial) (p *layout.Partial, matched bool) {
	p = &ways[0]
	for i := range ways {
		if _, enough := m.reach(&ways[i]); enough {
			return &ways[i], true
		}
		if ways[i].Step > p.Step {
			p = &ways[i]
		}
	}
	return p, false
}
