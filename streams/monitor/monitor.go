package monitor

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/runtime/engine"
	"github.com/freshet-go/freshet/streams"
)

// policy lets the page load only its own files, and makes the browser refuse any markup from a string.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Monitor is the [http.Handler] of one app.
type Monitor struct {
	view *engine.View
	app  string
	// boot is new for each monitor, and topology is a digest of the graph.
	boot, topology string
	*watch
	options
	peers   *peers
	replays *replayGuard
	routes  map[string]route
}

type route struct {
	method  string
	guarded bool
	serve   http.HandlerFunc
}

type options struct {
	// bearer returns the Authorization header. As a function, it cannot be printed by accident.
	bearer    func() string
	sign      signer
	authorize func(*http.Request) bool
	prefix    string
	tls       *tls.Config
	decoders  map[string]decoder
}

// Option adjusts [New].
type Option struct{ apply func(*options) error }

// Token admits requests with the header "Authorization: Bearer token". Instances sign their queries
// and answers with it, and never send it. Give every instance the same long random one. Unless
// [PeerTLS] is given too, the stores' contents cross the network unencrypted.
func Token(token string) Option {
	return Option{func(o *options) error {
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return errors.New("the token must be printable ASCII without spaces, and not empty: if it is from a file, trim its newline")
		}
		o.bearer, o.sign = func() string { return "Bearer " + token }, newSigner(token)
		return nil
	}}
}

// Authorize admits the requests for which allow returns true, beside any with the [Token]. Without
// a token it must also admit the other instances, as by their certificates under [PeerTLS].
func Authorize(allow func(*http.Request) bool) Option {
	return Option{func(o *options) error {
		if o.authorize = allow; allow == nil {
			return errors.New("the function given to Authorize is nil")
		}
		return nil
	}}
}

// Prefix is the path under which every instance serves its monitor, such as "/freshet". Requests
// may come with it or, as through [http.StripPrefix], without.
func Prefix(prefix string) Option {
	return Option{func(o *options) error {
		if o.prefix = strings.TrimSuffix(prefix, "/"); o.prefix != "" && (o.prefix != path.Clean("/"+prefix) || o.prefix == "/") {
			return fmt.Errorf("the prefix %q must be a plain path that starts with a slash", prefix)
		}
		return nil
	}}
}

// PeerTLS makes this instance call the others by HTTPS. Nil trusts the system's authorities.
func PeerTLS(c *tls.Config) Option {
	return Option{func(o *options) error {
		if o.tls = c.Clone(); c == nil {
			o.tls = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		return nil
	}}
}

// New returns the app's monitor. With [Token] or [Authorize], the app's queries can from now on
// reach its other instances. It may be called before or after the app starts. While the app runs,
// the monitor pings its brokers and asks its other instances for their figures.
func New(app *streams.App, opts ...Option) (*Monitor, error) {
	if app == nil {
		return nil, errors.New("monitor.New needs an app")
	}
	return newMonitor(bridge.View(app), opts)
}

func newMonitor(e *engine.View, opts []Option) (*Monitor, error) {
	m := &Monitor{view: e, replays: newReplayGuard(), app: e.Config.Streams().String(config.ApplicationID), options: options{decoders: map[string]decoder{}}}
	m.boot, m.topology, m.watch = rand.Text(), digest([]byte(e.Graph.Text())), &watch{ended: make(chan struct{})}
	var errs []error
	for _, o := range opts {
		if o.apply != nil {
			errs = append(errs, o.apply(&m.options))
		}
	}
	for name := range m.decoders {
		if spec, _ := e.Graph.Store(name); spec == nil {
			errs = append(errs, fmt.Errorf("the store %q, given to Decode, is not in the app's topology", name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("monitor: %w", err)
	}
	if m.peers = newPeers(&m.options); m.unlockable() {
		e.Queries.Connect(m.peers.query)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	open := func(serve http.HandlerFunc) route { return route{http.MethodGet, false, serve} }
	polled := func(serve func(w http.ResponseWriter, unlocked bool)) route {
		return open(func(w http.ResponseWriter, r *http.Request) {
			unlocked := m.admits(r)
			m.surveys.notePoll(unlocked)
			serve(w, unlocked)
		})
	}
	m.routes = map[string]route{
		"/healthz":       open(m.serveHealth),
		"/readyz":        open(m.serveReadiness),
		"/metrics":       open(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP),
		"/api/about":     open(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, m.about()) }),
		"/api/status":    polled(func(w http.ResponseWriter, unlocked bool) { writeJSON(w, m.status(unlocked)) }),
		"/api/app":       polled(func(w http.ResponseWriter, unlocked bool) { writeJSON(w, m.wholeApp(unlocked)) }),
		"/api/history":   open(m.serveHistory),
		"/api/end":       open(m.serveEnd),
		"/api/instances": open(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, m.instances()) }),
		"/api/entries":   {http.MethodGet, true, m.browse},
		tasksPath:        open(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, m.report(new(m.moment()), false)) }),
		queryPath:        {http.MethodPost, true, func(w http.ResponseWriter, r *http.Request) { m.answer(w, r, queryPath, m.runQuery) }},
		reportPath:       {http.MethodPost, true, func(w http.ResponseWriter, r *http.Request) { m.answer(w, r, reportPath, m.runReport) }},
	}
	if err := addPage(m.routes); err != nil {
		return nil, fmt.Errorf("monitor: %w", err)
	}
	e.Watch(m.follow)
	return m, nil
}

// Close drops the idle connections to other instances. They also close by themselves, after a minute.
func (m *Monitor) Close() { m.peers.transport.CloseIdleConnections() }

// ServeHTTP implements [http.Handler].
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	name := m.routeName(r.URL.Path)
	switch route, known := m.routes[name]; {
	case !known:
		http.NotFound(w, r)
	case r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet):
		h.Set("Allow", route.method)
		http.Error(w, "use "+route.method, http.StatusMethodNotAllowed)
	case route.guarded && !m.unlockable():
		http.Error(w, "store contents are not served: pass monitor.Token or monitor.Authorize to monitor.New", http.StatusForbidden)
	case route.guarded && !m.admits(r) && !m.signed(r, name):
		h["Www-Authenticate"] = []string{"Bearer", peerScheme}
		http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
	case name == "/" && lastSegment(r) != "":
		// The page's links are relative, so its address must end with a slash.
		h.Set("Location", "./"+lastSegment(r)+"/")
		w.WriteHeader(http.StatusFound)
	default:
		route.serve(w, r)
	}
}

func (m *Monitor) routeName(requested string) string {
	rooted := func(p string) string { return "/" + strings.TrimPrefix(p, "/") }
	if rest, ok := strings.CutPrefix(requested, m.prefix); ok && m.routes[rooted(rest)].serve != nil {
		return rooted(rest)
	}
	return rooted(requested)
}

// lastSegment returns what follows the last slash of the path as the client sent it.
func lastSegment(r *http.Request) string {
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		u = r.URL
	}
	_, last := path.Split(u.EscapedPath())
	return last
}

func (o *options) unlockable() bool { return o.bearer != nil || o.authorize != nil }

func (o *options) admits(r *http.Request) bool {
	if o.bearer != nil {
		// Hashes have one length, so the time tells nothing of the token's.
		got, want := sha256.Sum256([]byte(r.Header.Get("Authorization"))), sha256.Sum256([]byte(o.bearer()))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return true
		}
	}
	return o.authorize != nil && o.authorize(r)
}

func (o *options) signed(r *http.Request, route string) bool {
	_, ok := o.sign.proofOf(r, route)
	return ok
}

func writeJSON[T any](w http.ResponseWriter, v T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // It fails only if the client has gone.
}
