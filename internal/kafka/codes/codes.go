// Package codes says what each of Kafka's error codes calls for, on each request that Freshet sends.
//
// Code elsewhere asks it, and keeps no lists. It names a code only to word a message, or where that
// code is the answer to its question, as for whether a topic exists.
package codes

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Action is what a code calls for.
type Action int

const (
	// None stands for an error that has no code.
	None Action = iota
	// Accept is no failure: what was asked for is so already, or is done without.
	Accept
	// Retry sends the request again.
	Retry
	// Refresh does so once it has found out which broker the request should go to.
	Refresh
	// Rejoin goes on in the group's next generation. The member keeps its tasks.
	Rejoin
	// JoinAnew goes back to the last commit as a new member, since others may have the tasks.
	JoinAnew
	// Abort goes back to the last commit. The transaction has surely not committed.
	Abort
	// NewProducer goes back to the last commit with another producer, since this one is fenced.
	NewProducer
	// RollBack goes back to the last commit, whatever became of the request.
	RollBack
	// BadRecord leaves a record to the error policy.
	BadRecord
	// Denied ends the run for want of a login or a right.
	Denied
	// Stop ends it for any other reason.
	Stop
)

var byCode = func() map[*kerr.Error]Action {
	actions := map[*kerr.Error]Action{}
	for action, all := range defaults {
		for _, code := range all {
			actions[code] = action
		}
	}
	return actions
}()

// Listed reports whether the table has a request.
func Listed(request kmsg.Key) bool {
	_, ok := exceptions[request]
	return ok
}

// answer is an error whose codes answer a request of a known kind.
type answer struct {
	error
	request kmsg.Key
}

func (a *answer) Unwrap() error { return a.error }

// Err returns the error for a code in the answer to a request, or nil for 0. It wraps a *kerr.Error.
func Err(request kmsg.Key, code int16) error {
	known := kerr.TypedErrorForCode(code)
	switch {
	case known == nil:
		return nil
	case known.Code != code:
		return From(request, fmt.Errorf("error code %d, which is newer than this client: %w", code, known))
	}
	return From(request, known)
}

// From notes which request the codes in an error of franz-go's answer. It returns nil for nil.
func From(request kmsg.Key, err error) error {
	if err == nil {
		return nil
	}
	return &answer{err, request}
}

// ActionFor returns what the first code in err calls for.
func ActionFor(err error) (first Action) {
	find(err, nil, func(a Action) bool {
		first = a
		return true
	})
	return first
}

// CallsFor reports whether any code in err calls for one of the actions.
func CallsFor(err error, actions ...Action) bool {
	return find(err, nil, func(a Action) bool { return slices.Contains(actions, a) })
}

// find walks err's tree until a code's action matches. A code from no known request has its default.
func find(err error, except map[*kerr.Error]Action, match func(Action) bool) bool {
	switch e := err.(type) { //nolint:errorlint // This is the walk.
	case *kerr.Error:
		if action, ok := except[e]; ok {
			return match(action)
		} else if action, ok := byCode[e]; ok {
			return match(action)
		}
		return match(Stop)
	case *answer:
		return find(e.error, exceptions[e.request], match)
	case interface{ Unwrap() error }:
		return find(e.Unwrap(), except, match)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), func(err error) bool { return find(err, except, match) })
	}
	return false
}
