package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/sr"
)

const (
	maxAnswerBytes  = 16 << 20
	maxMessageRunes = 500
	maxWait         = 5 * time.Second
)

// call makes a request, with bounded retries. Each try goes through all the registry's addresses,
// starting with the one that answered last.
func call[T any](ctx context.Context, c *Client, what string, request func(*sr.Client) (T, error)) (T, error) {
	waits := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(c.wait), backoff.WithMaxInterval(maxWait), backoff.WithMultiplier(2), backoff.WithMaxElapsedTime(0))
	tries := 0
	v, err := backoff.RetryWithData(func() (v T, err error) {
		tries++
		first := int(c.preferred.Load())
		for i := range c.apis {
			at := (first + i) % len(c.apis)
			v, err = request(c.apis[at])
			if err = c.explain(err); err == nil || isAbsent(err) {
				c.preferred.Store(int32(at))
			}
			if err == nil {
				return v, nil
			}
			if !mayPass(err) {
				return v, backoff.Permanent(err)
			}
		}
		return v, err
	}, backoff.WithContext(backoff.WithMaxRetries(waits, uint64(c.retries)), ctx))
	switch {
	case err != nil && tries > 1:
		err = fmt.Errorf("schema registry: cannot %s in %d tries: %w", what, tries, err)
	case err != nil:
		err = fmt.Errorf("schema registry: cannot %s: %w", what, err)
	}
	return v, err
}

// refusal is an answer other than success.
type refusal struct {
	status, code int
	text         string
}

func (r *refusal) Error() string { return r.text }

func hasCode(err error, want *sr.Error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == http.StatusNotFound && r.code == want.Code
}

func mayPass(err error) bool {
	r, answered := errors.AsType[*refusal](err)
	if !answered {
		return true
	}
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		return r.status >= http.StatusInternalServerError
	}
}

// explain words a refusal, without any secret that the server echoed.
func (c *Client) explain(err error) error {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	message := answer.Error()
	for _, secret := range c.secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	text := fmt.Sprintf("%s answered %d %.*q", answer.URL, answer.StatusCode, maxMessageRunes, message)
	switch status := answer.StatusCode; {
	case status == http.StatusUnauthorized:
		text += ": check basic.auth.user.info or bearer.auth.token"
	case status == http.StatusForbidden:
		text += ": these credentials lack the permission"
	case status == http.StatusConflict:
		text += ": make the schema compatible, or change the subject's compatibility level"
	case status < http.StatusBadRequest, status == http.StatusNotFound && answer.ErrorCode <= http.StatusNotFound:
		text += ": check schema.registry.url"
	}
	return &refusal{answer.StatusCode, answer.ErrorCode, text}
}

// limited bounds the size of answers.
type limited struct{ http.RoundTripper }

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)
	}
	return resp, err
}
