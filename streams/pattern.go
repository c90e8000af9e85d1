package streams

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
)

// Pattern is a sequence of steps that a key's events may go through, for [Detect]. Each method returns
// a new pattern, and Build reports the mistakes in it.
//
// A step takes one event that passes its test, unless it is given a count. A partial match takes every
// event that it can. If one fits several steps, each way is tried, and the first to be complete is the
// match; among equals, the one that stayed longest in the earlier steps.
type Pattern[K, V any] struct {
	_     of[K, V]
	plain *pattern
}

// pattern is a Pattern with its types hidden. It never changes, and is nil for the zero Pattern.
type pattern struct {
	steps []operator.PatternStep
	// counted is set if the last step has been given a count.
	counted      bool
	within       int64
	skipPastLast bool
	skipTo       int32
	errs         []error // reported when a topology uses it
}

// NewPattern starts a pattern. Each event that fits this first step begins a partial match.
func NewPattern[K, V any](step string, test func(K, V) bool) Pattern[K, V] {
	return Pattern[K, V]{plain: (&pattern{skipTo: -1}).add("NewPattern", operator.PatternStep{Name: step, Test: refTest(test)})}
}

// FollowedBy adds a step for a later event. Those between that do not fit are passed over.
func (p Pattern[K, V]) FollowedBy(step string, test func(K, V) bool) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.add("FollowedBy", operator.PatternStep{Name: step, Test: refTest(test)})}
}

// Next adds a step for the key's very next event, or with a count, its next few.
func (p Pattern[K, V]) Next(step string, test func(K, V) bool) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.add("Next", operator.PatternStep{Name: step, Test: refTest(test), Adjacent: true, Consecutive: true})}
}

// NotFollowedBy ends a partial match if it passes over an event that fits, on its way to the next step.
// At the pattern's end, the match is complete once its time is up with no such event.
func (p Pattern[K, V]) NotFollowedBy(test func(K, V) bool) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.add("NotFollowedBy", operator.PatternStep{Test: refTest(test), Forbidden: true})}
}

// Where gives the last step a further test, which also sees the events that the match has so far.
func (p Pattern[K, V]) Where(test func(key K, value V, before Partial[V]) bool) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.where(test != nil, func(k, v ref, before operator.Events) bool {
		return test(*k.(*K), *v.(*V), Partial[V]{events: before})
	})}
}

// Times makes the last step take exactly n events.
func (p Pattern[K, V]) Times(n int) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.count("Times", n, n)}
}

// Between makes the last step take from least to most events. Only the first step needs at least one.
// If it ends the pattern, the match is complete once it can take no more, or its time is up.
func (p Pattern[K, V]) Between(least, most int) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.count("Between", least, most)}
}

// AtLeast is [Pattern.Between] with no upper bound.
func (p Pattern[K, V]) AtLeast(n int) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.count("AtLeast", n, operator.Unbounded)}
}

// Consecutive allows no other event of the key between those of the last step. It follows a count.
func (p Pattern[K, V]) Consecutive() Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.consecutive()}
}

// Within sets the time limit, which every pattern needs: its events count up to and including d after
// the first. A partial match that then lacks some is a timeout.
func (p Pattern[K, V]) Within(d time.Duration) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.limit(d)}
}

// SkipPastLast makes a match use up all events to its last: the partial matches that began by then
// are dropped. By default it uses up only its first, so matches can overlap.
func (p Pattern[K, V]) SkipPastLast() Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.skip("SkipPastLast", nil)}
}

// SkipTo makes a match use up the events before its first of that step, which may begin the next.
func (p Pattern[K, V]) SkipTo(step string) Pattern[K, V] {
	return Pattern[K, V]{plain: p.plain.skip("SkipTo", &step)}
}

//go:noinline
func refTest[K, V any](test func(K, V) bool) func(k, v ref) bool {
	if test == nil {
		return nil
	}
	return func(k, v ref) bool { return test(*k.(*K), *v.(*V)) }
}

// change returns a copy that f has changed. last is nil while there is no step.
func (p *pattern) change(kind string, f func(c *call, p *pattern, last *operator.PatternStep)) *pattern {
	if p == nil {
		return nil
	}
	c, changed := newCall(kind, nil), *p
	var last *operator.PatternStep
	if changed.steps = slices.Clone(p.steps); len(p.steps) > 0 {
		last = &changed.steps[len(p.steps)-1]
	}
	f(c, &changed, last)
	changed.errs = slices.Concat(p.errs, c.errs)
	return &changed
}

// find returns the number of a step, or -1.
func (p *pattern) find(name string) int {
	return slices.IndexFunc(p.steps, func(s operator.PatternStep) bool { return s.Name == name && !s.Forbidden })
}

func (p *pattern) add(kind string, step operator.PatternStep) *pattern {
	return p.change(kind, func(c *call, p *pattern, _ *operator.PatternStep) {
		c.need(step.Test != nil)
		if len(p.steps) == operator.MaxPatternSteps {
			c.fail("a pattern has at most %d steps: give a step a count, rather than repeat it", operator.MaxPatternSteps)
		}
		if !step.Forbidden {
			if err := graph.CheckName(step.Name); err != nil {
				c.fail("the step's %w", err)
			} else if p.find(step.Name) >= 0 {
				c.fail("the pattern has a step %q already: give this one another name", step.Name)
			}
			step.Min, step.Max = 1, 1
		}
		p.steps, p.counted = append(p.steps, step), false
	})
}

//go:noinline
func (p *pattern) where(complete bool, test func(k, v ref, before operator.Events) bool) *pattern {
	return p.change("Where", func(c *call, _ *pattern, last *operator.PatternStep) {
		c.need(complete)
		last.Where = append(slices.Clip(last.Where), test)
	})
}

func (p *pattern) count(kind string, least, most int) *pattern {
	return p.change(kind, func(c *call, p *pattern, last *operator.PatternStep) {
		switch {
		case last.Forbidden:
			c.fail("NotFollowedBy takes no events, and so no count: put the count after the step that it is for")
		case p.counted:
			c.fail("the step %q has a count already: keep one", last.Name)
		case most < 1 || most > operator.Unbounded || least < 0 || least > most:
			c.fail("the step %q cannot take from %d to %d events: the least must be 0 or more, and the most no less than that or 1", last.Name, least, most)
		case least == 0 && len(p.steps) == 1:
			c.fail("the first step begins the match, and so needs at least 1 event")
		case least == 0 && p.find(last.Name) == int(p.skipTo):
			c.fail("SkipTo names the step %q, which so needs at least 1 event", last.Name)
		default:
			last.Min, last.Max = int32(least), int32(most)
		}
		p.counted = true
	})
}

func (p *pattern) consecutive() *pattern {
	return p.change("Consecutive", func(c *call, p *pattern, last *operator.PatternStep) {
		if last.Consecutive = true; !p.counted {
			c.fail("it is for a step with several events: put Times, Between or AtLeast before it, or use Next for a step that directly follows another")
		}
	})
}

func (p *pattern) limit(d time.Duration) *pattern {
	return p.change("Within", func(c *call, p *pattern, _ *operator.PatternStep) {
		if p.within != 0 {
			c.fail("the pattern has a time limit already, which is for all its steps: keep one, and compare times in Where for a single step")
		}
		p.within = max(1, positiveMillis(c, "the time limit", d))
	})
}

// skip is past the last event if step is nil.
func (p *pattern) skip(kind string, step *string) *pattern {
	return p.change(kind, func(c *call, p *pattern, _ *operator.PatternStep) {
		if p.skipPastLast || p.skipTo >= 0 {
			c.fail("the pattern has SkipPastLast or SkipTo already: keep one")
		}
		if p.skipPastLast = step == nil; step == nil {
			return
		}
		if p.skipTo = int32(p.find(*step)); p.skipTo < 0 {
			c.fail("no step before it is named %q", *step)
		} else if p.steps[p.skipTo].Min == 0 {
			c.fail("the step %q may take no event: name one that needs at least 1", *step)
		}
	})
}

// describe gives all that stored partial matches depend on, for the upgrade check.
func (p *pattern) describe() string {
	var steps []string
	for _, s := range p.steps {
		text := s.Name
		switch {
		case s.Forbidden:
			text = "!"
		case s.Max == operator.Unbounded:
			text += fmt.Sprintf(" %d+", s.Min)
		case s.Min != 1 || s.Max != 1:
			text += fmt.Sprintf(" %d-%d", s.Min, s.Max)
		}
		if s.Adjacent {
			text += " next"
		} else if s.Consecutive {
			text += " consecutive"
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, "; ")
}
