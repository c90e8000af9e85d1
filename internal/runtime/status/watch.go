package status

import "sync"

// watchers are the goroutines that follow a run.
type watchers struct {
	mu      sync.Mutex
	waiting []func(<-chan struct{})
	ended   chan struct{} // nil until the run begins
	over    bool
	running sync.WaitGroup
}

// Watch runs f on a goroutine of its own, as soon as the run has begun. ended is closed once the
// last phase is recorded. The run then waits for f, which must return promptly.
func (r *Recorder) Watch(f func(ended <-chan struct{})) {
	w := &r.run
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ended == nil:
		w.waiting = append(w.waiting, f)
	case w.over:
		go f(w.ended)
	default:
		w.running.Go(func() { f(w.ended) })
	}
}

// Begin starts the watchers. end tells them that the run is over, and waits for them.
func (r *Recorder) Begin() (end func()) {
	w := &r.run
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = make(chan struct{})
	for _, f := range w.waiting {
		w.running.Go(func() { f(w.ended) })
	}
	return func() {
		w.mu.Lock()
		w.over = true
		w.mu.Unlock()
		close(w.ended)
		w.running.Wait()
	}
}
