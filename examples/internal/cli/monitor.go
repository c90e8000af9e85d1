package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// tokenVariable holds the monitor's token. Instances need the same one to query each other.
const tokenVariable = "FRESHET_MONITOR_TOKEN"

// site is the server behind --http. A nil one, without that flag, does nothing.
type site struct {
	env      *Env
	listener net.Listener
	address  string // as others reach it
	server   *http.Server
}

// listen takes the port of --http, and makes it the default application.server.
func (e *Env) listen() (*site, error) {
	if e.http == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", e.http)
	if err != nil {
		return nil, fmt.Errorf("--http needs a free address, such as localhost:8080: %w", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	s := &site{env: e, listener: listener, address: net.JoinHostPort(host, strconv.Itoa(bound.Port))}
	e.defaults[config.ApplicationServer] = s.address
	return s, nil
}

func (s *site) serve(h http.Handler) {
	s.server = &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(s.env.Logger.Handler(), slog.LevelWarn)}
	go func() {
		if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.env.Logger.Error("--http is no longer served", "error", err)
		}
	}()
}

func (s *site) close() {
	if s == nil {
		return
	}
	if s.server != nil {
		_ = s.server.Close()
	}
	_ = s.listener.Close() // The server may not have taken it yet.
}

// monitor serves an app's monitor. A token that is made up here is shown once, and not logged.
func (s *site) monitor(app *streams.App) error {
	if s == nil {
		return nil
	}
	token, link := os.Getenv(tokenVariable), "http://"+s.address+"/"
	if token == "" {
		token = rand.Text()
		link += "#token=" + token
	}
	m, err := monitor.New(app, monitor.Token(token))
	if err != nil {
		return fmt.Errorf("%s: %w", tokenVariable, err)
	}
	s.serve(m)
	fmt.Fprintln(s.env.Stderr, "The live page is at", link)
	return nil
}

// Sample is one value of a metric: a counter if its name ends in _total, and otherwise a gauge.
type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Expose is --http for an example with no app: it serves /healthz, /readyz and /metrics until stop.
func (e *Env) Expose(ready func() bool, samples func() []Sample) (stop func(), err error) {
	s, err := e.listen()
	if s == nil {
		return func() {}, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(sampler(samples))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	for path, good := range map[string]func() bool{"/healthz": func() bool { return true }, "/readyz": ready} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if good() {
				fmt.Fprintln(w, "ok")
			} else {
				http.Error(w, "not ready", http.StatusServiceUnavailable)
			}
		})
	}
	s.serve(mux)
	fmt.Fprintf(e.Stderr, "Metrics are at http://%s/metrics\n", s.address)
	return s.close, nil
}

type sampler func() []Sample

func (sampler) Describe(chan<- *prometheus.Desc) {}

func (f sampler) Collect(out chan<- prometheus.Metric) {
	for _, s := range f() {
		desc, kind := prometheus.NewDesc(s.Name, "", nil, s.Labels), prometheus.GaugeValue
		if strings.HasSuffix(s.Name, "_total") {
			kind = prometheus.CounterValue
		}
		metric, err := prometheus.NewConstMetric(desc, kind, s.Value)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
}
