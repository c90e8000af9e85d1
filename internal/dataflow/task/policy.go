package task

import (
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/serde"
)

// Decider is a user's choice of the policy for a failure, or "" for that of the settings.
type Decider func(*RecordError) Policy

// policyFor returns what to do with a failure. If the decider is at fault, that is added to the failure.
func (s *Settings) policyFor(failure *RecordError) Policy {
	if s.Decide == nil || errors.Is(failure.Err, serde.ErrOutage) {
		return s.Policies[failure.Stage]
	}
	var policy Policy
	err := protect(func() error { policy = s.Decide(failure); return nil })
	switch {
	case err != nil:
	case policy == "":
		return s.Policies[failure.Stage]
	case policy == PolicyDeadLetter && s.DeadLetterTopic == "":
		err = errors.New("it chose DeadLetter: set errors.dead.letter.queue.topic.name")
	case policy == PolicyFail || policy == PolicySkip || policy == PolicyDeadLetter:
		return policy
	default:
		err = fmt.Errorf("it chose %q, but must choose Fail, Skip or DeadLetter", policy)
	}
	failure.Err = fmt.Errorf("%w; the ErrorPolicy function then failed: %w", failure.Err, err)
	return PolicyFail
}

// MayOutlive reports whether a task can go on after a failure at that stage.
func (s *Settings) MayOutlive(stage Stage) bool {
	return s.Decide != nil || s.Policies[stage] != PolicyFail
}
