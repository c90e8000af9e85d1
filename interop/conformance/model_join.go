package main

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	unmatchedRules = fullWait | promptRelease | ownHeaders | noLatePartner
	watermarkRules = watermarkClock | watermarkExpiry
)

// joinRules returns the rules for a kind of stream join.
func joinRules(kind string) ruleSet {
	if kind == "inner" {
		return edgePartner
	}
	return edgePartner | unmatchedRules
}

// joinModel is a join of two streams.
type joinModel struct {
	*play
	progress
	left, right *joinSide
	// unmatched is in the order of its store's keys, and then of arrival.
	unmatched []unmatchedRecord
	// lastLook is the time of the record at which Java's last round of releases ended, or of an older
	// one that has come since.
	lastLook          int64
	out, logUnmatched func(output)
}

type joinSide struct {
	// tag is how the unmatched store spells the side.
	tag byte
	// reach is how far past its own time a record's window ends.
	reach int64
	// outer is set if a record with no partner gives a result.
	outer   bool
	other   *joinSide
	records []output // by time, and then by arrival
	latest  int64
	logged  int
	log     func(output)
}

type unmatchedRecord struct {
	output
	side *joinSide
}

func (u unmatchedRecord) place() []byte {
	return slices.Concat(withTime(nil, u.Time), []byte{u.side.tag}, u.Key)
}

func (p *play) join(kind, name string, before, after int64, lags bool, out func(output)) *joinModel {
	j := &joinModel{play: p, progress: p.progress(lags), lastLook: never, out: out}
	j.left = &joinSide{tag: 1, reach: after, outer: kind != "inner"}
	j.right = &joinSide{tag: 0, reach: before, outer: kind == "outer", other: j.left}
	j.left.other = j.right
	for side, store := range map[*joinSide]string{j.left: "this", j.right: "other"} {
		if side.other.outer {
			store = "outer-" + store
		}
		side.log = p.writer(changelog(name + "-" + store + "-join-store"))
	}
	j.logUnmatched = p.writer(changelog(name + "-" + kind + "-shared-join-store"))
	return j
}

func (j *joinModel) addLeft(r output)  { j.add(j.left, r) }
func (j *joinModel) addRight(r output) { j.add(j.right, r) }

func (j *joinModel) add(s *joinSide, r output) {
	j.observe(r.Time)
	if j.on.has(promptRelease) {
		j.release(r.Headers)
	} else if r.Key != nil && r.Value != nil && r.Time >= j.now && j.lastLook != never && j.closed(s, j.lastLook) {
		j.release(r.Headers)
	}
	if r.Key == nil {
		if s.outer && r.Value != nil {
			j.emit(s, r, nil)
		}
		return
	}
	s.logged++
	s.log(output{Key: withInt(withTime(r.Key, r.Time), s.logged), Value: r.Value, Time: r.Time, Headers: r.Headers})
	if r.Value == nil {
		return
	}
	if !j.match(s, r) && s.outer {
		j.await(s, r)
	}
	if !j.expired(s, r.Time) {
		s.records, s.latest = append(s.records, r), max(s.latest, r.Time)
		slices.SortStableFunc(s.records, func(a, b output) int { return cmp.Compare(a.Time, b.Time) })
	}
}

// closed reports whether the window and grace period of a side's record have passed.
func (j *joinModel) closed(s *joinSide, time int64) bool { return time+s.reach+j.Grace < j.now }

func (j *joinModel) expired(s *joinSide, time int64) bool {
	retention := s.reach + s.other.reach + j.Grace
	if j.on.has(edgePartner) {
		retention = max(retention, s.reach+j.Grace+1)
	}
	return time+retention <= j.expiresBy(s.latest)
}

func (j *joinModel) match(s *joinSide, r output) (matched bool) {
	end := r.Time + s.reach
	if !j.on.has(emptyWindow) {
		end = max(0, end)
	}
	for _, partner := range s.other.records {
		switch {
		case !bytes.Equal(partner.Key, r.Key) || partner.Time < r.Time-s.other.reach || partner.Time > end:
		case j.expired(s.other, partner.Time):
		case j.on.has(noLatePartner) && s.other.outer && j.closed(s.other, partner.Time):
		default:
			matched = true
			j.forget(unmatchedRecord{partner, s.other}.place())
			j.emit(s, output{Key: r.Key, Value: r.Value, Time: max(r.Time, partner.Time), Headers: r.Headers}, partner.Value)
		}
	}
	return matched
}

// await keeps a record that has found no partner, unless it is too late for one.
func (j *joinModel) await(s *joinSide, r output) {
	tooLate := max(0, r.Time+s.reach) < j.now
	if j.on.has(fullWait) {
		tooLate = j.closed(s, r.Time)
	}
	if tooLate {
		j.emit(s, r, nil)
		return
	}
	u := unmatchedRecord{r, s}
	j.unmatched, j.lastLook = append(j.unmatched, u), min(j.lastLook, r.Time)
	slices.SortStableFunc(j.unmatched, func(a, b unmatchedRecord) int { return bytes.Compare(a.place(), b.place()) })
	j.logEntry(u.place(), r.Time)
}

// logEntry logs the list of the unmatched records that share a place.
func (j *joinModel) logEntry(place []byte, time int64) {
	var values, headers []byte
	count, anyHeaders := 0, false
	for _, u := range j.unmatched {
		if !bytes.Equal(u.place(), place) {
			continue
		}
		count, values = count+1, withSized(values, append([]byte{u.side.tag}, u.Value...))
		headers = withInt(headers, len(u.Headers))
		for _, h := range u.Headers {
			anyHeaders, headers = true, withSized(withSized(headers, []byte(h.Key)), h.Value)
		}
	}
	entry := output{Key: place, Value: append(withInt([]byte{1}, count), values...), Time: time}
	if anyHeaders && j.on.has(ownHeaders) {
		entry.Headers = []rawHeader{{"freshet.headers", headers}}
	}
	j.logUnmatched(entry)
}

func (j *joinModel) forget(place []byte) {
	j.unmatched = slices.DeleteFunc(j.unmatched, func(u unmatchedRecord) bool { return bytes.Equal(u.place(), place) })
	j.logUnmatched(output{Key: place})
}

// release passes on the unmatched records that are due. Java's round ends one record after it has
// met an open one of each side.
func (j *joinModel) release(inHand []rawHeader) {
	open := map[*joinSide]bool{}
	j.lastLook = never
	for _, u := range slices.Clone(j.unmatched) {
		if j.lastLook = u.Time; len(open) == 2 {
			break
		}
		if !j.closed(u.side, u.Time) {
			open[u.side] = true
			continue
		}
		if j.forget(u.place()); !j.on.has(ownHeaders) {
			u.Headers = inHand
		}
		j.emit(u.side, u.output, nil)
	}
}

func (j *joinModel) emit(s *joinSide, r output, partner []byte) {
	left, right := r.Value, partner
	if s == j.right {
		left, right = right, left
	}
	r.Value = pairedValue(r.Key, left, right)
	j.out(r)
}

// follow takes a join that lags to a watermark.
func (j *joinModel) follow(watermark int64) {
	if j.reach(watermark); j.byClock && j.on.has(promptRelease) {
		j.release(nil)
	}
}

func (j *joinModel) oldest() int64 {
	if len(j.unmatched) == 0 {
		return never
	}
	return j.unmatched[0].Time
}

func (j *joinModel) jumpTo(time int64) {
	j.observe(time)
	j.release(nil)
}

// Each of these gives a join's Before and After.
func evenWindow(p params) (before, after int64)   { return p.Size, p.Size }
func unevenWindow(p params) (before, after int64) { return p.Size, p.After }
func windowAhead(p params) (before, after int64)  { return -p.After, p.After + p.Size }

func plainJoin(kind string, window func(params) (before, after int64)) derivation {
	return func(c testCase, java result, on ruleSet) result {
		p := newPlay(c, on)
		before, after := window(c.Params)
		j := p.join(kind, "j", before, after, false, p.writer("out"))
		p.each(c, map[string]func(output){"a": j.addLeft, "b": j.addRight}, nil)
		return java.with(p.topics)
	}
}

func selfJoin(c testCase, java result, on ruleSet) result {
	p := newPlay(c, on)
	j := p.join("inner", "j", p.Size, p.After, false, p.writer("out"))
	p.each(c, map[string]func(output){"a": func(r output) { j.addLeft(r); j.addRight(r) }}, nil)
	return java.with(p.topics)
}

// rekeyedJoin reads Java's repartition topics. Its watermark is the latest time in them, but
// only once that record is through.
func rekeyedJoin(kind string) derivation {
	return func(c testCase, java result, on ruleSet) result {
		p := newPlay(c, on)
		j := p.join(kind, "j", p.Size, p.After, true, p.writer("out"))
		p.each(c, map[string]func(output){
			"a": func(output) { p.relay(java, repartition("j-left"), j.addLeft) },
			"b": func(output) { p.relay(java, repartition("j-right"), j.addRight) },
		}, func() { j.follow(j.seen) })
		return java.with(p.topics)
	}
}

func threeStreams(c testCase, java result, on ruleSet) result {
	p := newPlay(c, on)
	k := p.join("outer", "k", p.Size, p.Size, true, p.writer("out"))
	j := p.join("left", "j", p.Size, p.After, false, k.addLeft)
	p.each(c, map[string]func(output){"a": j.addLeft, "b": j.addRight, "c": k.addRight}, p.behind(j, k.follow))
	return java.with(p.topics)
}

func countedJoin(c testCase, java result, on ruleSet) result {
	p := newPlay(c, on)
	counts := p.hopping("agg", p.Advance, true, countOne, p.writer("out"))
	j := p.join("outer", "j", p.Size, p.After, false, counts.add)
	p.each(c, map[string]func(output){"a": j.addLeft, "b": j.addRight}, p.behind(j, counts.reach))
	return java.with(p.topics)
}
