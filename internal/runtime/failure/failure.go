// Package failure tells the errors after which an instance goes back to its last commit from those
// that end its run. An error is fatal unless it is marked as transient.
package failure

import (
	"context"
	"errors"

	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/serde"
)

// ErrStuck says that a user's code has not returned. It may still use its stores, so nothing else may.
var ErrStuck = errors.New("a callback is stuck")

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Transient marks err as one that a new session may well not meet.
func Transient(err error) error { return transient{err} }

// IfRetriable marks err as transient if it is of a kind that passes by itself.
func IfRetriable(err error) error {
	if err == nil || refused(err) {
		return err
	}
	if conn.Retriable(err) || codes.CallsFor(err, codes.Rejoin, codes.JoinAnew, codes.Abort, codes.NewProducer, codes.RollBack) ||
		conn.IsAny(err, context.DeadlineExceeded, group.ErrLost, produce.ErrFenced, produce.ErrTimeout, fetch.ErrRecreated, fetch.ErrTruncated, replay.ErrRewound) {
		return transient{err}
	}
	return err
}

// UnlessPermanent marks a failed write or commit as transient unless it is known to last. A
// transaction can go wrong in many ways that have no code.
func UnlessPermanent(err error) error {
	if err == nil || refused(err) || errors.Is(err, produce.ErrRejected) || codes.CallsFor(err, codes.BadRecord, codes.Stop) {
		return err
	}
	return transient{err}
}

// Recoverable reports whether a new session should follow err.
func Recoverable(err error) bool {
	_, ok := errors.AsType[transient](err)
	return ok || errors.Is(err, serde.ErrOutage)
}

// Permanent reports whether a request has failed in a way that asking again will not mend.
func Permanent(err error) bool { return err != nil && !Recoverable(IfRetriable(err)) }

func refused(err error) bool { return conn.Denied(err) || errors.Is(err, produce.ErrNoTransactions) }
