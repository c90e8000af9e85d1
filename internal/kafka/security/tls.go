package security

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-go/freshet/internal/kafka/security/keystore"
)

// TLS gives the configuration for each new connection, from the files as they
// are at that moment. It is safe for concurrent use.
type TLS struct {
	settings Settings
	logger   *slog.Logger

	mu       sync.Mutex
	seen     material // the last that was read, whether or not it parsed
	lastWarn string
	current  *tls.Config
}

// NewTLS reads the stores that the ssl.* settings name. logger may be nil.
func NewTLS(s Settings, logger *slog.Logger) (*TLS, error) {
	if err := errors.Join(CheckTLS(s)...); err != nil {
		return nil, err
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	t := &TLS{settings: s, logger: logger}
	var err error
	if t.seen, err = readMaterial(s); err != nil {
		return nil, err
	}
	if t.current, err = parseConfig(s, t.seen); err != nil {
		return nil, err
	}
	return t, nil
}

// Config returns a new configuration for one connection. While the files are
// unreadable, as they are halfway through a rotation, the last good ones serve.
func (t *TLS) Config() *tls.Config {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.reload(); err != nil && err.Error() != t.lastWarn {
		t.lastWarn = err.Error()
		t.logger.Warn("cannot reload TLS files; using the previous ones", "error", err)
	}
	return t.current.Clone()
}

func (t *TLS) reload() error {
	m, err := readMaterial(t.settings)
	if err != nil || m == t.seen {
		return err
	}
	t.seen = m
	c, err := parseConfig(t.settings, m)
	if err == nil {
		t.current, t.lastWarn = c, ""
		t.logger.Info("reloaded TLS files")
	}
	return err
}

// Transport returns an HTTP transport that follows rotations. Through an HTTP
// proxy, it keeps the files as they are now.
func (t *TLS) Transport() *http.Transport {
	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		IdleConnTimeout: idleTimeout,
		TLSClientConfig: t.Config(),
		DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return (&tls.Dialer{Config: t.Config()}).DialContext(ctx, network, addr)
		},
	}
}

func parseConfig(s Settings, m material) (*tls.Config, error) {
	c, err := baseConfig(s)
	if err != nil {
		return nil, err
	}
	if m.trust != (part{}) {
		certs, err := keystore.Certificates([]byte(m.trust.data), s.String("ssl.truststore.password"))
		if err != nil {
			return nil, blame(m.trust.name, err, "ssl.truststore.password")
		}
		c.RootCAs = x509.NewCertPool()
		for _, cert := range certs {
			c.RootCAs.AddCert(cert)
		}
	}
	if m.key != (part{}) {
		name := m.key.name
		if m.chain != (part{}) {
			name += " with " + m.chain.name
		}
		c.Certificates, err = keystore.Identities([]byte(m.key.data+m.chain.data), s.String("ssl.keystore.password"), s.String("ssl.key.password"))
		if err != nil {
			return nil, blame(name, err, "ssl.keystore.password")
		}
		c.GetClientCertificate = chooseIdentity(c.Certificates)
	}

	switch {
	case s.String("enable.ssl.certificate.verification") == "false":
		c.InsecureSkipVerify = true
	case s.String("ssl.endpoint.identification.algorithm") != "https":
		// Go can only skip both checks, so the chain's is done here.
		c.InsecureSkipVerify, c.VerifyConnection = true, verifyChain(c.RootCAs)
	}
	return c, nil
}

func blame(name string, err error, storePasswordKey string) error {
	switch {
	case errors.Is(err, keystore.ErrStorePassword):
		return fmt.Errorf("%s: %w; check %s", name, err, storePasswordKey)
	case errors.Is(err, keystore.ErrKeyPassword):
		return fmt.Errorf("%s: %w; check ssl.key.password", name, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// chooseIdentity offers a certificate even if the server lists no issuer of it.
// Sending none would hide the mistake: a broker that merely requests a
// certificate would let the client in as ANONYMOUS.
func chooseIdentity(identities []tls.Certificate) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		i := slices.IndexFunc(identities, func(c tls.Certificate) bool { return request.SupportsCertificate(&c) == nil })
		return &identities[max(i, 0)], nil
	}
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		// crypto/tls has refused a server that sent no certificate.
		certs := state.PeerCertificates
		opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range certs[1:] {
			opts.Intermediates.AddCert(cert)
		}
		if _, err := certs[0].Verify(opts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: certs, Err: err}
		}
		return nil
	}
}

// baseConfig holds the versions and cipher suites.
func baseConfig(s Settings) (*tls.Config, error) {
	enabled := s.String("ssl.enabled.protocols")
	v12 := enabled == "" || strings.Contains(enabled, "TLSv1.2")
	v13 := (enabled == "" || strings.Contains(enabled, "TLSv1.3")) && s.String("ssl.protocol") != "TLSv1.2"

	c := &tls.Config{MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13}
	if names := strings.Fields(strings.ReplaceAll(s.String("ssl.cipher.suites"), ",", " ")); len(names) > 0 {
		listed13 := false
		for _, suite := range tls.CipherSuites() {
			switch {
			case !slices.Contains(names, suite.Name):
			case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
				listed13 = true
			default:
				c.CipherSuites = append(c.CipherSuites, suite.ID)
			}
		}
		v12, v13 = v12 && len(c.CipherSuites) > 0, v13 && listed13
	}
	switch {
	case !v12 && !v13:
		return nil, errors.New("ssl.enabled.protocols, ssl.protocol and ssl.cipher.suites leave nothing to offer: " +
			"allow TLSv1.2 or TLSv1.3, with a suite that Go deems secure, by its IANA name")
	case !v12:
		c.MinVersion = tls.VersionTLS13
	case !v13:
		c.MaxVersion = tls.VersionTLS12
	}
	return c, nil
}
