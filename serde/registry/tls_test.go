package registry_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde/registry"
)

func TestMutualTLSAndPasswordFromAPropertiesFile(t *testing.T) {
	server := httptest.NewUnstartedServer(registrytest.Start(t, srfake.WithAuth("Basic a2V5OnNlY3JldA==")))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	save := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return filepath.ToSlash(path)
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))})
	writeWith := func(properties string) error {
		cfg := must(config.New(config.File(save([]byte(properties)))))
		return writeError(users(must(registry.New(cfg, registry.Retries(0, 0)))), user{})
	}

	properties := "application.id=a\nbootstrap.servers=127.0.0.1:9092\nbasic.auth.user.info=key:secret\nschema.registry.url=" + server.URL
	requireOutage(t, writeWith(properties), "certificate")
	properties += "\nschema.registry.ssl.truststore.location=" + save(certificate)
	requireOutage(t, writeWith(properties), "cannot fetch the latest version")
	properties += "\nschema.registry.ssl.keystore.location=" + save(append(key, certificate...))
	require.NoError(t, writeWith(properties))
}

type withToken struct{}

func (withToken) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer fresh")
	return http.DefaultTransport.RoundTrip(req)
}

func TestOwnTransport(t *testing.T) {
	r := registrytest.Start(t, srfake.WithAuth("Bearer fresh"))
	assert.NoError(t, writeError(users(connect(t, r.URL(), nil, registry.Transport(withToken{}))), user{}))
}
