package meter

import (
	"sync"
	"time"
)

// InFlight knows when each piece of unfinished work began. The zero value works, and is safe for concurrent use.
type InFlight struct {
	mu    sync.Mutex
	began map[*time.Time]string
}

// Begin notes work that counts from the given time, until end is called.
func (f *InFlight) Begin(what string, from time.Time) (end func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.began == nil {
		f.began = map[*time.Time]string{}
	}
	f.began[&from] = what
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.began, &from)
	}
}

// Oldest returns the work that began first, or "" if there is none.
func (f *InFlight) Oldest() (what string, since time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for from, name := range f.began {
		if what == "" || from.Before(since) {
			what, since = name, *from
		}
	}
	return what, since
}
