package conn

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

// Retriable reports whether trying again may succeed: after a transport error,
// a timeout or a retriable code, but never after a failure of authentication,
// authorization or a certificate.
func Retriable(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) {
		return false
	}
	// A file's errno would pass for a net.Error below.
	if is[*securityError](err) || is[*fs.PathError](err) || tlsRefusal(err, "", nil) != nil {
		return false
	}
	if token, ok := errors.AsType[*security.TokenError](err); ok {
		return token.Temporary()
	}
	if action := codes.ActionFor(err); action != codes.None {
		return action == codes.Retry || action == codes.Refresh
	}
	return is[net.Error](err) || errors.Is(err, io.EOF) ||
		errors.Is(err, kgo.ErrRecordTimeout) || errors.Is(err, kgo.ErrRecordRetries) ||
		kgo.IsRetryableBrokerErr(err) || strings.HasSuffix(err.Error(), "unknown broker") // franz-go does not export it
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// rebootstrapError is REBOOTSTRAP_REQUIRED in a form that franz-go takes for an outage. For the
// code itself it would fail every record that it holds. It forgets the brokers that the answer leaves
// out, and turns to a bootstrap server once it has tried the others.
type rebootstrapError struct{}

func (rebootstrapError) Error() string   { return kerr.RebootstrapRequired.Error() }
func (rebootstrapError) Unwrap() error   { return kerr.RebootstrapRequired }
func (rebootstrapError) Temporary() bool { return true }

// A securityError is a refusal that already names its cause and fix.
type securityError struct {
	message string
	cause   error // never a transport error, which franz-go would retry
}

func (e *securityError) Error() string { return e.message }
func (e *securityError) Unwrap() error { return e.cause }

// IsAny reports whether err matches one of targets.
func IsAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
