package operator

import (
	"fmt"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Events are those of a match, or of one of its steps. Each is read and decoded only when asked for.
// They are valid during the call that is given them. The zero value has none.
type Events struct {
	state *partials
	match *layout.Partial
	// step is negative for all.
	step int32
}

// Event is one of them. Value is valid until the next is read, and nil if there is no such event.
type Event struct {
	Step  string
	Time  int64
	Value Ref
}

func (ps *partials) events(p *layout.Partial) Events { return Events{ps, p, -1} }

// Step returns the events of the step with that name. It panics if the pattern has none.
func (es Events) Step(name string) Events {
	if es.state == nil {
		return es
	}
	step := int32(slices.IndexFunc(es.state.store.config.Steps, func(s PatternStep) bool { return s.Name == name && !s.Forbidden }))
	if step < 0 {
		panic(fmt.Sprintf("the pattern has no step %q", name))
	}
	if es.step >= 0 && es.step != step {
		return Events{}
	}
	es.step = step
	return es
}

// backward yields their runs, latest first.
func (es Events) backward(yield func(*layout.Run) bool) {
	if es.match == nil || es.match.Runs == 0 {
		return
	}
	for r := &es.match.Run; r != nil && r.Step >= es.step; r = r.Before {
		if (es.step < 0 || r.Step == es.step) && !yield(r) {
			return
		}
	}
}

// Len counts them.
func (es Events) Len() (n int) {
	if es.step < 0 {
		return int(es.match.Len)
	}
	for r := range es.backward {
		n += int(r.Count)
	}
	return n
}

// First returns the earliest.
func (es Events) First() Event {
	if es.step < 0 && es.match.Runs > 0 {
		return es.decode(0, es.state.record(es.match.First))
	}
	var first *layout.Run
	for r := range es.backward {
		first = r
	}
	if first == nil {
		return Event{}
	}
	return es.decode(first.Step, es.state.record(first.From))
}

// Last returns the latest.
func (es Events) Last() Event {
	for r := range es.backward {
		return es.decode(r.Step, es.state.record(r.To))
	}
	return Event{}
}

// All yields them in order. It ends early if the task fails.
func (es Events) All() iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for _, run := range slices.Backward(slices.Collect(es.backward)) {
			for n := run.From; n <= run.To && es.state.store.op.Err() == nil; n++ {
				r := es.state.record(n)
				if r.Steps>>run.Step&1 == 0 {
					continue
				}
				if e := es.decode(run.Step, r); e.Value == nil || !yield(e) {
					return
				}
			}
		}
	}
}

func (es Events) decode(step int32, r layout.StoredRecord) (e Event) {
	s := es.state.store
	headers := s.op.Headers
	if s.op.Headers = r.Headers; s.op.Err() == nil && s.values.Stored(r.Value, s.v) {
		e = Event{s.config.Steps[step].Name, r.Time, s.v}
	}
	s.op.Headers = headers
	return e
}
