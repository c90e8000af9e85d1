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
	// reportPath gives what tasksPath does, with keys and the text of errors.
	reportPath = "/peer/v1/report"
)

const (
	maxRequestBytes = 16 << 20
	maxAnswerBytes  = 128 << 20
	dialTimeout     = 2 * time.Second
)

// peers calls other instances, at the endpoints of the group's assignment and nowhere else. It uses
// a bare transport with no proxy, so neither a redirect nor the environment can divert a query.
type peers struct {
	*options
	transport *http.Transport
	clocks    peerClocks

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
	a, err := p.postTwice(ctx, endpoint, queryPath, body)
	if err != nil {
		return nil, err
	}
	return decodeReply[[]query.Page](a)
}

// postTwice posts again if the proof was stale, by the clock that the endpoint has just shown.
func (p *peers) postTwice(ctx context.Context, endpoint, route string, body []byte) (reply, error) {
	a, err := p.post(ctx, endpoint, route, body)
	if err == nil && a.status == statusStale {
		return p.post(ctx, endpoint, route, body)
	}
	return a, err
}

// post sends a query. With a token it signs that, and takes only a signed answer for a success.
func (p *peers) post(ctx context.Context, endpoint, route string, body []byte) (reply, error) {
	r, err := p.request(ctx, http.MethodPost, endpoint, route, body)
	if err != nil {
		return reply{}, err
	}
	if r.Header.Set("Content-Type", "application/json"); p.sign == nil {
		return p.exchange(r)
	}
	sent := p.sign.prove(r, route, endpoint, body, p.clocks.now(endpoint))
	a, err := p.exchange(r)
	if err != nil {
		return a, err
	}
	switch at, signed := p.sign.sealedAt(a.header, sent, a.status, a.body); {
	case signed:
		p.clocks.set(endpoint, at)
	case a.status == http.StatusOK:
		err = fmt.Errorf("the answer of %s is not signed with the token: check that its application.server leads to a monitor of this release "+
			"with the same monitor.Token, and that no proxy changes the answer", endpoint)
	case a.status == http.StatusUnauthorized && !strings.Contains(strings.Join(a.header.Values("WWW-Authenticate"), ","), peerScheme):
		err = query.Unavailable("%s takes no signed queries, as if it ran an earlier release: finish the upgrade", endpoint)
	}
	return a, err
}

func (p *peers) request(ctx context.Context, method, endpoint, route string, body []byte) (*http.Request, error) {
	u := url.URL{Scheme: "http", Host: endpoint, Path: p.prefix + route}
	if p.tls != nil {
		u.Scheme = "https"
	}
	return http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
}

// reply is what came back from a URL.
type reply struct {
	url    *url.URL
	status int
	header http.Header
	body   []byte
}

func (p *peers) exchange(r *http.Request) (reply, error) {
	response, err := p.transport.RoundTrip(r)
	if err != nil {
		return reply{}, unreachable(r.URL.Host, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return reply{}, unreachable(r.URL.Host, err)
	case len(body) > maxAnswerBytes:
		return reply{}, fmt.Errorf("the answer of %s is over the limit of %d MiB", r.URL.Host, maxAnswerBytes>>20)
	}
	return reply{r.URL, response.StatusCode, response.Header, body}, nil
}

func decodeReply[T any](a reply) (answer T, err error) {
	switch host, code := a.url.Host, a.status; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return answer, fmt.Errorf("%s refused this instance (%d): give every instance the same monitor.Token", host, code)
	case code == statusStale || code == http.StatusTooManyRequests || (code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout):
		return answer, query.Unavailable("%s answered %d %s: %.300q", host, code, http.StatusText(code), bytes.TrimSpace(a.body))
	case code == http.StatusInternalServerError:
		return answer, fmt.Errorf("%s failed: %.300q", host, bytes.TrimSpace(a.body))
	case code != http.StatusOK || json.Unmarshal(a.body, &answer) != nil:
		return answer, fmt.Errorf("%s gave no monitor's answer at %s (%d %s): check its application.server, monitor.Prefix and monitor.PeerTLS",
			host, a.url.Path, code, http.StatusText(code))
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
