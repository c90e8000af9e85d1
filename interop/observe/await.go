package observe

import (
	"context"
	"fmt"
	"time"
)

// Await polls until there is no obstacle. One that lasts is a hang.
func Await(ctx context.Context, what string, limit time.Duration, obstacle func(context.Context) error) error {
	for deadline := time.Now().Add(limit); ; {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		err := obstacle(attempt)
		if cancel(); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("hang: waited %s for %s: %w", limit, what, err)
		}
		if err := Sleep(ctx, 400*time.Millisecond); err != nil {
			return err
		}
	}
}

// Sleep waits for d, unless ctx ends, and returns the cause of that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
