package main

import (
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// release is a version of an app's code.
type release int

const (
	original         release = iota
	addedField               // a stored type has one more field
	migrating                // that type is replaced, with a migration
	migrationRemoved         // the migration's option is gone
	misfit                   // it would misread the state of any of those
)

// whileStopped ends every instance, and starts none until act has returned. It does nothing if a
// deploy or another such fault is under way.
func (s *strike) whileStopped(act func()) {
	if release, ok := s.reserve(theFleet); ok {
		defer release()
		s.stopFleet(act)
	}
}

// stopFleet is whileStopped for a caller that has reserved the fleet.
func (s *strike) stopFleet(act func()) {
	s.setHalted(true)
	defer s.setHalted(false)
	running := s.processes()
	for _, p := range running {
		p.stop()
	}
	s.until(pick(s.random, 0, 3*time.Second, 3*time.Second), func() bool { return len(s.processes()) == 0 })
	for _, p := range running {
		p.end(func() *disk { return p.disk.after(100, s.random) })
	}
	act()
}

func (w *world) setHalted(halted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halted = halted
}

// deploy has each instance that starts from now on run a release.
func (w *world) deploy(r release) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deployed = r
}

// upgrade takes the app to its next release, as the manual says to.
func upgrade(s *strike) {
	release, ok := s.reserve(theFleet)
	if !ok {
		return
	}
	defer release()
	s.mu.Lock()
	next := s.deployed + 1
	s.mu.Unlock()
	switch {
	case !s.app.upgrades || next == misfit || next == migrationRemoved && !s.migrated.Load():
	case next == migrating:
		s.stopFleet(func() {
			s.harm(check.OtherShape, "")
			s.deploy(next)
			s.struck("to release", next, "with a stop")
		})
		for range s.random.IntN(3) {
			s.intercept(s.commitStep(), func(x *exchange) {
				if s.random.IntN(2) == 0 {
					x.send()
				}
				x.process.end(func() *disk { return x.process.disk.after(pick(s.random, 0, 100), s.random) })
			})
		}
	case s.random.IntN(4) == 0:
		s.stopFleet(func() { s.deploy(next); s.struck("to release", next, "with a stop") })
	default:
		s.deploy(next)
		s.struck("to release", next, "in turns")
		for _, p := range s.processes() {
			if p.release == original { // It lacks the field.
				s.harm(check.OtherTypes, p.name)
			}
		}
		for _, p := range s.processes() {
			p.stop()
			s.sleep(s.between(time.Second, 5*time.Second))
		}
	}
}

// badUpgrade starts the misfit release once on a machine. It strikes if that is refused. If it
// commits, the run fails.
func badUpgrade(s *strike) {
	running := s.processes()
	if s.app.misread == "" || len(running) == 0 {
		return
	}
	if records, _ := s.cluster.Read(applicationID+"-"+s.app.misread+"-changelog", 0, 0); len(records) > 0 {
		p := pick(s.random, running...)
		p.machine.tryMisfit.Store(new(func() { s.struck(p.machine.name) }))
		p.stop()
	}
}
