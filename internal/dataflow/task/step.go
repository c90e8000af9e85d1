package task

// Step sets the wall clock, continues what is being released, processes records, fires due timers and
// sends the output. It returns the number of records processed and results released, and stops once
// that has reached limit. After an error the task must be discarded.
func (t *Task) Step(now int64, limit int) (int, error) {
	t.now, t.releases.count, t.growth.step, t.growth.stepFull = now, 0, 0, false
	if !t.Releasing() {
		t.collect()
	}
	if t.timers.passedOver && !t.Releasing() {
		t.followTime()
	}
	for _, in := range t.inputs {
		if in.next >= in.markAt {
			in.passMarks()
		}
	}
	n := 0
	for more := true; more && n+t.releases.count < limit && t.err == nil && !t.growth.stepFull && !t.Interrupt.Load(); {
		if left := limit - n - t.releases.count; !t.Releasing() {
			var took bool
			if took, more = t.takeRecord(left); took {
				n++
			}
		} else if t.resume(left); !t.Releasing() {
			t.collect()
			t.followTime()
		}
		if t.caches.bytes > t.caches.limit {
			t.shrinkCaches()
		}
	}
	t.followTime()
	t.timers.passedOver = n > 0 && now >= t.timers.wall.due
	t.noteNews()
	if t.caches.bytes > t.caches.limit {
		t.shrinkCaches()
	}
	t.forgetTaken()
	return n + t.releases.count, t.settle()
}

// takeRecord processes the next record, or else does up to limit units of what must come before it.
// It reports whether the step can go on.
func (t *Task) takeRecord(limit int) (took, more bool) {
	if t.asyncFull() {
		return false, false
	}
	in := t.pick()
	if in != nil && (in.flushFirst != nil || in.HeldTable) && !t.Interrupt.Load() {
		t.allow(t.releases.batch, false)
		t.clearWay(in)
	}
	if t.Interrupt.Load() || t.growth.stepFull || t.Releasing() || (len(t.expirers) > 0 && t.expire(in, limit)) {
		return false, true
	}
	if in == nil || (len(t.expirers) > 0 && t.expiryWaits()) {
		return false, false
	}
	t.allow(t.releases.batch, false)
	t.process(in)
	if t.streamTime >= t.timers.stream.due {
		t.releases.interruptible = true
		t.fire(&t.timers.stream, t.streamTime)
	}
	return true, true
}

// followTime fires timers and moves watermarks, until one of them starts a release that pauses.
func (t *Task) followTime() {
	t.allow(t.releases.batch, true)
	if t.streamTime >= t.timers.stream.due {
		t.fire(&t.timers.stream, t.streamTime)
	}
	if t.now >= t.timers.wall.due {
		t.fire(&t.timers.wall, t.now)
	}
	if !t.Releasing() {
		t.followAdvice()
	}
	t.propagate(false)
}

// Flush empties the caches into the stores and downstream, and sends the output. It may start a
// release, but continues none.
func (t *Task) Flush() error {
	t.allow(t.releases.batch, false)
	t.flushAll()
	return t.settle()
}

// settle sends the output unless the task has failed, and returns the failure.
func (t *Task) settle() error {
	t.origin, t.Headers = origin{}, nil
	t.send()
	if t.out.recycle(); t.Releasing() && t.Wake != nil && t.err == nil {
		t.Wake()
	}
	return t.err
}
