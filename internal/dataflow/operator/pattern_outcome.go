package operator

import "github.com/freshet-go/freshet/internal/storage/layout"

// size counts the partial matches of the outcome, and their runs.
func (m *matcher) size() (partials, runs int) {
	list := m.state.List
	return m.untouched - m.dropped + len(m.open), m.state.runs - countRuns(list[:m.dropped]) - countRuns(list[m.untouched:]) + countRuns(m.open)
}

// apply makes the outcome the state.
func (m *matcher) apply() {
	s := m.state
	_, s.runs = m.size()
	s.List, s.idle = append(s.List[m.dropped:m.untouched], m.open...), m.untouched-m.dropped
	if s.idle == 0 {
		s.awaited = 0
	}
	for s.idle < len(s.List) {
		ways, awaited := sameFirst(s.List[s.idle:]), uint64(0)
		for i := range ways {
			if !ways[i].Gap {
				return
			}
			awaited |= m.awaits(&ways[i])
		}
		s.idle, s.awaited = s.idle+len(ways), s.awaited|awaited
	}
}

// awaits has a bit for each step whose events could matter to a partial match.
func (m *matcher) awaits(p *layout.Partial) (steps uint64) {
	if m.mayRepeat(p) {
		steps = 1 << p.Step
	}
	end, _ := m.reach(p)
	for i := p.Step + 1; i < end; i++ {
		steps |= 1 << i
	}
	return steps
}

func countRuns(list []layout.Partial) (runs int) {
	for i := range list {
		runs += int(list[i].Runs)
	}
	return runs
}
