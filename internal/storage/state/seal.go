package state

import (
	"errors"
	"fmt"
)

var (
	errUnsettled = errors.New("sealed again before the last sealed writes were committed or rolled back")
	errScanning  = errors.New("committed during a scan; end every scan before the callback returns")
)

// writes is what a partition gathers between two seals.
type writes struct {
	layer *layer
	log   Log
}

// Sealed is a closed set of writes on its way to [DB.Commit].
type Sealed struct {
	// Log holds the changelog records.
	Log *Log
	// Checkpoint starts as the partition's current one. The committer updates it.
	Checkpoint Checkpoint

	part   *Partition
	writes *writes // nil if there are none
	err    error
}

// Seal closes the open writes, which stay visible, and starts a new set. The result must be
// committed or rolled back before the next Seal, unless it is Empty. No scan may be running.
func (p *Partition) Seal() *Sealed {
	p.fold()
	v := *p.view.Load()
	if v.sealed != nil && !v.sealed.Empty() {
		p.fail(errUnsettled)
	}
	if len(p.layers) > 1 || len(p.layers) == 1 && p.layers[0].scans > 0 {
		p.fail(errScanning)
	}
	s := &Sealed{Checkpoint: v.checkpoint, part: p, writes: p.open, err: p.err}
	if p.filter != nil {
		if len(p.expired) > 0 {
			p.filter.expire(p.expired, p.filter.epoch-1)
		}
		p.filter.epoch++
	}
	p.expired = nil
	if p.open != nil {
		s.Log, p.expired, p.expected = &p.open.log, p.open.layer.spans, p.open.layer.count
		p.rows.follow(p.open.layer)
	}
	if spent := p.spent.Swap(nil); spent != nil {
		p.reusable = *spent
	}
	clear(p.layers)
	p.open, p.layers, p.spare = nil, p.layers[:0], nil
	v.sealed = s
	p.view.Store(&v)
	return s
}

// Empty reports whether s holds neither writes nor log records.
func (s *Sealed) Empty() bool { return s.writes == nil }

// layer returns nil if s is nil or changes no keys.
func (s *Sealed) layer() *layer {
	if s == nil || s.writes == nil || s.writes.layer.empty() {
		return nil
	}
	return s.writes.layer
}

// Rollback drops the sealed and the open writes. No Commit of this partition may be running.
func (p *Partition) Rollback() {
	v := *p.view.Load()
	v.sealed, v.writing = nil, false
	p.view.Store(&v)
	p.open, p.layers, p.spare, p.expired, p.expected = nil, nil, nil, nil, 0
	p.growth = growthWatch{}
	p.rows.reset()
}

// Wipe removes all data, committed or not, and the checkpoint. No Commit of this partition may be running.
func (p *Partition) Wipe() error {
	p.Rollback()
	old := p.view.Load()
	if !p.InMemory() {
		if old.written > 0 {
			if err := p.db.disk.wipe(p.number); err != nil {
				return fmt.Errorf("wiping %v: %w", p.id, err)
			}
		}
		p.filter.reset()
		p.db.deferred.used.Add(-old.deferred.bytes())
	}
	p.view.Store(&view{version: old.version + 1})
	p.err = nil
	return nil
}
