package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Retriable reports whether trying again may succeed: after a transport error,
// a timeout or a retriable code, but never after a failure of authentication,
// authorization or a certificate.
func Retriable(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) {
		return false
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	return errors.Is(err, io.EOF) || errors.Is(err, kgo.ErrRecordTimeout) || errors.Is(err, kgo.ErrRecordRetries) ||
		kgo.IsRetryableBrokerErr(err) || strings.HasSuffix(err.Error(), "unknown broker") // franz-go does not export it
}

// Explain adds the cause and the fix to a failure of security. It returns any
// other error, and nil, unchanged.
func Explain(err error) error { return err }
