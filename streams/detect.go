package streams

import (
	"iter"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

const defaultMaxPartials = 1000

// Detect finds a pattern in each key's records, which it takes in order of event time. Each record
// begins at most one match or timeout. A match has the time at which it was complete, and a timeout
// that of its limit. Both have the headers of their last event.
//
// Partial matches are kept in a store of that name, and records wait for their turn in <name>-buffer. One that
// comes after its turn is dropped as late. A pattern's tests, time limit and skip can change at any deploy,
// and then apply to the stored partial matches too. The stream is repartitioned if its key has changed. It
// takes [Grace], [TieBreak], [MaxPartials], [KeySerde], [ValueSerde], and the options of stores and of
// [Stream.Repartition].
func Detect[K, V any](s Stream[K, V], name string, p Pattern[K, V], opts ...Option) (matches, timeouts Stream[K, Match[V]]) {
	matches.plain, timeouts.plain = s.plain.detect(name, p.plain, opts, operator.TypesOf[K, Match[V]](), func(from operator.Events, into ref) {
		events := make([]Event[V], 0, from.Len())
		from.All()(func(e operator.Event) bool {
			events = append(events, eventOf[V](e))
			return true
		})
		*into.(*Match[V]) = Match[V]{events}
	})
	return matches, timeouts
}

// MaxPartials bounds the partial matches of one key in [Detect], which is 1,000 by default. A record
// that would lead to more goes to errors.processing.policy, and so does one that would take a partial
// match past 16 MiB. A record that fits a step which its key's partial matches wait for takes time
// for each of them.
func MaxPartials(n int) Option { return Option{"MaxPartials", n} }

func (s *stream) detect(name string, p *pattern, opts []Option, types *operator.Types, collect func(from operator.Events, into ref)) (matches, timeouts *stream) {
	c := s.call("Detect", opts, true)
	if p == nil {
		c.fail("the Pattern is empty: start it with NewPattern")
		p = new(pattern)
	} else if c.errs = append(c.errs, p.errs...); p.within == 0 {
		c.fail("the pattern has no time limit, so partial matches would be kept for ever: end it with Within")
	}
	config := operator.PatternConfig{
		Store: layout.Pattern(name, p.describe()), Steps: p.steps, Within: p.within, SkipPastLast: p.skipPastLast, SkipTo: p.skipTo, MaxPartials: defaultMaxPartials,
	}
	if n, ok := option[int](c, "MaxPartials"); ok {
		if config.MaxPartials = n; n < 1 {
			c.fail("MaxPartials is %d, but must be at least 1", n)
		}
	}
	s = s.with(keySerde(c, s.key), valueSerde(c, s.value)).keyed(c, name)
	order := s.orderFor(c, name)
	configureStore(c, config.Store, s.key, s.value)
	config.Store.Migration = order.Store.Migration
	at := add(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		output := func(port int) operator.MatchSink {
			if len(out.Sinks(port)) == 0 {
				return nil
			}
			next, match := types.Records.Feed(out.Sinks(port), out.Forwarded()), types.Value.New()
			return func(k ref, events operator.Events, m task.Meta) {
				if collect(events, match); op.Err() == nil {
					next(k, match, m)
				}
				types.Value.Clear(match)
			}
		}
		return operator.Detect(op, order, config, output(0), output(1))
	}, s.at)
	sorts(at, order)
	owns(at, config.Store)
	c.b.graph.Copartition(at.node)
	matches = s.withValues(at, types).sifting()
	return matches, matches.from(port{c.b, at.node, 1})
}

// Event is a record that a step of a pattern has taken.
type Event[V any] struct {
	Step  string
	Value V
	Time  time.Time
}

//go:noinline
func eventOf[V any](e operator.Event) Event[V] {
	if e.Value == nil {
		return Event[V]{}
	}
	return Event[V]{e.Step, *e.Value.(*V), time.UnixMilli(e.Time)}
}

// Match is the events of a match or a timeout, in order.
type Match[V any] struct{ Events []Event[V] }

// First returns the earliest event, or the zero Event if there is none.
func (m Match[V]) First() Event[V] {
	if len(m.Events) == 0 {
		return Event[V]{}
	}
	return m.Events[0]
}

// Last returns the latest event, or the zero Event if there is none.
func (m Match[V]) Last() Event[V] {
	if len(m.Events) == 0 {
		return Event[V]{}
	}
	return m.Events[len(m.Events)-1]
}

// Step returns the events that one step has taken.
func (m Match[V]) Step(name string) (part Match[V]) {
	for _, e := range m.Events {
		if e.Step == name {
			part.Events = append(part.Events, e)
		}
	}
	return part
}

// Partial is a match so far, as a test of [Pattern.Where] sees it. It is valid only during that call.
// An event is read when it is asked for, so First, Last and Len stay quick however many there are.
type Partial[V any] struct {
	_      of[V, V]
	events operator.Events
}

// Len counts the events.
func (p Partial[V]) Len() int { return p.events.Len() }

// First returns the earliest event, or the zero Event if there is none.
func (p Partial[V]) First() Event[V] { return eventOf[V](p.events.First()) }

// Last returns the latest event, or the zero Event if there is none.
func (p Partial[V]) Last() Event[V] { return eventOf[V](p.events.Last()) }

// Step returns the events that one step has taken. If the pattern has no such step, the record in
// hand fails.
func (p Partial[V]) Step(name string) Partial[V] { return Partial[V]{events: p.events.Step(name)} }

// All yields the events in order.
func (p Partial[V]) All() iter.Seq[Event[V]] {
	return func(yield func(Event[V]) bool) {
		p.events.All()(func(e operator.Event) bool { return yield(eventOf[V](e)) })
	}
}
