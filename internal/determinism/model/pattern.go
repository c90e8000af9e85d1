package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Pattern is what Detect looks for.
type Pattern struct {
	Steps []Step
	// A match drops those that began up to its last event, or before its first in the step SkipTo-1.
	SkipPastLast bool
	SkipTo       int
}

// Link says how a step follows the one before.
type Link string

// The links. The first step has none.
const (
	Next          Link = "Next"
	FollowedBy    Link = "FollowedBy"
	NotFollowedBy Link = "NotFollowedBy"
)

// Many is the Max of a step that has none.
const Many = math.MaxInt32

// Step is one of a pattern's.
type Step struct {
	Link     Link
	Min, Max int
	// Consecutive goes without saying after Next.
	Consecutive bool
	// Odds is how many in 6 values pass its test. With Where, they must pass Agrees too.
	Odds  int64
	Where bool
}

// Taken is an event of a match.
type Taken struct {
	Step        int
	Value, Time int64
	// index is its place among its key's records.
	index int
}

// Passes is a step's test.
func (n Node) Passes(step int, key string, value int64) bool {
	return n.pick(6, key, value, int64(step)) < n.Pattern.Steps[step].Odds
}

// Agrees is a step's test of a value against the match so far.
func (n Node) Agrees(value int64, before []Taken) bool {
	return n.pick(4, "", value, n.Digest(before)) > 0
}

// Digest stands for all the events of a match.
func (n Node) Digest(events []Taken) (digest int64) {
	for _, e := range events {
		digest = n.pick(manyValues, "", digest, int64(e.Step), e.Value, e.Time)
	}
	return digest
}

// maxAttempts keeps each key below the limit of partial matches.
const maxAttempts = 1000

// attempt is one way to assign the records from a first one on, followed to its end.
type attempt struct {
	events []Taken
	// end is the index of the record that completed it, or else of the first after its time limit.
	end             int
	matched, atTime bool
}

// detect tries every way from every record, and then leaves out what earlier matches use up.
func (s *step) detect() {
	groups := byKey(s.sortedByKey(s.withValues(s.withKeys(s.in[0].Records))))
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		m := matching{step: s, records: groups[key]}
		var outcomes []attempt
		for i := range m.records {
			if !m.fits(0, i, nil) {
				continue
			}
			if ways := m.attempts(m.with(nil, 0, i), i+1); len(ways) > 0 {
				outcomes = append(outcomes, slices.MinFunc(ways, preference))
			}
		}
		s.require(m.count <= maxAttempts, "there may be too many partial matches")
		slices.SortStableFunc(outcomes, func(a, b attempt) int { return cmp.Compare(a.moment(), b.moment()) })
		usedUp := 0
		for _, a := range outcomes {
			if a.events[0].index >= usedUp {
				usedUp = max(usedUp, m.report(a))
			}
		}
	}
}

// moment orders the ends of attempts. A time limit comes just before the first record after it.
func (a attempt) moment() int {
	if a.atTime {
		return 2 * a.end
	}
	return 2*a.end + 1
}

// preference puts the first match before all else, and then the timeout that came furthest.
func preference(a, b attempt) int {
	switch {
	case a.matched && b.matched:
		return cmp.Compare(a.moment(), b.moment())
	case a.matched:
		return -1
	case b.matched:
		return 1
	}
	return cmp.Compare(b.events[len(b.events)-1].Step, a.events[len(a.events)-1].Step)
}

// matching is the search in one key's records.
type matching struct {
	*step
	records []Record
	// count is at least that of the attempts so far.
	count int
}

// report emits an outcome, and returns how many records it uses up.
func (m *matching) report(a attempt) int {
	last, time := a.events[len(a.events)-1].index, a.events[0].Time+m.Span
	if !a.atTime {
		time = m.records[a.end].Time
	}
	r := m.result(m.records[0].Key, m.Digest(a.events), time, m.records[last].Header)
	if !a.matched {
		m.out.second = append(m.out.second, r)
		return 0
	}
	if m.emit(r); m.Pattern.SkipPastLast {
		return last + 1
	}
	if i := slices.IndexFunc(a.events, func(e Taken) bool { return e.Step == m.Pattern.SkipTo-1 }); i >= 0 {
		return a.events[i].index
	}
	return 0
}

func (m *matching) fits(step, index int, before []Taken) bool {
	r := m.records[index]
	return m.Passes(step, r.Key, r.Value) && (!m.Pattern.Steps[step].Where || m.Agrees(r.Value, before))
}

func (m *matching) with(events []Taken, step, index int) []Taken {
	return append(slices.Clip(events), Taken{step, m.records[index].Value, m.records[index].Time, index})
}

// satisfied reports whether each step before end has its least number of events.
func (m *matching) satisfied(events []Taken, end int) bool {
	for step := range end {
		if countOf(events, step) < m.Pattern.Steps[step].Min {
			return false
		}
	}
	return true
}

func countOf(events []Taken, step int) (n int) {
	for _, e := range events {
		if e.Step == step {
			n++
		}
	}
	return n
}

// choices returns the steps that could take the record at index, and those that could forbid it.
func (m *matching) choices(events []Taken, index int) (takers, forbidders []int) {
	last := events[len(events)-1]
	for step := last.Step; step < len(m.Pattern.Steps) && m.satisfied(events, step); step++ {
		s := m.Pattern.Steps[step]
		mustTouch := s.Link == Next || (s.Consecutive && step == last.Step)
		if s.Link == NotFollowedBy {
			forbidders = append(forbidders, step)
		} else if countOf(events, step) < s.Max && (!mustTouch || index == last.index+1) {
			takers = append(takers, step)
		}
	}
	return takers, forbidders
}

// attempts returns the ways to go on with the record at index, those that stay in earlier steps first.
func (m *matching) attempts(events []Taken, index int) (ways []attempt) {
	takers, forbidders := m.choices(events, index)
	enough := m.satisfied(events, len(m.Pattern.Steps))
	switch {
	case m.count > maxAttempts:
		return nil
	case len(takers) == 0 && !enough:
		m.count++
		return nil
	case len(takers)+len(forbidders) == 0:
		m.count++
		return []attempt{{events: events, end: index - 1, matched: true}}
	case index == len(m.records) || m.records[index].Time > events[0].Time+m.Span:
		m.count++
		return []attempt{{events: events, end: index, matched: enough, atTime: true}}
	}
	misfit := func(step int) bool { return !m.fits(step, index, events) }
	if takers = slices.DeleteFunc(takers, misfit); len(takers) > 0 {
		for _, step := range takers {
			ways = append(ways, m.attempts(m.with(events, step, index), index+1)...)
		}
		return ways
	}
	if len(slices.DeleteFunc(forbidders, misfit)) > 0 {
		m.count++
		return nil
	}
	return m.attempts(events, index+1)
}
