// Package await holds the small ways in which goroutines wait for time and for one another.
package await

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for d or until ctx ends, and reports whether ctx still lives.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Signal wakes the reader of a channel of capacity 1, without blocking.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Done returns a channel that is closed once the group has ended.
func Done(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}

// Reporting calls report at each interval for as long as work runs, and returns work's error.
func Reporting(interval time.Duration, work func() error, report func()) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	for tick := time.Tick(interval); ; {
		select {
		case <-tick:
			report()
		case err := <-result:
			return err
		}
	}
}
