package secured

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// A TokenServer is an OAuth server for the client [User] with the secret
// [Password]. Its tokens are unsigned JWTs, which Kafka accepts by default.
type TokenServer struct {
	URL string
	// Issued counts the tokens given out.
	Issued atomic.Int64
	// Status, unless zero, is the answer to every request.
	Status atomic.Int64
}

// NewTokenServer serves tokens of the given lifetime on loopback, until the test ends.
func NewTokenServer(t testing.TB, lifetime time.Duration) *TokenServer {
	s := &TokenServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, escaped, _ := r.BasicAuth()
		secret, _ := url.QueryUnescape(escaped)
		switch status := int(s.Status.Load()); {
		case status != 0:
			w.WriteHeader(status)
		case id != User || secret != Password || r.FormValue("grant_type") != "client_credentials":
			w.WriteHeader(http.StatusUnauthorized)
			// Careless servers echo what they were sent.
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret+r.FormValue("client_secret"))
		default:
			fmt.Fprintf(w, `{"token_type":"bearer","access_token":%q}`, Token(s.Issued.Add(1), time.Now().Add(lifetime)))
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/token"
	return s
}

// Token returns an unsigned JWT for [User].
func Token(serial int64, expiry time.Time) string {
	claims := fmt.Sprintf(`{"sub":%q,"jti":"%d","exp":%.3f}`, User, serial, float64(expiry.UnixMilli())/1000)
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(claims)) + "."
}
