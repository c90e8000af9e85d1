// Package registrytest runs a Schema Registry on loopback, and makes it fail on demand.
package registrytest

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is franz-go's fake registry behind a server. It does not check compatibility.
type Registry struct {
	*srfake.Registry
	server   *httptest.Server
	status   atomic.Int32
	requests atomic.Int64
}

// Start runs a registry until the test ends.
func Start(t testing.TB, opts ...srfake.Option) *Registry {
	t.Helper()
	r := &Registry{Registry: srfake.NewRegistry(opts...)}
	r.server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

// URL is the value for schema.registry.url.
func (r *Registry) URL() string { return r.server.URL }

// Fail answers every request with an HTTP status, until Recover.
func (r *Registry) Fail(status int32) { r.status.Store(status) }

// Recover undoes Fail.
func (r *Registry) Recover() { r.status.Store(0) }

// Requests counts the requests so far, failed ones included.
func (r *Registry) Requests() int64 { return r.requests.Load() }

// Close stops the server, so that connections are refused.
func (r *Registry) Close() { r.server.Close() }

// ServeHTTP lets a test put the registry behind a server of its own, such as one with TLS.
func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	status := int(r.status.Load())
	r.requests.Add(1)
	if status != 0 {
		http.Error(w, http.StatusText(status), status)
		return
	}
	r.Handler().ServeHTTP(w, req)
}
