package main

import (
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// harm records what a fault is about to destroy or to set at odds.
func (w *world) harm(h check.Harm, subject string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.Add(h, subject)
}

// judgeStop takes the error with which a process has ended.
func (w *world) judgeStop(p *process, err error) {
	w.note("%s has stopped with an error: %v", p.name, err)
	w.mu.Lock()
	stop := w.ledger.Judge(p.name, err.Error())
	switch r := &w.result; stop {
	case check.Trouble:
		r.Restarts++
	case check.FalseAlarm:
		r.Note(&r.Wrong, "%s has raised a false alarm: %v", p.name, err)
	default:
		r.RightStops++
	}
	if stop == check.Loss && w.isCalm() && w.lossNamed.IsZero() {
		w.lossNamed = time.Now()
	}
	w.mu.Unlock()
	if stop == check.Mismatch && p.refused != nil {
		p.refused()
	}
}

// hasGivenUp reports whether a real loss has stopped an instance since the faults ended, and the
// others have had some time to go on without it.
func (w *world) hasGivenUp() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.lossNamed.IsZero() && time.Since(w.lossNamed) > 10*time.Second
}
