package task

import (
	"context"
	"errors"
	"log/slog"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// GlobalPolicy returns what applies the error policy to the failures of one global store's layout.
// That gives nil for a record to skip, and otherwise the error with its position. Every instance
// reads the record, so none dead-letters it.
func (s *Settings) GlobalPolicy(ctx context.Context, log *slog.Logger) func(record.Position, error) error {
	policies, skipped := s.Policies, 0
	return func(at record.Position, err error) error {
		failure, ok := errors.AsType[*RecordError](err)
		if !ok {
			failure = &RecordError{Operator: "a global store", Stage: Processing, Err: err}
		}
		if failure.Position = at; !ok || policies[failure.Stage] == PolicyFail || errors.Is(err, serde.ErrOutage) || ctx.Err() != nil {
			return failure
		}
		if skipped++; skipped&(skipped-1) == 0 {
			log.Warn("a record failed", "outcome", Skipped.String(), "count", skipped, "error", failure)
		}
		return nil
	}
}
