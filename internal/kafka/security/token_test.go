package security

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func tokens(t *testing.T, jaasOptions string, more mapSettings) *Tokens {
	t.Helper()
	s := mapSettings{
		"sasl.mechanism":             OAuthBearer,
		"sasl.login.read.timeout.ms": "60000",
		"sasl.jaas.config":           "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required " + jaasOptions + ";",
	}
	maps.Copy(s, more)
	login, err := ParseLogin(s)
	require.NoError(t, err)
	require.Empty(t, login.Ignored)
	source, err := login.Tokens(nil)
	require.NoError(t, err)
	return source
}

// inProcess serves without a socket, so that a test can run on a fake clock.
type inProcess http.HandlerFunc

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	h(w, r)
	return w.Result(), nil
}

func TestTokensAreRenewedEarlyAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := tokens(t, `clientId=id clientSecret=secret`, mapSettings{"sasl.oauthbearer.token.endpoint.url": "http://127.0.0.1:1/token"})
		issued, lifetime, down := 0, 100, false
		source.client.Transport = inProcess(func(w http.ResponseWriter, _ *http.Request) {
			if down {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			issued++
			fmt.Fprintf(w, `{"access_token":"t%d","expires_in":%d}`, issued, lifetime)
		})
		after := func(seconds int) string {
			time.Sleep(time.Duration(seconds) * time.Second)
			token, err := source.Token(t.Context())
			if err != nil {
				return err.Error()
			}
			return token
		}
		require.Equal(t, "t1", after(0))
		require.Equal(t, "t1", after(79))
		require.Equal(t, "t2", after(2))
		down = true
		require.Equal(t, "t2", after(96))
		require.Contains(t, after(2), "HTTP 502")
		down = false
		require.Contains(t, after(0), "HTTP 502", "the next request waits")
		require.Equal(t, "t3", after(1))

		lifetime = 2
		require.Contains(t, after(99), "waiting for a newer one")
	})
}

func TestATokenIsRenewedBetweenLoginsWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := tokens(t, `clientId=id clientSecret=secret`, mapSettings{"sasl.oauthbearer.token.endpoint.url": "http://127.0.0.1:1/token"})
		var requests atomic.Int64
		var down atomic.Bool
		source.client.Transport = inProcess(func(w http.ResponseWriter, _ *http.Request) {
			if n := requests.Add(1); down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else {
				fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, n)
			}
		})
		// logIn does so a hundred times a second, and returns the last outcome and the requests made.
		logIn := func(d time.Duration) (token string, made int64, err error) {
			before := requests.Load()
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				token, err = source.Token(t.Context())
			}
			return token, requests.Load() - before, err
		}
		stop, stopOther := source.KeepFresh(), source.KeepFresh()
		stopOther()
		_, _, _ = logIn(time.Second)
		time.Sleep(95 * time.Minute)
		require.EqualValues(t, 2, requests.Load(), "renewed after 48 minutes, with no login")

		down.Store(true)
		source.Forget("t1")
		token, made, err := logIn(80 * time.Second)
		require.NoError(t, err)
		require.Equal(t, "t2", token)
		require.InDelta(t, 12.5, made, 1.5, "it was due for 21 seconds, and each wait is within half of its mean")

		time.Sleep(time.Hour)
		_, made, err = logIn(20 * time.Second)
		require.ErrorContains(t, err, "HTTP 503")
		require.InDelta(t, 3, made, 2)

		down.Store(false)
		_, made, err = logIn(20 * time.Second)
		require.NoError(t, err)
		require.EqualValues(t, 1, made)

		stop()
		before := requests.Load()
		time.Sleep(2 * time.Hour)
		require.Equal(t, before, requests.Load())
	})
}

// slowEndpoint gives a token for each value that it receives, and is silent otherwise.
type slowEndpoint chan string

func (e slowEndpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case token := <-e:
		return inProcess(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":1000}`, token)
		}).RoundTrip(r)
	}
}

func TestASilentEndpointDoesNotQueueLogins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := tokens(t, `clientId=id clientSecret=secret`, mapSettings{"sasl.oauthbearer.token.endpoint.url": "http://127.0.0.1:1/token"})
		endpoint := make(slowEndpoint)
		source.client.Transport = endpoint
		login := func(ctx context.Context) <-chan string {
			result := make(chan string, 1)
			go func() {
				token, err := source.Token(ctx)
				if failure, ok := errors.AsType[*TokenError](err); ok && failure.Temporary() {
					token = "outage"
				}
				result <- token
			}()
			synctest.Wait()
			return result
		}

		began := time.Now()
		for _, result := range []<-chan string{login(t.Context()), login(t.Context()), login(t.Context())} {
			require.Equal(t, "outage", <-result)
		}
		// One attempt is two requests: with the secret in the header, and then in the body.
		require.Equal(t, 2*source.client.Timeout, time.Since(began), "logins share one attempt")

		time.Sleep(time.Second)
		asking, stopAsking := context.WithCancel(t.Context())
		waiting, stopWaiting := context.WithCancel(t.Context())
		began = time.Now()
		asker, waiter, patient := login(asking), login(waiting), login(t.Context())
		source.Forget("")
		stopWaiting()
		require.Equal(t, "outage", <-waiter)
		stopAsking()
		require.Equal(t, "outage", <-asker)
		endpoint <- "t1"
		require.Equal(t, "t1", <-patient, "it asks in place of the login that gave up")
		require.Zero(t, time.Since(began))

		time.Sleep(900 * time.Second)
		renewer := login(t.Context())
		require.Equal(t, "t1", <-login(t.Context()), "the old token serves during a renewal")
		endpoint <- "t2"
		require.Equal(t, "t2", <-renewer)
	})
}

func TestStrimziOptionsAndAPrivateEndpoint(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s %s %s %s"}`, id, secret, r.FormValue("scope"), r.FormValue("audience"))
	}))
	defer server.Close()
	options := fmt.Sprintf(`oauth.client.id=id oauth.client.secret=secret oauth.scope="a b" oauth.audience=kafka oauth.token.endpoint.uri=%q`, server.URL)

	_, err := tokens(t, options, nil).Token(t.Context())
	require.ErrorContains(t, err, "is not trusted")
	require.False(t, err.(*TokenError).Temporary()) //nolint:errorlint // Token promises the type.

	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	token, err := tokens(t, options+fmt.Sprintf(" oauth.ssl.truststore.location=%q", ca), nil).Token(t.Context())
	require.NoError(t, err)
	require.Equal(t, "id secret a b kafka", token)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	var followed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		followed.CompareAndSwap(false, r.URL.Path == "/elsewhere")
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	_, err := tokens(t, `clientId=id clientSecret=secret`, mapSettings{"sasl.oauthbearer.token.endpoint.url": server.URL + "?key=hunter2"}).Token(t.Context())
	require.ErrorContains(t, err, "HTTP 307")
	require.NotContains(t, err.Error(), "hunter2")
	require.False(t, followed.Load())
}

func TestATokenFileIsReadAtEachLogin(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	source := tokens(t, "", mapSettings{"sasl.oauthbearer.token.endpoint.url": "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/")})
	for _, want := range []string{"first", "second"} {
		require.NoError(t, os.WriteFile(path, []byte(want+"\n"), 0o600))
		got, err := source.Token(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}
