package task

import (
	"context"
	"errors"
	"log/slog"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// ErrNullKey is a layout's way to have a ReplayPolicy count a record that it left out.
var ErrNullKey = errors.New("the key is null")

// errSkippedBefore is for a record that the running task has skipped, whatever the policy is now.
var errSkippedBefore = errors.New("it was skipped when it was processed")

// ReplayPolicy deals with a failure of the layout that fills a store from an input topic. It gives
// nil for a record to skip, and otherwise the error with its position.
type ReplayPolicy func(record.Position, error) error

// ReplayPolicy returns the error policy for one such store, which tells dropped of each record that
// it skips. Any number of instances read the record, so none dead-letters it.
func (s *Settings) ReplayPolicy(ctx context.Context, log *slog.Logger, dropped func(reason string)) ReplayPolicy {
	settings, skipped := *s, 0
	return func(at record.Position, err error) error {
		if errors.Is(err, ErrNullKey) {
			dropped(NullKey.String())
			return nil
		}
		if errors.Is(err, errSkippedBefore) {
			dropped(Skipped.String())
			return nil
		}
		failure, ok := errors.AsType[*RecordError](err)
		if !ok {
			failure = &RecordError{Operator: "a global store", Stage: Processing, Err: err}
		}
		failure.Position = at
		if !ok || errors.Is(err, serde.ErrOutage) || errors.Is(err, codec.ErrNeedsHeaders) || ctx.Err() != nil || settings.policyFor(failure) == PolicyFail {
			return failure
		}
		if skipped++; skipped&(skipped-1) == 0 {
			log.Warn("a record failed", "outcome", Skipped.String(), "count", skipped, "error", failure)
		}
		dropped(Skipped.String())
		return nil
	}
}

// Over returns a layout for one partition's records, which leaves l's failures to the policy.
func (policy ReplayPolicy) Over(l state.Layout, from record.TopicPartition) state.Layout {
	return policed{l, from, policy}
}

type policed struct {
	layout state.Layout
	from   record.TopicPartition
	policy ReplayPolicy
}

func (l policed) Apply(p *state.Partition, r *record.Record) error {
	if err := l.layout.Apply(p, r); err != nil {
		return l.policy(record.Position{TopicPartition: l.from, Offset: r.Offset}, err)
	}
	return nil
}
