package conn_test

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

func TestSecuredKafka(t *testing.T) {
	b := secured.Start(t)
	_, err := b.Admin.CreateTopic(t.Context(), 1, 1, nil, "secured")
	require.NoError(t, err)

	scram, mutual := config.File(b.ScramFile(t, secured.User)), config.File(b.MutualFile(t))
	base := config.Map{"bootstrap.servers": b.SASLAddr, "security.protocol": "SASL_SSL", "ssl.truststore.certificates": b.Authority.ChainPEM()}
	password := func(mechanism, password string) config.Map {
		return config.Map{"sasl.mechanisms": mechanism, "sasl.username": secured.User, "sasl.password": password}
	}
	identity := func(id *secured.Identity) config.Map {
		return config.Map{"ssl.keystore.location": "", "ssl.keystore.key": id.KeyPEM(t), "ssl.keystore.certificate.chain": id.ChainPEM()}
	}
	tls12 := config.Map{"ssl.protocol": "TLSv1.2"}

	for name, sources := range map[string][]config.Source{
		"SCRAM-SHA-512 from a file": {scram},
		"SCRAM-SHA-256":             {base, password("SCRAM-SHA-256", secured.Password)},
		"PLAIN":                     {base, password("PLAIN", secured.Password)},
		"OAUTHBEARER":               {base, oauth(secured.NewTokenServer(t, time.Hour).URL, secured.Password)},
		"PKCS12 key from a file":    {mutual},
		"JKS key":                   {mutual, config.Map{"ssl.keystore.location": b.KeystoreJKS, "ssl.key.password": secured.KeyPassword}},
		"PEM key":                   {mutual, identity(b.Authority.Intermediate(t, "team").Issue(t, secured.User))},
		"TLS 1.2":                   {mutual, tls12},
	} {
		t.Run("accepts "+name, func(t *testing.T) {
			cfg := settings(t, sources...)
			for _, view := range clientViews(cfg) {
				require.NoError(t, ask(t, connect(t, view, conn.Env{})))
			}
			roundTrip(t, cfg, "secured", name)
		})
	}

	stranger := secured.NewAuthority(t, "stranger")
	expired := b.Authority.Issue(t, secured.User, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) })
	staleToken := write(t, "token", secured.Token(1, time.Now().Add(-time.Hour)))
	for name, c := range map[string]struct {
		want    string
		sources []config.Source
	}{
		"SCRAM password":       {"refused the login", []config.Source{base, password("SCRAM-SHA-512", wrongPassword)}},
		"PLAIN password":       {"refused the login", []config.Source{base, password("PLAIN", wrongPassword)}},
		"expired token":        {"token", []config.Source{base, oauth("file:///"+filepath.ToSlash(staleToken), "")}},
		"untrusted broker":     {"is not trusted", []config.Source{scram, config.Map{"ssl.truststore.location": write(t, "ca.pem", stranger.ChainPEM())}}},
		"no certificate":       {"client certificate", []config.Source{mutual, config.Map{"ssl.keystore.location": ""}}},
		"no certificate, 1.2":  {"client certificate", []config.Source{mutual, tls12, config.Map{"ssl.keystore.location": ""}}},
		"foreign certificate":  {`not "CN=stranger"`, []config.Source{mutual, identity(stranger.Issue(t, secured.User))}},
		"foreign, 1.2":         {`not "CN=stranger"`, []config.Source{mutual, tls12, identity(stranger.Issue(t, secured.User))}},
		"expired certificate":  {"which expired on", []config.Source{mutual, identity(expired)}},
		"TLS on an open port":  {"does not speak TLS", []config.Source{mutual, config.Map{"bootstrap.servers": b.OpenAddr}}},
		"plaintext to TLS":     {"expects TLS", []config.Source{config.Map{"bootstrap.servers": b.MutualAddr}}},
		"SASL on an open port": {"takes no SASL login", []config.Source{scram, config.Map{"bootstrap.servers": b.OpenAddr, "security.protocol": "SASL_PLAINTEXT"}}},
	} {
		t.Run("refuses "+name, func(t *testing.T) {
			requireRefusal(t, ask(t, connect(t, settings(t, c.sources...).Admin(), conn.Env{})), c.want)
		})
	}

	t.Run("every client", func(t *testing.T) {
		t.Run("SCRAM", func(t *testing.T) { useEveryClient(t, "secured", works, scram) })
		t.Run("mutual TLS", func(t *testing.T) { useEveryClient(t, "secured", works, mutual) })
		t.Run("wrong password", func(t *testing.T) {
			useEveryClient(t, "secured", failsAtOnce("refused the login"), base, password("SCRAM-SHA-512", wrongPassword))
		})
		t.Run("wrong certificate", func(t *testing.T) {
			useEveryClient(t, "secured", failsAtOnce("refused the client certificate"), mutual, identity(expired))
		})
	})

	t.Run("names a missing login", func(t *testing.T) {
		err := ask(t, connect(t, settings(t, base, config.Map{"security.protocol": "SSL"}).Admin(), conn.Env{}))
		requireRefusal(t, err, "requires a login, by ")
	})

	t.Run("outlives its tokens", func(t *testing.T) {
		server := secured.NewTokenServer(t, 5*time.Second)
		client := connect(t, settings(t, base, oauth(server.URL, secured.Password)).Admin(), conn.Env{})
		for deadline := time.Now().Add(time.Minute); server.Issued.Load() < 3; time.Sleep(100 * time.Millisecond) {
			require.NoError(t, ask(t, client))
			require.True(t, time.Now().Before(deadline), "the token was not renewed")
		}
	})

	t.Run("picks up a new certificate", func(t *testing.T) {
		path := write(t, "client.pem", expired.KeyPEM(t)+expired.ChainPEM())
		client := connect(t, settings(t, mutual, config.Map{"ssl.keystore.location": path}).Admin(), conn.Env{})
		requireRefusal(t, ask(t, client), "expired")
		renewed := b.Authority.Issue(t, secured.User)
		require.NoError(t, os.WriteFile(path, []byte(renewed.KeyPEM(t)+renewed.ChainPEM()), 0o600))
		require.NoError(t, ask(t, client))
	})

	t.Run("needs only the documented ACLs", func(t *testing.T) {
		limited := config.File(b.ScramFile(t, secured.LimitedUser))
		cfg := settings(t, limited)
		err := connect(t, cfg.Producer(), conn.Env{}, kgo.DisableIdempotentWrite()).ProduceSync(deadline(t), &kgo.Record{Topic: "secured"}).FirstErr()
		require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
		requireRefusal(t, err, "lacks an ACL on the topic")

		b.Allow(t, kadm.NewACLs().Topics("secured").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
		b.Allow(t, kadm.NewACLs().Groups("test").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
		b.Allow(t, kadm.NewACLs().TransactionalIDs("test-").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite))
		useEveryClient(t, "secured", works, limited)
	})
}

func oauth(endpoint, secret string) config.Map {
	return config.Map{
		"sasl.mechanism":                      "OAUTHBEARER",
		"sasl.oauthbearer.token.endpoint.url": endpoint,
		"sasl.jaas.config": fmt.Sprintf("org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "+
			"clientId=%q clientSecret=%q extension_logicalCluster='lkc-1';", secured.User, secret),
	}
}
