package security

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/freshet-go/freshet/internal/base/properties"

	"github.com/freshet-go/freshet/internal/base/retry"
)

const (
	idleTimeout     = time.Minute
	assumedLifetime = time.Minute // of a token that does not state its own

	// After a failed request the next one waits, for twice as long each time.
	firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second

	// A token is never offered this close to its expiry. Its session would end at
	// once, and Kafka refuses a second re-authentication within a second, for good.
	lastMoments = 3 * time.Second
)

type oauthSettings struct {
	endpoint, scope, audience string
	token, file               string // in place of an endpoint
	timeout                   string
	tls                       mapSettings // for the endpoint
}

func (l *Login) checkTokenSource() error {
	o := &l.oauth
	if o.token != "" || o.file != "" {
		return nil
	}
	if o.endpoint == "" {
		return fmt.Errorf("sasl.mechanism=OAUTHBEARER needs a source of tokens: set sasl.oauthbearer.token.endpoint.url, or %w", ErrNeedsMechanism)
	}
	switch u, err := url.Parse(o.endpoint); {
	case err == nil && u.Scheme == "file" && u.Path+u.Opaque != "":
		o.file = u.Path + u.Opaque
		if drive := o.file[1:]; filepath.VolumeName(drive) != "" {
			o.file = drive // file:///C:/token
		}
	case err != nil || u.Scheme != "https" && u.Scheme != "http":
		return errors.New("the OAuth token endpoint must be an https, http or file URL")
	case l.User == "" || l.Password == "":
		return fmt.Errorf("the OAuth token endpoint needs a client: set the options clientId and clientSecret in sasl.jaas.config, or %w", ErrNeedsMechanism)
	}
	return nil
}

// A TokenError is a failure to obtain a token.
type TokenError struct {
	message string
	passing bool
}

func (e *TokenError) Error() string { return e.message }

// Temporary reports whether this is an outage rather than a refusal.
func (e *TokenError) Temporary() bool { return e.passing }

// Tokens supplies OAUTHBEARER tokens. It is safe for concurrent use. A token that is due is renewed
// when a login asks for one, or by itself during [Tokens.KeepFresh].
type Tokens struct {
	settings oauthSettings
	grant    clientcredentials.Config
	client   *http.Client
	logger   *slog.Logger

	mu              sync.Mutex
	token           string
	renewAt, expiry time.Time
	renewing        *renewal // nil unless a request is under way
	pauses          retry.Waits
	failure         error // of the last request; it is the answer until renewAt
	refresher       *refresher
}

// renewal is one request for a token. Logins share its outcome, good or bad: if they took turns,
// each would add a timeout to the wait of those behind it.
type renewal struct {
	done      chan struct{}
	token     string
	err       error
	abandoned bool // by a login whose context ended, which says nothing to the others
}

// Tokens returns the source of an OAUTHBEARER login's tokens. logger may be nil.
func (l *Login) Tokens(logger *slog.Logger) (*Tokens, error) {
	o := l.oauth
	secure, err := NewTLS(o.tls, logger)
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: option %w", err)
	}
	timeout, err := time.ParseDuration(o.timeout)
	if err != nil {
		return nil, fmt.Errorf("sasl.login.read.timeout.ms: %w", err)
	}
	transport := secure.Transport()
	transport.DisableKeepAlives = true
	t := &Tokens{
		settings: o,
		logger:   secure.logger,
		pauses:   retry.Policy{Wait: firstPause, MaxWait: longestPause}.Waits(),
		grant:    clientcredentials.Config{ClientID: l.User, ClientSecret: l.Password, TokenURL: o.endpoint, Scopes: strings.Fields(o.scope)},
		client: &http.Client{
			Transport: transport,
			Timeout:   timeout,
			// A redirect would carry the secret to an address that the user never named.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if o.audience != "" {
		t.grant.EndpointParams = url.Values{"audience": {o.audience}}
	}
	return t, nil
}

// Token returns a current token. It waits for the endpoint only while ctx lives, and not for
// another login's renewal of a token that still serves. Its errors are of type [*TokenError].
func (t *Tokens) Token(ctx context.Context) (string, error) {
	switch {
	case t.settings.token != "":
		return t.settings.token, nil
	case t.settings.file != "":
		return readToken(t.settings.file)
	}
	for {
		t.mu.Lock()
		now, token, r, failure := time.Now(), t.token, t.renewing, t.failure
		due := !now.Before(t.renewAt) || failure == nil && !now.Before(t.expiry) // as after the machine has slept
		usable := now.Before(t.expiry) && (!due || r != nil)
		first := due && r == nil
		if first {
			r = &renewal{done: make(chan struct{})}
			t.renewing = r
		}
		t.mu.Unlock()
		switch {
		case usable:
			return token, nil
		case first:
			t.renew(ctx, r)
			return r.token, r.err
		case !due && failure != nil:
			return "", failure
		}
		select {
		case <-ctx.Done():
			return "", &TokenError{message: "stopped waiting for the OAuth token endpoint: " + ctx.Err().Error(), passing: true}
		case <-r.done:
			if !r.abandoned {
				return r.token, r.err
			}
		}
	}
}

// renew makes r's request, and keeps the token.
func (t *Tokens) renew(ctx context.Context, r *renewal) {
	defer close(r.done)
	start := time.Now()
	token, expiry, err := t.fetch(ctx)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.renewing = nil
	now := time.Now()
	switch {
	case err == nil:
		life := expiry.Sub(start)
		t.token, t.expiry, t.failure = token, expiry.Add(-lastMoments), nil
		if t.renewAt = start.Add(life / 5 * 4); t.renewAt.After(t.expiry) {
			t.renewAt = t.expiry
		}
		t.pauses.Reset()
	case ctx.Err() != nil:
		r.abandoned = true
	default:
		t.failure, t.renewAt = err, now.Add(t.pauses.NextBackOff())
	}
	t.schedule()
	if err != nil && !now.Before(t.expiry) {
		r.err = err
		return
	}
	if err != nil && !r.abandoned {
		t.logger.Warn("cannot renew the OAuth token; using the current one until it expires", "error", err, "expiry", t.expiry)
	}
	r.token = t.token
}

func (t *Tokens) fetch(ctx context.Context) (token string, expiry time.Time, err error) {
	fresh, err := t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if err != nil {
		return "", time.Time{}, t.describe(err)
	}
	expiry = expiryOf(fresh)
	return fresh.AccessToken, expiry, checkRemaining(expiry)
}

// checkRemaining leaves a token that looks expired to the broker, whose clock decides.
func checkRemaining(expiry time.Time) error {
	if left := time.Until(expiry); left > 0 && left < lastMoments {
		return &TokenError{message: fmt.Sprintf("the OAuth token expires in under %v; waiting for a newer one", lastMoments), passing: true}
	}
	return nil
}

// Forget drops a token that a broker has refused, unless another has replaced it.
func (t *Tokens) Forget(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == token {
		t.token, t.renewAt, t.expiry = "", time.Time{}, time.Time{}
	}
}

func readToken(path string) (string, error) {
	data, err := properties.ReadFile(path)
	if err != nil {
		return "", &TokenError{message: "cannot read the OAuth token file: " + err.Error()}
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		// It is empty for a moment while it is rewritten.
		return "", &TokenError{message: "the OAuth token file " + path + " is empty", passing: true}
	}
	return token, checkRemaining(expiryOf(&oauth2.Token{AccessToken: token}))
}

// expiryOf takes the earlier of what the response and a JWT's own claim say.
func expiryOf(token *oauth2.Token) time.Time {
	expiry := token.Expiry
	if parts := strings.Split(token.AccessToken, "."); len(parts) == 3 {
		var claims struct {
			Exp float64 `json:"exp"`
		}
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			if exp := time.UnixMilli(int64(claims.Exp * 1000)); expiry.IsZero() || exp.Before(expiry) {
				expiry = exp
			}
		}
	}
	if expiry.IsZero() {
		return time.Now().Add(assumedLifetime)
	}
	return expiry
}

var oauthErrorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

// describe leaves out the response's body and the URL's query: either may hold the secret.
func (t *Tokens) describe(err error) error {
	endpoint := "the OAuth token endpoint"
	if u, err := url.Parse(t.grant.TokenURL); err == nil {
		endpoint += " at " + u.Host
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		message := fmt.Sprintf("%s answered HTTP %d", endpoint, status)
		if oauthErrorCode.MatchString(refusal.ErrorCode) {
			message += " (" + refusal.ErrorCode + ")"
		}
		if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return &TokenError{message: message, passing: true}
		}
		return &TokenError{message: message + ": check the client's id and secret, the scope and sasl.oauthbearer.token.endpoint.url"}
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &TokenError{message: fmt.Sprintf("%s is not trusted (%v): set the option ssl.truststore.location in sasl.jaas.config", endpoint, untrusted.Err)}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return &TokenError{message: fmt.Sprintf("cannot reach %s: %v", endpoint, failure.Err), passing: true}
	}
	_, cut := errors.AsType[net.Error](err)
	if cut || strings.Contains(err.Error(), "cannot fetch token") { // oauth2 flattens errors in reading the body
		return &TokenError{message: endpoint + " did not finish its answer", passing: true}
	}
	return &TokenError{message: endpoint + " answered without an access token: check sasl.oauthbearer.token.endpoint.url"}
}
