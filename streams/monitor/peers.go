package monitor

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/query"
)

// The routes between instances. They are versioned, as a rolling upgrade mixes releases.
const (
	queryPath = "/peer/v1/query"
	tasksPath = "/peer/v1/tasks"
)

const (
	maxRequestBytes = 16 << 20
	maxAnswerBytes  = 128 << 20
	dialTimeout     = 2 * time.Second
)

// peers calls other instances, at the endpoints of the group's assignment and nowhere else. It uses
// a bare transport with no proxy, so neither a redirect nor the environment can divert the token.
type peers struct {
	*options
	transport *http.Transport

	// mu guards the last list of instances, and is held while the next is made.
	mu       sync.Mutex
	listed   []instance
	listedAt time.Time
}

func newPeers(o *options) *peers {
	return &peers{options: o, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: o.tls, TLSHandshakeTimeout: 5 * dialTimeout,
		MaxIdleConnsPerHost: 32, MaxConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
	}}
}

// query implements query.Transport.
func (p *peers) query(ctx context.Context, endpoint string, q *query.Request) ([]query.Page, error) {
	// An instance that hangs must leave time to ask a standby, or its successor.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	r, err := p.request(ctx, http.MethodPost, endpoint, queryPath, body)
	if err != nil {
		return nil, err
	}
	if r.Header.Set("Content-Type", "application/json"); p.bearer != nil {
		r.Header.Set("Authorization", p.bearer())
	}
	return exchange[[]query.Page](p.transport, r)
}

func (p *peers) request(ctx context.Context, method, endpoint, route string, body []byte) (*http.Request, error) {
	u := url.URL{Scheme: "http", Host: endpoint, Path: p.prefix + route}
	if p.tls != nil {
		u.Scheme = "https"
	}
	return http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
}

func exchange[T any](transport *http.Transport, r *http.Request) (answer T, err error) {
	host := r.URL.Host
	response, err := transport.RoundTrip(r)
	if err != nil {
		return answer, unreachable(host, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch code := response.StatusCode; {
	case err != nil:
		return answer, unreachable(host, err)
	case len(body) > maxAnswerBytes:
		return answer, fmt.Errorf("the answer of %s is over the limit of %d MiB", host, maxAnswerBytes>>20)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return answer, fmt.Errorf("%s refused this instance (%d): give every instance the same monitor.Token", host, code)
	case code == http.StatusTooManyRequests || (code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout):
		return answer, query.Unavailable("%s answered %d %s", host, code, http.StatusText(code))
	case code == http.StatusInternalServerError:
		return answer, fmt.Errorf("%s failed: %.300q", host, strings.TrimSpace(string(body)))
	case code != http.StatusOK || json.Unmarshal(body, &answer) != nil:
		return answer, fmt.Errorf("%s gave no monitor's answer at %s (%d %s): check its application.server, monitor.Prefix and monitor.PeerTLS",
			host, r.URL.Path, code, http.StatusText(code))
	}
	return answer, nil
}

// unreachable takes any failure of the network as passing, but not one of TLS.
func unreachable(host string, err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	if untrusted || plain || (op != nil && op.Op == "remote error") {
		return fmt.Errorf("TLS with %s failed; check monitor.PeerTLS: %w", host, err)
	}
	return query.Unavailable("%s cannot be reached: %s", host, err.Error()) // An attempt's deadline is not the caller's.
}

// answer serves another instance's query, from local partitions only.
func (m *Monitor) answer(w http.ResponseWriter, r *http.Request) {
	var q query.Request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&q); err != nil {
		http.Error(w, "the body is not a query of at most 16 MiB", http.StatusBadRequest)
		return
	}
	pages, err := m.view.Queries.Answer(r.Context(), &q)
	if err != nil {
		writeFailure(w, err)
		return
	}
	writeJSON(w, pages)
}

func writeFailure(w http.ResponseWriter, err error) {
	code := http.StatusInternalServerError
	if errors.Is(err, query.ErrUnavailable) || errors.Is(err, query.ErrStopped) {
		code = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), code)
}
