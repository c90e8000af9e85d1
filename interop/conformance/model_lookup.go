package main

import (
	"bytes"
	"slices"
)

// lookupModel is a stream's join with a versioned table, behind a grace buffer.
type lookupModel struct {
	*play
	progress // of the buffer
	table    progress
	java     result
	left     bool

	versions []output // by arrival
	latest   int64
	freed    int64            // versions before this are gone, even if the watermark goes back
	buffer   []bufferedRecord // by place
	buffered int

	log, logBuffer, out func(output)
}

type bufferedRecord struct {
	output
	place []byte
}

func graceLookup(kind string) derivation {
	return func(c testCase, java result, on ruleSet) result {
		p := newPlay(c, on)
		l := &lookupModel{
			play: p, progress: p.progress(false), table: p.progress(true), java: java, left: kind == "left",
			log: p.writer(changelog("b")), logBuffer: p.writer(changelog("j-Buffer")), out: p.writer("out"),
		}
		p.each(c, map[string]func(output){"a": l.hold, "b": l.put}, p.behind(l, l.table.reach))
		return java.with(p.topics)
	}
}

func (l *lookupModel) expired(time int64) bool {
	return time < max(l.freed, l.historyStart())
}

func (l *lookupModel) historyStart() int64 { return l.table.expiresBy(l.latest) - l.Size - l.Grace }

// version returns a key's version as of a time. Its key is nil if there is none.
func (l *lookupModel) version(key []byte, asOf int64) (found output) {
	for _, v := range l.versions {
		if bytes.Equal(v.Key, key) && found.Time <= v.Time && v.Time <= asOf {
			found = v
		}
	}
	return found
}

func (l *lookupModel) put(r output) {
	if r.Key == nil {
		return
	}
	refused := l.expired(r.Time)
	if buried := refused || r.Time < l.version(r.Key, never).Time; !buried || !l.on.has(buriedVersion) {
		l.log(output{Key: r.Key, Value: r.Value, Time: r.Time})
	}
	if !refused {
		l.versions, l.latest = append(l.versions, r), max(l.latest, r.Time)
		// Expired versions are freed at a write, at most once a second of event time.
		if start := l.historyStart(); start-l.freed >= 1000 {
			l.freed = start
		}
	}
}

func (l *lookupModel) hold(r output) {
	if r.Key == nil || r.Value == nil {
		return
	}
	if r.Time < l.now-l.Grace {
		l.lookUp(r)
		return
	}
	l.buffered++
	place := withInt(append(withTime([]byte{0}, r.Time), r.Key...), l.buffered)
	// Java's clock is never ahead of this one, so it has buffered the record too.
	l.relay(l.java, changelog("j-Buffer"), func(entry output) {
		if entry.Key = place; entry.Value != nil {
			l.logBuffer(entry)
		}
	})
	l.buffer = append(l.buffer, bufferedRecord{r, place})
	slices.SortFunc(l.buffer, func(a, b bufferedRecord) int { return bytes.Compare(a.place, b.place) })
	l.jumpTo(r.Time)
}

func (l *lookupModel) oldest() int64 {
	if len(l.buffer) == 0 {
		return never
	}
	return l.buffer[0].Time
}

func (l *lookupModel) jumpTo(time int64) {
	for l.observe(time); l.oldest() <= l.now-l.Grace; l.buffer = l.buffer[1:] {
		l.lookUp(l.buffer[0].output)
		l.logBuffer(output{Key: l.buffer[0].place})
	}
}

// lookUp finds only a key's latest version once the history has expired.
func (l *lookupModel) lookUp(r output) {
	row := l.version(r.Key, r.Time).Value
	if l.expired(r.Time) && l.version(r.Key, never).Time > r.Time {
		row = nil
	}
	if row != nil || l.left {
		r.Value = pairedValue(r.Key, r.Value, row)
		l.out(r)
	}
}
