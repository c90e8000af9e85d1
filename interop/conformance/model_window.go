package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// hoppingModel is an aggregate in hopping or tumbling windows.
type hoppingModel struct {
	*play
	progress
	advance int64
	// fold gets nil for a new window.
	fold     func(aggregate []byte, r output) []byte
	windows  []hoppingWindow // by start, and then by key
	log, out func(output)
}

type hoppingWindow struct {
	output
	start int64
}

func compareWindows(a, b hoppingWindow) int {
	return cmp.Or(cmp.Compare(a.start, b.start), bytes.Compare(a.Key, b.Key))
}

func (p *play) hopping(store string, advance int64, lags bool, fold func([]byte, output) []byte, out func(output)) *hoppingModel {
	return &hoppingModel{play: p, progress: p.progress(lags), advance: advance, fold: fold, log: p.writer(changelog(store)), out: out}
}

func (h *hoppingModel) closed(start int64) bool { return start+h.Size+h.Grace <= h.now }

func (h *hoppingModel) add(r output) {
	if r.Key == nil {
		return
	}
	h.observe(r.Time)
	for start := max(0, r.Time-h.Size+h.advance) / h.advance * h.advance; start <= r.Time; start += h.advance {
		if h.closed(start) {
			continue
		}
		empty := hoppingWindow{output{Key: r.Key}, start}
		i, found := slices.BinarySearchFunc(h.windows, empty, compareWindows)
		if !found {
			h.windows = slices.Insert(h.windows, i, empty)
		}
		w, key := &h.windows[i], withTime(r.Key, start)
		w.Value, w.Time = h.fold(w.Value, r), max(w.Time, r.Time)
		h.out(output{Key: key, Value: w.Value, Time: w.Time, Headers: r.Headers})
		h.log(output{Key: withInt(key, 0), Value: w.Value, Time: w.Time})
	}
}

func countOne(count []byte, _ output) []byte {
	if count == nil {
		return withTime(nil, 1)
	}
	return withTime(nil, int64(binary.BigEndian.Uint64(count))+1)
}

// appendOne is appendTo on bytes.
func appendOne(aggregate []byte, r output) []byte {
	return []byte(cmp.Or(string(aggregate), "0") + "+" + string(r.Key) + shown(r.Value))
}

// finalModel passes on each window once, when it has closed.
type finalModel struct {
	*hoppingModel
	final func(output)
}

func (f finalModel) add(r output) {
	if f.hoppingModel.add(r); f.on.has(bareFinal) {
		r.Headers = nil
	}
	f.release(r.Headers)
}

func (f finalModel) release(headers []rawHeader) {
	for ; len(f.windows) > 0 && f.closed(f.windows[0].start); f.windows = f.windows[1:] {
		r := f.windows[0].output
		r.Headers = headers
		f.final(r)
	}
}

func (f finalModel) oldest() int64 {
	if len(f.windows) == 0 {
		return never
	}
	return f.windows[0].start
}

func (f finalModel) jumpTo(time int64) {
	f.observe(time)
	f.release(nil)
}

func finalRollup(c testCase, java result, on ruleSet) result {
	p := newPlay(c, on)
	total, moved := p.hopping("total", p.Advance, true, appendOne, p.writer("out")), p.writer(repartition("total"))
	first := finalModel{p.hopping("agg", p.Size, false, appendOne, func(output) {}), func(r output) {
		if even(string(r.Value)) {
			r.Key = []byte("even")
		}
		moved(r)
		total.add(r)
	}}
	p.each(c, map[string]func(output){"a": first.add}, p.behind(first, total.reach))
	return java.with(p.topics)
}
