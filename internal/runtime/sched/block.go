package sched

// Block runs wait, which uses no CPU, within the task's step or seal. Commits go on without the task,
// and another worker stands in for its own, however few spares there may be.
func (s *Slot[B]) Block(wait func()) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked++
	if p.markSlow(s); p.workers < p.allowed() && p.ctx.Err() == nil {
		p.startWorker()
	}
	p.unlocked(wait)
	p.blocked--
}
