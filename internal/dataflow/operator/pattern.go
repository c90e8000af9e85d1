package operator

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

const (
	// maxMatchBytes bounds the events of one match, which is passed on as one value.
	maxMatchBytes = 16 << 20
	// eventBytes is what an event costs there, apart from its stored form.
	eventBytes = 32
)

// PatternConfig is a pattern, with where its partial matches are kept.
type PatternConfig struct {
	// Store has the layout.Pattern.
	Store *layout.Spec
	Steps []PatternStep
	// Within is the most by which a match's last event is later than its first.
	Within int64
	// A match drops the partial matches that began up to its last event if SkipPastLast is set, or
	// before its first event of the step SkipTo if that is not negative.
	SkipPastLast bool
	SkipTo       int32
	// MaxPartials bounds the partial matches of one key.
	MaxPartials int
}

func (c *PatternConfig) skip(match *layout.Partial) (first int64) {
	if c.SkipPastLast {
		return match.To + 1
	}
	for r := &match.Run; r != nil && c.SkipTo >= 0; r = r.Before {
		if r.Step == c.SkipTo {
			first = r.From
		}
	}
	return first
}

// MatchSink takes a match or a timeout.
type MatchSink = task.Sink[Ref, Events]

// Detect finds a pattern in each key's records. matches and timeouts may be nil.
func Detect(op *task.Op, order SortConfig, config PatternConfig, matches, timeouts MatchSink) RefSink {
	sorter := NewSorter(op, order)
	d := &detector{PatternConfig: config, op: op, matcher: newMatcher(&config), matches: matches, timeouts: timeouts, k: sorter.keys.New()}
	d.store = newPatternStore(op, &d.PatternConfig, sorter.keys, sorter.values)
	sorter.timers = append(sorter.timers, d)
	sort := sorter.Start(d.take)
	return func(k, v Ref, m task.Meta) {
		if m.NullKey {
			op.Drop(task.NullKey)
		} else if !dropsHidden(op, order.Value.Type, m) {
			sort(k, v, m)
		}
	}
}

type detector struct {
	PatternConfig
	op                *task.Op
	store             *patternStore
	matcher           *matcher
	matches, timeouts MatchSink
	k                 Ref
}

func (d *detector) take(k, v Ref, meta task.Meta) {
	key, ok := d.store.keys.Bytes(k)
	if !ok {
		return
	}
	state, m := d.store.load(key), d.matcher
	if !d.op.Try(func() error { m.run(state, k, v, meta.Time); return nil }) || d.op.Err() != nil {
		return
	}
	if !m.changed {
		m.apply() // It may find that more are idle.
		return
	}
	var event []byte
	if m.taken != 0 {
		if event = d.encode(state, v, meta); event == nil {
			return
		}
		if err := d.checkLimits(state, len(event)); err != nil {
			d.op.Reject(task.Processing, err)
			return
		}
	}
	d.store.change(state)
	if m.apply(); event != nil {
		state.add(event, m.taken)
	}
	for i := range m.complete {
		d.emit(d.matches, state, &m.complete[i], meta.Time)
	}
	d.store.save(state)
}

// encode returns the record in hand as an event, or nil if the error policy has dealt with it.
func (d *detector) encode(state *partials, v Ref, meta task.Meta) []byte {
	r, ok := layout.StoredRecord{Time: meta.Time, Origin: d.op.Position(), Headers: d.op.Headers, Steps: d.matcher.taken}, true
	if !meta.NullValue {
		r.Value, ok = d.store.values.Bytes(v)
	}
	event := r.Append(make([]byte, 0, 48+len(r.Origin.Topic)+len(r.Value)))
	if !ok || !fitsChangelog(d.op, d.store.part.Logged(), len(d.store.format.EventKey(state.key, 0))+len(event), nil) {
		return nil
	}
	return event
}

// checkLimits counts an event's size into the partial matches that have taken it.
func (d *detector) checkLimits(state *partials, size int) error {
	m := d.matcher
	for i := range m.open {
		p := &m.open[i]
		if p.To != state.Next {
			continue
		}
		if p.Bytes += int64(size + eventBytes); p.Bytes > maxMatchBytes {
			return fmt.Errorf("a partial match of this record's key would have %d events of over %d MiB together: bound its step with Between, shorten Within, or make the values smaller first",
				p.Len, maxMatchBytes>>20)
		}
	}
	const fixes = "shorten Within, make the first step's test narrower"
	n, runs := m.size()
	if n > d.MaxPartials && n > len(state.List) {
		return fmt.Errorf("this record's key would have %d partial matches, over the limit of %d: %s, or raise MaxPartials", n, d.MaxPartials, fixes)
	}
	if len(state.key)+layout.MaxPartialsBytes(n, runs) > d.op.MaxRecordBytes {
		return fmt.Errorf("the %d partial matches of this record's key might not fit the changelog's limit of %d bytes: %s, or raise max.request.size and the topic's max.message.bytes",
			n, d.op.MaxRecordBytes, fixes)
	}
	return nil
}

// emit passes a match on, with its last event in hand.
func (d *detector) emit(to MatchSink, state *partials, p *layout.Partial, time int64) {
	if to == nil {
		return
	}
	last := state.record(p.To)
	last.Key = state.key
	withStored(d.op, last, func() {
		if d.op.Err() == nil && d.store.keys.Stored(state.key, d.k) {
			to(d.k, state.events(p), task.Meta{Time: time})
		}
	})
}

// due is just after the time limit of the earliest partial match, since an event at the limit counts.
func (d *detector) due() int64 {
	since := d.store.index.due()
	if since == task.NothingHeld {
		return since
	}
	return window.Add(since, d.Within+1)
}

// fire ends the ways from one first event, unless the key is due only for its unused events.
func (d *detector) fire() {
	_, key := layout.SplitDue(d.store.index.first().key)
	state := d.store.load(key)
	if d.store.change(state); state.Since != sweepNow && len(state.List) > 0 {
		ways := sameFirst(state.List)
		p, matched := d.matcher.atLimit(ways)
		to, ended := d.timeouts, len(ways)
		if matched {
			to, ended = d.matches, max(ended, countBefore(state.List, d.skip(p)))
		}
		d.emit(to, state, p, d.op.Dated(p.Began+d.Within))
		state.drop(ended)
	}
	d.store.save(state)
}
