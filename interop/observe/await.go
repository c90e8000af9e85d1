package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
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

// Settle waits until the ends of all topics have been reached, and then stay put.
func (o *Observer) Settle(ctx context.Context, what string, limit time.Duration, reached func(context.Context, Offsets) error) error {
	return Await(ctx, what, limit, func(ctx context.Context) error {
		ends, err := o.Ends(ctx)
		if err != nil {
			return err
		}
		if err := reached(ctx, ends); err != nil {
			return err
		}
		if err := Sleep(ctx, time.Second); err != nil {
			return err
		}
		later, err := o.Ends(ctx)
		// An app with an idle timeout commits its clock for ever, and its record has a copy of each commit.
		isRecord := func(tp Partition, _ int64) bool { return strings.HasSuffix(tp.Topic, "-freshet.manifest-changelog") }
		maps.DeleteFunc(ends, isRecord)
		maps.DeleteFunc(later, isRecord)
		if err == nil && !maps.Equal(ends, later) {
			err = errors.New("it is still writing")
		}
		return err
	})
}

// Sleep waits for d, unless ctx ends, and returns the cause of that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
