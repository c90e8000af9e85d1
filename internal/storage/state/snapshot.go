package state

import (
	"fmt"
	"iter"
)

// Committed returns the partition's committed data as it is now. Any goroutine may call it, beside
// writes and commits.
func (p *Partition) Committed() Snapshot {
	v := *p.view.Load()
	v.sealed = nil
	s := &snapshot{id: p.id, view: &v, point: p.newCursor()}
	if c, ok := s.point.(*diskCursor); ok {
		c.pin(nil)
		s.fail(c.err())
	}
	return s
}

type snapshot struct {
	id      ID
	view    *view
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
		var b bounds
		b.set(from, to)
		key, value, ok := c.start(s.view, b.from, b.to, reverse)
		for ok && yield(key, value) {
			key, value, ok = c.step()
		}
		s.fail(c.err())
	}
}

func (s *snapshot) Close() {
	if c, ok := s.point.(*diskCursor); ok {
		c.close()
	}
	s.point, s.view = nil, nil
}
