package layout

import (
	"encoding/binary"
	"slices"
)

// Partials are one key's partial matches. They share their events, which are numbered as they are
// stored, and name them in runs. So a match that grows takes no more room here.
type Partials struct {
	// Since is the key's time in DueArea.
	Since int64
	// The events from Low to before Next are stored.
	Low, Next int64
	// LastTaken has, for each step, the last event that any partial match gave to it.
	LastTaken []int64
	// List is ordered by First. Those with one first event are the ways to match from there.
	List []Partial
}

// Partial is the events that a match has so far.
type Partial struct {
	// First is the number of its first event, and Began that event's time.
	First, Began int64
	// Bytes is the size of its events.
	Bytes int64
	// Len counts its events, Repeats those of its latest step, and Runs its runs.
	Len, Repeats, Runs int32
	// Gap is set if it has passed over an event since its last.
	Gap bool
	// Run is the latest.
	Run
}

// Run is those of the events from From to To, both included, that have the bit of a step.
type Run struct {
	From, To    int64
	Step, Count int32
	// Before is the previous run, which never changes.
	Before *Run
}

// AppendRuns adds the runs to dst, earliest first.
func (p *Partial) AppendRuns(dst []Run) []Run {
	start := len(dst)
	for r := &p.Run; r != nil; r = r.Before {
		dst = append(dst, *r)
	}
	slices.Reverse(dst[start:])
	return dst
}

// MaxPartialsBytes bounds the bytes of Partials with that many partial matches, and runs in all.
func MaxPartialsBytes(partials, runs int) int { return 1024 + 24*partials + 16*runs }

// Append adds their bytes. Numbers are differences, to keep them short.
func (ps *Partials) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(ps.Since))
	put := func(numbers ...int64) {
		for _, n := range numbers {
			dst = binary.AppendUvarint(dst, uint64(n))
		}
	}
	put(ps.Low, ps.Next, int64(len(ps.LastTaken)))
	put(ps.LastTaken...)
	var runs []Run
	began := int64(0)
	for i := range ps.List {
		p := &ps.List[i]
		runsAndGap := int64(p.Runs) << 1
		if p.Gap {
			runsAndGap |= 1
		}
		put(p.Began-began, p.Bytes, runsAndGap)
		began, runs = p.Began, p.AppendRuns(runs[:0])
		last := ps.Low
		for _, r := range runs {
			put(int64(r.Step), int64(r.Count), r.From-last, r.To-r.From)
			last = r.To
		}
	}
	return dst
}

// ReadPartials is the inverse of Append.
func ReadPartials(data []byte) (ps Partials, ok bool) {
	if len(data) < timeBytes {
		return ps, false
	}
	ps.Since, data, ok = int64(binary.BigEndian.Uint64(data)), data[timeBytes:], true
	next := func() int64 {
		n, size := binary.Uvarint(data)
		if ok = ok && size > 0 && int64(n) >= 0; !ok {
			return 0
		}
		data = data[size:]
		return int64(n)
	}
	ps.Low, ps.Next = next(), next()
	for steps := next(); steps > 0 && ok; steps-- {
		ps.LastTaken = append(ps.LastTaken, next())
	}
	for began := int64(0); len(data) > 0 && ok; {
		began += next()
		p, runsAndGap := Partial{Began: began, Bytes: next()}, next()
		p.Gap, p.To = runsAndGap&1 == 1, ps.Low
		for range runsAndGap >> 1 {
			step, count, from := next(), next(), p.To+next()
			if ok = ok && step < int64(len(ps.LastTaken)); !ok {
				break
			}
			p.Add(Run{Step: int32(step), Count: int32(count), From: from, To: from + next()})
		}
		ps.List, ok = append(ps.List, p), ok && p.Runs > 0
	}
	return ps, ok
}

// Add makes r the latest run.
func (p *Partial) Add(r Run) {
	if p.Runs == 0 {
		p.First = r.From
	} else if r.Before = new(p.Run); r.Step != p.Step {
		p.Repeats = 0
	}
	p.Run, p.Runs, p.Len, p.Repeats = r, p.Runs+1, p.Len+r.Count, p.Repeats+r.Count
}
