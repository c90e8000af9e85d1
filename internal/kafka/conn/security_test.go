package conn_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

func serving(id *secured.Identity, clients *x509.CertPool) kfake.Opt {
	c := &tls.Config{Certificates: []tls.Certificate{id.TLS()}, ClientCAs: clients}
	if clients != nil {
		c.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return kfake.TLS(c)
}

func TestPasswords(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			_, brokers := fake(t, serving(ca.Issue(t, "broker"), nil), kfake.EnableSASL(), kfake.Superuser(mechanism, "u", secured.Password))
			base := config.Map{"security.protocol": "sasl_ssl", "sasl.mechanism": mechanism, "ssl.ca.location": write(t, "ca.pem", ca.ChainPEM())}

			cfg := settings(t, brokers, base, config.Map{
				"sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required username='u' password='" + secured.Password + "';",
			})
			for _, view := range clientViews(cfg) {
				require.NoError(t, ask(t, connect(t, view, conn.Env{})))
			}
			roundTrip(t, cfg, "topic", "hello")

			// The embedded broker hangs up on a wrong password, where Kafka answers.
			cfg = settings(t, brokers, base, config.Map{"sasl.username": "u", "sasl.password": wrongPassword})
			requireRefusal(t, ask(t, connect(t, cfg.Admin(), conn.Env{})), "check the user and password")
		})
	}
}

func TestARestartDuringLoginIsNoRefusal(t *testing.T) {
	cluster, brokers := fake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	var logins atomic.Int64
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, errors.New("hang up"), logins.Add(1)%3 != 0
	})
	client := connect(t, settings(t, brokers).Admin(), conn.Env{SASL: plain.Auth{User: "u", Pass: "p"}.AsMechanism()})
	for logins.Load() < 6 { // the seed's connection, then the discovered broker's
		require.NoError(t, ask(t, client))
	}
}

func TestServerCertificates(t *testing.T) {
	ca, stranger := secured.NewAuthority(t, "root"), secured.NewAuthority(t, "stranger")
	elsewhere := func(c *x509.Certificate) { c.IPAddresses, c.DNSNames = nil, []string{"kafka.example"} }
	expired := func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }
	anyName := config.Map{"ssl.endpoint.identification.algorithm": ""}
	for name, c := range map[string]struct {
		server   *secured.Identity
		settings config.Map
		refusal  string
	}{
		"trusted":               {ca.Intermediate(t, "team").Issue(t, "b"), nil, ""},
		"other issuer":          {stranger.Issue(t, "b"), nil, `not trusted: put the certificate of its issuer "CN=stranger"`},
		"other name":            {ca.Issue(t, "b", elsewhere), nil, "another host name"},
		"expired":               {ca.Issue(t, "b", expired), nil, "has expired"},
		"any name":              {ca.Intermediate(t, "team").Issue(t, "b", elsewhere), anyName, ""},
		"any name, bad chain":   {stranger.Issue(t, "b"), anyName, "not trusted"},
		"no verification":       {stranger.Issue(t, "b"), config.Map{"enable.ssl.certificate.verification": false}, ""},
		"no cipher suite suits": {ca.Issue(t, "b"), config.Map{"ssl.cipher.suites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}, "ssl.cipher.suites"},
	} {
		t.Run(name, func(t *testing.T) {
			_, brokers := fake(t, serving(c.server, nil))
			cfg := settings(t, brokers, c.settings, config.Map{"security.protocol": "SSL", "ssl.truststore.certificates": ca.ChainPEM()})
			if err := ask(t, connect(t, cfg.Admin(), conn.Env{})); c.refusal == "" {
				require.NoError(t, err)
			} else {
				requireRefusal(t, err, c.refusal)
			}
		})
	}
}

func TestInlinePEMInAFile(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	id := ca.Intermediate(t, "team").Issue(t, "client")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), ca.Pool()))
	for _, newline := range []string{`\n`, "\\\n  ", " "} {
		inline := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", newline) + "\n" }
		path := write(t, "client.properties", "security.protocol=SSL\nssl.keystore.type=PEM\n"+
			"ssl.keystore.key="+inline(id.KeyPEM(t))+
			"ssl.keystore.certificate.chain="+inline(id.ChainPEM())+
			"ssl.truststore.certificates="+inline(secured.NewAuthority(t, "other").ChainPEM()+ca.ChainPEM()))
		require.NoError(t, ask(t, connect(t, settings(t, brokers, config.File(path)).Admin(), conn.Env{})))
	}
}

func TestRotatedFilesServeTheNextConnection(t *testing.T) {
	ca, old := secured.NewAuthority(t, "root"), secured.NewAuthority(t, "old root")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), ca.Pool()))
	before, after := old.Issue(t, "client"), ca.Issue(t, "client")
	trust, key, cert := write(t, "ca.pem", old.ChainPEM()), write(t, "key.pem", before.KeyPEM(t)), write(t, "cert.pem", before.ChainPEM())
	rewrite := func(path, content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o600)) }
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })

	cfg := settings(t, brokers, config.Map{
		"security.protocol": "SSL", "ssl.ca.location": filepath.Dir(trust), "ssl.key.location": key, "ssl.certificate.location": cert,
	})
	client := connect(t, cfg.Admin(), conn.Env{Logger: slog.New(slog.NewTextHandler(log, nil))})
	requireRefusal(t, ask(t, client), "not trusted")

	rewrite(trust, ca.ChainPEM())
	requireRefusal(t, ask(t, client), `not "CN=old root"`)

	rewrite(key, after.KeyPEM(t)) // Halfway, the old pair still serves.
	requireRefusal(t, ask(t, client), `not "CN=old root"`)
	logged, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	require.Contains(t, string(logged), "no certificate matches the private key")

	rewrite(cert, after.ChainPEM())
	require.NoError(t, ask(t, client))
}

func TestMissingClientCertificate(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), ca.Pool()))
	cfg := settings(t, brokers, config.Map{"security.protocol": "SSL", "ssl.ca.pem": ca.ChainPEM()})
	requireRefusal(t, ask(t, connect(t, cfg.Admin(), conn.Env{})), "requires a client certificate")
}

func TestAHangUpInTheHandshakeIsAnOutage(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	cfg := settings(t, config.Map{"bootstrap.servers": listener.Addr().String(), "security.protocol": "SSL", "retries": 1})
	err = ask(t, connect(t, cfg.Admin(), conn.Env{}))
	require.True(t, conn.Retriable(err), "%v", err)
}

func TestOptionsReplaceSettings(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), nil), kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	cfg := settings(t, brokers, config.Map{"security.protocol": "SASL_SSL", "sasl.mechanism": "AWS_MSK_IAM", "ssl.truststore.location": "absent.jks"})

	_, err := conn.NewClient(cfg.Admin(), conn.Env{}, "")
	requireRefusal(t, err, "with the SASL option")
	require.ErrorContains(t, err, "ssl.truststore.location: open absent.jks")

	env := conn.Env{TLS: &tls.Config{RootCAs: ca.Pool()}, SASL: plain.Auth{User: "u", Pass: "p"}.AsMechanism()}
	bypass := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("dialled without TLS") })
	require.NoError(t, ask(t, connect(t, cfg.Admin(), env, bypass)))
}

// acceptTokens makes the embedded broker take any token, unless told to refuse.
// It sends each login's first message to the channel.
func acceptTokens(cluster *kfake.Cluster, refuse *atomic.Bool) <-chan string {
	logins := make(chan string, 100)
	cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if message := string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes); message == "\x01" {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		} else if logins <- message; refuse.Load() {
			response.SASLAuthBytes = []byte(`{"status":"invalid_token"}`)
		}
		return response, nil, true
	})
	return logins
}

func TestOAuth(t *testing.T) {
	cluster, brokers := fake(t)
	var refuse atomic.Bool
	logins := acceptTokens(cluster, &refuse)
	server := secured.NewTokenServer(t, time.Hour)
	login := func(secret string) *kgo.Client {
		base := config.Map{"security.protocol": "SASL_PLAINTEXT", "retries": 1}
		return connect(t, settings(t, brokers, base, oauth(server.URL, secret)).Admin(), conn.Env{})
	}

	requireRefusal(t, ask(t, login(wrongPassword)), "HTTP 401 (invalid_client): check the client's id and secret")

	client := login(secured.Password)
	server.Status.Store(503)
	err := ask(t, client)
	require.True(t, conn.Retriable(err), "%v", err)
	server.Status.Store(0)

	refuse.Store(true)
	require.Eventually(t, func() bool { err = ask(t, client); return !conn.Retriable(err) }, time.Minute, 20*time.Millisecond)
	requireRefusal(t, err, "refused the login")
	refused := <-logins
	require.Contains(t, refused, "\x01logicalCluster=lkc-1\x01")

	refuse.Store(false)
	require.NoError(t, ask(t, client))
	require.NotEqual(t, refused, <-logins, "a refused token was offered again")
}

func TestAKeyPastedAsAPathIsNotShown(t *testing.T) {
	pasted := "MII" + strings.Repeat("hunter2", 10)
	cfg := settings(t, config.Map{"bootstrap.servers": "127.0.0.1:1", "security.protocol": "SSL", "ssl.keystore.location": pasted})
	_, err := conn.NewClient(cfg.Admin(), conn.Env{}, "")
	require.ErrorContains(t, err, "ssl.keystore.location must be a path, but holds base64")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestTLSRunsOverTheGivenDialer(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), nil))
	var dials atomic.Int32
	env := conn.Env{TLS: &tls.Config{RootCAs: ca.Pool()}, Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	require.NoError(t, ask(t, connect(t, settings(t, brokers).Admin(), env)))
	require.Positive(t, dials.Load())
}
