package main

import (
	"encoding/binary"
	"math"
)

// Where a rule changes what an operator remembers, editing Java's records is not enough. A model
// then plays the case, with a switch for each rule. Models keep everything in lists, and share no
// code with the product.

const never = math.MaxInt64

// play is one run of some models, which write topics in place of Java's.
type play struct {
	params
	on     ruleSet
	step   int
	topics map[string][]output
	// wall is the sum of the pauses so far, and streamTime the latest time of any input.
	wall, streamTime int64
}

func newPlay(c testCase, on ruleSet) *play {
	return &play{params: c.Params, on: on, streamTime: -1, topics: map[string][]output{}}
}

// writer takes a topic over, even if nothing is written to it.
func (p *play) writer(topic string) func(output) {
	p.topics[topic] = nil
	return func(r output) {
		r.Step = p.step
		p.topics[topic] = append(p.topics[topic], r)
	}
}

// relay hands on what Java wrote to a topic in the current step.
func (p *play) relay(java result, topic string, to func(output)) {
	for _, r := range java.Topics[topic] {
		if r.Step == p.step {
			to(r)
		}
	}
}

// progress is the event time of an operator that may go by a watermark.
type progress struct {
	// byClock is set if its clock waits for the watermark, and byExpiry if its stores do.
	byClock, byExpiry    bool
	now, seen, watermark int64
}

// progress follows each record at once, as all of Java's operators do, unless the operator lags.
func (p *play) progress(lags bool) progress {
	return progress{byClock: lags && p.on.has(watermarkClock), byExpiry: lags && p.on.has(watermarkExpiry), now: -1, seen: -1}
}

func (p *progress) observe(time int64) {
	if p.seen = max(p.seen, time); !p.byClock {
		p.now = p.seen
	}
}

// reach comes between two inputs.
func (p *progress) reach(watermark int64) {
	p.now, p.watermark = max(p.now, min(p.seen, watermark)), max(0, watermark)
}

// expiresBy returns the time that a store expires by, given the latest that it has stored.
func (p *progress) expiresBy(stored int64) int64 {
	if p.byExpiry {
		return min(stored, p.watermark)
	}
	return stored
}

// each gives the inputs to their topics' readers. It calls between, which may be nil, after each
// input and each pause.
func (p *play) each(c testCase, readers map[string]func(output), between func()) {
	if between == nil {
		between = func() {}
	}
	for p.step = range c.Inputs {
		in := c.Inputs[p.step]
		p.wall += in.Pause
		between()
		p.streamTime = max(p.streamTime, in.Time)
		readers[in.Topic](in.record())
		between()
	}
}

// holder is an operator that holds results until its clock has passed them.
type holder interface {
	clock() int64
	// oldest is the lowest time that one of those results can have, or never.
	oldest() int64
	jumpTo(time int64)
}

func (p *progress) clock() int64 { return p.now }

// stragglerWait is how long the wall clock lets a holder's own clock stand still, while the
// operator behind it waits.
const stragglerWait = 10_000

// behind returns a function for each, which tells the operator behind a holder its watermark.
func (p *play) behind(h holder, follow func(watermark int64)) func() {
	tell := func() {
		if h.oldest() == never {
			follow(p.streamTime - p.Grace)
		} else {
			follow(min(h.oldest(), h.clock()-p.Grace))
		}
	}
	stoodAt, since := int64(-1), int64(0)
	standing := func() int64 {
		if h.oldest() == never {
			return 0
		}
		if h.clock() != stoodAt {
			stoodAt, since = h.clock(), p.wall
		}
		return p.wall - since
	}
	return func() {
		if tell(); p.on.has(straggler) && standing() >= stragglerWait && h.clock() < p.streamTime {
			h.jumpTo(p.streamTime)
			standing()
			tell()
		}
	}
}

// These append to a copy.

func withTime(b []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(b[:len(b):len(b)], uint64(time))
}

func withInt(b []byte, n int) []byte {
	return binary.BigEndian.AppendUint32(b[:len(b):len(b)], uint32(n))
}

func withSized(b, data []byte) []byte {
	if data == nil {
		return withInt(b, -1)
	}
	return append(withInt(b, len(data)), data...)
}

// shown is a value as a callback prints it.
func shown(value []byte) string {
	if value == nil {
		return "null"
	}
	return string(value)
}

// pairedValue is keyedPair on bytes.
func pairedValue(key, left, right []byte) []byte {
	return []byte(string(key) + pair(shown(left), shown(right)))
}
