package state

import (
	"bytes"
	"errors"
	"fmt"
	"time"
	"weak"
)

const (
	// A commit of fewer than deferBytes costs little in Pebble's memtable, and takes the deferred ones with it.
	deferBytes = 32 << 10
	// maxDeferred bounds the layers that a read must look through.
	maxDeferred = 24
)

var errStale = errors.New("these sealed writes were already committed or rolled back")

// Commit stores sealed writes. Each partition's data and checkpoint change together; after an error
// or a crash, some partitions may have changed and others not. A power cut may undo the latest commits,
// and a killed process those that are deferred. Commits of different partitions may run at once.
func (db *DB) Commit(sealed ...*Sealed) error {
	if !db.beginCommit() {
		return ErrClosed
	}
	defer db.committing.Done()
	for _, s := range sealed {
		if s.err != nil {
			return s.err
		}
		if s.part.view.Load().sealed != s {
			return fmt.Errorf("%v: %w", s.part.id, errStale)
		}
	}
	if err := db.Err(); err != nil {
		return err
	}
	var due []*Sealed
	for _, s := range sealed {
		if s.part.InMemory() || !s.changes() || s.deferrable() {
			s.publish(false)
		} else {
			due = append(due, s)
		}
	}
	return db.write(due)
}

func (db *DB) beginCommit() bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	if !db.closed {
		db.committing.Add(1)
	}
	return !db.closed
}

// changes reports whether the disk would lack anything after s.
func (s *Sealed) changes() bool {
	v := s.part.view.Load()
	return s.layer() != nil || len(v.deferred) > 0 || !v.hasCheckpoint || v.checkpoint != s.Checkpoint
}

// deferrable reports whether s may stay in memory, and if so takes that from the budget.
func (s *Sealed) deferrable() bool {
	l, b := s.layer(), &s.part.db.deferred
	if l == nil || l.bytes() < deferBytes || s.Log.Len() == 0 || len(s.part.view.Load().deferred) == maxDeferred {
		return false
	}
	if b.used.Add(l.bytes()) > b.limit {
		b.used.Add(-l.bytes())
		return false
	}
	return true
}

// write stores each of these commits together with those that its partition has deferred.
func (db *DB) write(sealed []*Sealed) error {
	if len(sealed) == 0 {
		return nil
	}
	defer db.Writing.Begin("a write to the state directory", time.Now())()
	if err := db.disk.awaitCompaction(); err != nil {
		return err
	}
	changes := make([]change, len(sealed))
	for i, s := range sealed {
		p := s.part
		v := *p.view.Load()
		v.writing = len(v.deferred) > 0
		v.cover(s.layer())
		p.view.Store(&v)
		changes[i] = change{header{p.id, p.number, v.written + 1, s.Checkpoint}, v.deferred.push(s.layer())}
	}
	if err := db.disk.commit(changes); err != nil {
		return err
	}
	for _, s := range sealed {
		s.publish(true)
	}
	return nil
}

// writeDeferred stores what a DB that is closing has only in memory.
func (db *DB) writeDeferred() {
	var changes []change
	for _, p := range db.parts {
		if v := p.view.Load(); len(v.deferred) > 0 {
			changes = append(changes, change{header{p.id, p.number, v.written + 1, v.checkpoint}, v.deferred})
		}
	}
	_ = db.disk.commit(changes) // Closing the disk returns its failure.
}

// publish shows the partition's readers that s is now part of the committed data.
func (s *Sealed) publish(written bool) {
	p, l := s.part, s.layer()
	v := *p.view.Load()
	shared := v.writing // with snapshots
	v.sealed, v.writing, v.checkpoint, v.hasCheckpoint = nil, false, s.Checkpoint, true
	switch v.cover(l); {
	case written:
		if l != nil || len(v.deferred) > 0 {
			v.version++
		}
		p.db.deferred.used.Add(-v.deferred.bytes())
		v.written, v.deferred = v.written+1, nil
	case l == nil:
	case p.InMemory():
		v.version++
		applyToTree(&v, l)
	default:
		l.trim()
		v.deferred, shared = v.deferred.push(l), true
	}
	p.view.Store(&v)
	if w := s.writes; w != nil {
		if shared {
			w = &writes{log: w.log}
		}
		spent := weak.Make(w)
		p.spent.Store(&spent)
	}
}

// cover raises last to the keys of a layer, which may be nil.
func (v *view) cover(l *layer) {
	if l == nil {
		return
	}
	if last := l.lastKey(); last != nil && bytes.Compare(last, v.last) >= 0 {
		v.last = bytes.Clone(last)
	}
}
