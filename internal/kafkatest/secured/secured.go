// Package secured starts a real Kafka broker that demands a login or a client
// certificate, and makes the certificates, stores and tokens that tests need.
package secured

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

const (
	// User may do everything, whether it logs in or shows a certificate.
	User = "app"
	// LimitedUser may do only what [Broker.Allow] grants. It logs in with SCRAM.
	LimitedUser = "limited"
	// Password is both users', and opens the stores. It has characters that a
	// careless JAAS or URL parser trips over.
	Password = "s3cret; pass+word"
	// KeyPassword opens the key inside [Broker.KeystoreJKS].
	KeyPassword = "key-s3cret"
)

// A Broker is one node with an authorizer and three listeners.
type Broker struct {
	// OpenAddr is a plaintext listener with full rights, for setting a test up and checking it.
	OpenAddr string
	// SASLAddr is a SASL_SSL listener for PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and
	// OAUTHBEARER. A session ends after five seconds, or with its token.
	SASLAddr string
	// MutualAddr is an SSL listener that requires a client certificate.
	MutualAddr string

	// Authority issued the broker's certificate, and is the one that it trusts.
	Authority *Identity
	// Paths of stores that keytool made. The key stores identify [User].
	TruststoreJKS, TruststorePKCS12, KeystoreJKS, KeystorePKCS12 string
	// Admin is connected to OpenAddr.
	Admin *kadm.Client

	dir string
}

// Start starts a broker that stops with the test. It skips the test unless
// FRESHET_TEST_KAFKA is set.
func Start(t *testing.T) *Broker {
	t.Helper()
	if os.Getenv("FRESHET_TEST_KAFKA") == "" {
		t.Skip("set FRESHET_TEST_KAFKA=1 to run on real Kafka")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	b := &Broker{Authority: NewAuthority(t, "test root"), dir: t.TempDir()}
	root := b.write(t, "root.pem", b.Authority.ChainPEM())
	b.makeStores(ctx, t, root)

	server := b.Authority.Issue(t, "broker")
	const sasl, modules = "listener.name.login.", "org.apache.kafka.common.security."
	options := apache.Options{
		Listeners: map[string]string{"LOGIN": "SASL_SSL", "MUTUAL": "SSL"},
		Properties: map[string]string{
			"ssl.keystore.type":                    "PEM",
			"ssl.keystore.location":                b.write(t, "broker.pem", server.KeyPEM(t)+server.ChainPEM()),
			"ssl.truststore.type":                  "PEM",
			"ssl.truststore.location":              root,
			"listener.name.mutual.ssl.client.auth": "required",

			"sasl.enabled.mechanisms":               "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"connections.max.reauth.ms":             "5000",
			sasl + "plain.sasl.jaas.config":         fmt.Sprintf("%splain.PlainLoginModule required user_%s=%q;", modules, User, Password),
			sasl + "scram-sha-256.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			sasl + "scram-sha-512.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			sasl + "oauthbearer.sasl.jaas.config":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,

			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS;User:" + User + ";User:CN=" + User,
		},
	}
	for _, user := range []string{User, LimitedUser} {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			options.FormatArgs = append(options.FormatArgs, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user, Password))
		}
	}
	cluster, err := apache.Start(ctx, options)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	b.OpenAddr, b.SASLAddr, b.MutualAddr = cluster.Addr(), cluster.ListenerAddr("LOGIN"), cluster.ListenerAddr("MUTUAL")

	b.Admin, err = kadm.NewOptClient(kgo.SeedBrokers(b.OpenAddr))
	require.NoError(t, err)
	t.Cleanup(b.Admin.Close)
	return b
}

// makeStores follows the usual recipe: a key pair, a signing request, then the
// root and the signed certificate imported into the same store.
func (b *Broker) makeStores(ctx context.Context, t *testing.T, root string) {
	jdk, err := apache.JDK()
	require.NoError(t, err)
	keytool := func(words string, args ...string) []byte {
		cmd := exec.CommandContext(ctx, filepath.Join(jdk, "bin", "keytool"), append(strings.Fields(words+" -J-XX:TieredStopAtLevel=1"), args...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		require.NoError(t, err, "keytool %s: %s%s", words, out, &stderr)
		return out
	}
	in := func(store string) []string { return []string{"-keystore", store, "-storepass", Password} }
	b.TruststoreJKS, b.TruststorePKCS12 = filepath.Join(b.dir, "trust.jks"), filepath.Join(b.dir, "trust.p12")
	b.KeystoreJKS, b.KeystorePKCS12 = filepath.Join(b.dir, "client.jks"), filepath.Join(b.dir, "client.p12")

	keytool("-genkeypair -storetype PKCS12 -keyalg RSA -keysize 2048 -alias client -dname CN="+User, in(b.KeystorePKCS12)...)
	block, _ := pem.Decode(keytool("-certreq -alias client", in(b.KeystorePKCS12)...))
	require.NotNil(t, block)
	request, err := x509.ParseCertificateRequest(block.Bytes)
	require.NoError(t, err)
	signed := b.write(t, "client.der", string(b.Authority.sign(t, request.PublicKey, User).Raw))

	keytool("-importcert -noprompt -alias root", append(in(b.KeystorePKCS12), "-file", root)...)
	keytool("-importcert -noprompt -alias client", append(in(b.KeystorePKCS12), "-file", signed)...)
	keytool("-importkeystore -srcalias client -deststoretype JKS", "-srckeystore", b.KeystorePKCS12, "-srcstorepass", Password,
		"-destkeystore", b.KeystoreJKS, "-deststorepass", Password, "-destkeypass", KeyPassword)
	keytool("-importcert -noprompt -alias root -storetype JKS", append(in(b.TruststoreJKS), "-file", root)...)
	keytool("-importcert -noprompt -alias root -storetype PKCS12", append(in(b.TruststorePKCS12), "-file", root)...)
}

// ScramFile returns the path of a client.properties for SASL_SSL with
// SCRAM-SHA-512, as user, with any further lines.
func (b *Broker) ScramFile(t *testing.T, user string, lines ...string) string {
	t.Helper()
	return b.properties(t, lines,
		"bootstrap.servers="+b.SASLAddr,
		"security.protocol=SASL_SSL",
		"sasl.mechanism=SCRAM-SHA-512",
		fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username=%q \\\n  password=%q;", user, Password),
		"ssl.truststore.location="+filepath.ToSlash(b.TruststorePKCS12),
		"ssl.truststore.password="+Password)
}

// MutualFile returns the path of a client.properties for mutual TLS, with a
// PKCS12 key store, a JKS trust store and any further lines.
func (b *Broker) MutualFile(t *testing.T, lines ...string) string {
	t.Helper()
	return b.properties(t, lines,
		"bootstrap.servers="+b.MutualAddr,
		"security.protocol=SSL",
		"ssl.keystore.location="+filepath.ToSlash(b.KeystorePKCS12),
		"ssl.keystore.password="+Password,
		"ssl.truststore.location="+filepath.ToSlash(b.TruststoreJKS),
		"ssl.truststore.password="+Password)
}

func (b *Broker) properties(t *testing.T, last []string, first ...string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(append(first, last...), "\n")+"\n"), 0o600))
	return path
}

func (b *Broker) write(t *testing.T, name, content string) string {
	path := filepath.Join(b.dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Allow grants [LimitedUser] the operations on the resources in acls, and waits
// until the broker enforces that.
func (b *Broker) Allow(t *testing.T, acls *kadm.ACLBuilder) {
	t.Helper()
	acls = acls.Allow("User:" + LimitedUser).AllowHosts("*")
	created, err := b.Admin.CreateACLs(t.Context(), acls)
	require.NoError(t, err)
	for _, c := range created {
		require.NoError(t, c.Err)
	}
	require.Eventually(t, func() bool {
		found, err := b.Admin.DescribeACLs(t.Context(), acls)
		for _, f := range found {
			if len(f.Described) == 0 {
				return false
			}
		}
		return err == nil
	}, time.Minute, 20*time.Millisecond)
}
