package state

import (
	"fmt"
	"iter"
)

// Committed returns the partition's committed data as it is now. Any goroutine may call it, beside
// writes and commits.
func (p *Partition) Committed() Snapshot {
	for {
		v := p.view.Load()
		s := &snapshot{id: p.id, view: v, layers: v.deferred, point: p.newCursor()}
		if v.writing {
			s.layers = v.deferred.push(v.sealed.layer())
		}
		if c, ok := s.point.(*diskCursor); ok {
			c.pin(nil)
			s.fail(c.err())
		}
		// Otherwise the disk may be newer than the layers that would hide it.
		if p.view.Load() == v {
			return s
		}
		s.Close()
	}
}

type snapshot struct {
	id      ID
	view    *view
	layers  stack  // above the disk
	point   cursor // nil once closed
	failure error
}

func (s *snapshot) fail(err error) {
	if s.failure == nil && err != nil {
		s.failure = fmt.Errorf("%v: %w", s.id, err)
	}
}

func (s *snapshot) Err() error { return s.failure }

func (s *snapshot) Get(key []byte) ([]byte, bool) {
	if s.point == nil {
		s.fail(ErrClosed)
		return nil, false
	}
	if value, ok, decided := s.layers.get(key, hashKey(key)); decided {
		return value, ok
	}
	value, ok := s.point.get(s.view, key)
	if !ok {
		s.fail(s.point.err())
	}
	return value, ok
}

func (s *snapshot) Scan(from, to []byte, reverse bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		if s.point == nil {
			s.fail(ErrClosed)
			return
		}
		if !below(from, to) {
			return
		}
		var c cursor = &treeCursor{}
		if root, ok := s.point.(*diskCursor); ok {
			clone := root.disk.newCursor(root.number)
			clone.pin(root)
			defer clone.close()
			c = clone
		}
		scan := scanner{base: c, reverse: reverse}
		scan.set(from, to)
		scan.addStack(s.layers)
		scan.run(s.view, yield)
		s.fail(c.err())
	}
}

func (s *snapshot) Close() {
	if c, ok := s.point.(*diskCursor); ok {
		c.close()
	}
	s.point, s.view, s.layers = nil, nil, nil
}
