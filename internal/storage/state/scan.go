package state

import (
	"bytes"
	"iter"
	"slices"
)

// cursor reads a partition's committed data, as of a view or later. The slices that it returns are
// valid until its next call.
type cursor interface {
	get(v *view, key []byte) (value []byte, ok bool)
	// start begins a scan, step continues it and finish ends it. The bounds must not change meanwhile.
	start(v *view, from, to []byte, reverse bool) (key, value []byte, ok bool)
	step() (key, value []byte, ok bool)
	finish()
	err() error
}

func (p *Partition) newCursor() cursor {
	if p.InMemory() {
		return &treeCursor{}
	}
	return p.db.disk.cursor(p.number)
}

// Scan implements [Reader].
func (p *Partition) Scan(from, to []byte, reverse bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) { p.scan(from, to, reverse, yield) }
}

func (p *Partition) scan(from, to []byte, reverse bool, yield func(key, value []byte) bool) {
	if !below(from, to) {
		return
	}
	var s *scanner
	if last := len(p.scanners) - 1; last >= 0 {
		s, p.scanners = p.scanners[last], p.scanners[:last]
	} else {
		s = &scanner{base: p.newCursor()}
	}
	p.fold()
	open := len(p.layers)
	defer func() {
		for _, h := range s.heads[:open] {
			h.layer.scans--
		}
		p.fail(s.close())
		p.scanners = append(p.scanners, s)
	}()
	s.set(from, to)
	s.reverse = reverse
	v := p.view.Load()
	for _, l := range slices.Backward(p.layers) {
		l.scans++
		s.addLayer(l)
	}
	if l := v.sealed.layer(); l != nil {
		s.addLayer(l)
	}
	s.addStack(v.deferred)
	s.run(v, yield)
}

// bounds is a private copy of a scan's limits, as callers reuse their key buffers inside the loop.
type bounds struct {
	span
	buf []byte
}

func (b *bounds) set(from, to []byte) {
	b.buf = append(append(b.buf[:0], from...), to...)
	b.from, b.to = b.buf[:len(from)], nil
	if to != nil {
		b.to = b.buf[len(from):]
	}
}

// scanner merges layers with the committed data.
type scanner struct {
	bounds
	reverse bool
	heads   []head // newest layer first

	base       cursor
	started    bool
	key, value []byte // where base is
	ok         bool
}

// head is where a scan is in one layer.
type head struct {
	layer *layer
	place place
	ref   ref
	key   []byte // nil once the layer is exhausted
}

func (s *scanner) addLayer(l *layer) {
	l.sort()
	h := head{layer: l}
	switch {
	case !s.reverse:
		h.place = l.order.seek(l, s.from)
	case s.to == nil:
		h.place = l.order.prev(place{leaf: len(l.order.leaves)})
	default:
		h.place = l.order.prev(l.order.seek(l, s.to))
	}
	s.load(&h)
	s.heads = append(s.heads, h)
}

// addStack leaves out the layers that have no bearing on the scan.
func (s *scanner) addStack(layers stack) {
	for _, l := range layers {
		if s.addLayer(l); s.heads[len(s.heads)-1].key == nil && len(l.spans) == 0 {
			s.heads = slices.Delete(s.heads, len(s.heads)-1, len(s.heads))
		}
	}
}

func (s *scanner) load(h *head) {
	h.key = nil
	if h.place.leaf < 0 || h.place.leaf >= len(h.layer.order.leaves) {
		return
	}
	h.ref = h.layer.order.at(h.place)
	key := h.layer.key(h.ref)
	if s.reverse && bytes.Compare(key, s.from) >= 0 || !s.reverse && below(key, s.to) {
		h.key = key
	}
}

// compare orders keys in the direction of the scan.
func (s *scanner) compare(a, b []byte) int {
	if s.reverse {
		return bytes.Compare(b, a)
	}
	return bytes.Compare(a, b)
}

// hiding returns a deleted range that holds key, from one of the newest n layers.
func (s *scanner) hiding(key []byte, n int) *span {
	for i := range s.heads[:n] {
		if deleted := s.heads[i].layer.spans; len(deleted) > 0 {
			if cover := deleted.covering(key); cover != nil {
				return cover
			}
		}
	}
	return nil
}

// skipHidden moves base past deleted ranges, by seeking rather than stepping.
func (s *scanner) skipHidden(v *view) {
	for s.ok {
		cover := s.hiding(s.key, len(s.heads))
		switch {
		case cover == nil:
			return
		case s.reverse && bytes.Compare(s.from, cover.from) < 0:
			s.key, s.value, s.ok = s.base.start(v, s.from, cover.from, true)
		case !s.reverse && cover.to != nil && below(cover.to, s.to):
			s.key, s.value, s.ok = s.base.start(v, cover.to, s.to, false)
		default:
			s.ok = false
		}
	}
}

func (s *scanner) run(v *view, yield func(key, value []byte) bool) {
	s.ok, s.started = false, v.last != nil && bytes.Compare(s.from, v.last) <= 0
	if s.started {
		s.key, s.value, s.ok = s.base.start(v, s.from, s.to, s.reverse)
	}
	for {
		s.skipHidden(v)
		first := s.firstHead()
		order := 1 // of the first head against base
		switch {
		case first < 0 && !s.ok:
			return
		case !s.ok:
			order = -1
		case first >= 0:
			order = s.compare(s.heads[first].key, s.key)
		}
		if order > 0 && !yield(s.key, s.value) || order <= 0 && !s.visit(first, yield) {
			return
		}
		if order >= 0 {
			s.key, s.value, s.ok = s.base.step()
		}
	}
}

// firstHead returns the newest of the layers that hold the next key, or -1.
func (s *scanner) firstHead() int {
	first := -1
	for i := range s.heads {
		if key := s.heads[i].key; key != nil && (first < 0 || s.compare(key, s.heads[first].key) < 0) {
			first = i
		}
	}
	return first
}

// visit yields a head's entry unless it is deleted, and moves every layer past its key.
func (s *scanner) visit(first int, yield func(key, value []byte) bool) bool {
	key := s.heads[first].key
	value, ok := s.heads[first].layer.value(s.heads[first].ref)
	if ok && s.hiding(key, first) == nil && !yield(key, value) {
		return false
	}
	for i := first; i < len(s.heads); i++ {
		h := &s.heads[i]
		if i > first && (h.key == nil || !bytes.Equal(h.key, key)) {
			continue
		}
		if s.reverse {
			h.place = h.layer.order.prev(h.place)
		} else {
			h.place = h.layer.order.next(h.place)
		}
		s.load(h)
	}
	return true
}

func (s *scanner) close() error {
	clear(s.heads)
	s.heads = s.heads[:0]
	if !s.started {
		return nil
	}
	s.started = false
	s.base.finish()
	return s.base.err()
}
