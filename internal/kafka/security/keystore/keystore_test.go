package keystore_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafka/security/keystore"
)

// read joins files that testdata/make.sh made.
func read(t testing.TB, names string) (data []byte) {
	for name := range strings.FieldsSeq(names) {
		b, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		data = append(data, b...)
	}
	return data
}

func requireClient(t *testing.T, data []byte, storePassword, keyPassword string) {
	t.Helper()
	want, err := tls.X509KeyPair(read(t, "cert.pem root.pem"), read(t, "key.pem"))
	require.NoError(t, err)
	got, err := keystore.Identities(data, storePassword, keyPassword)
	require.NoError(t, err)
	require.Len(t, got, 1)
	require.Equal(t, want.Certificate, got[0].Certificate)
	wantKey, _ := x509.MarshalPKCS8PrivateKey(want.PrivateKey)
	gotKey, err := x509.MarshalPKCS8PrivateKey(got[0].PrivateKey)
	require.NoError(t, err)
	require.Equal(t, wantKey, gotKey)
}

func TestEveryFormatGivesTheSameIdentity(t *testing.T) {
	for _, c := range []struct{ files, store, key string }{
		{"client.jks", "storepass", "keypass"},
		{"unicode.jks", "пароль", ""},
		{"pkcs12-inside.jks", "storepass", ""},
		{"openssl.p12", "storepass", "storepass"},
		{"java8.p12", "storepass", ""},
		{"key.pem cert.pem root.pem", "", ""},
		{"root.pem cert.pem root.pem key-sec1.pem", "", ""},
		{"key-traditional.pem cert.pem root.pem", "", "keypass"},
		{"key-pbes2.pem cert.pem root.pem", "", "keypass"},
		{"key-3des.pem cert.pem root.pem", "", "keypass"},
	} {
		t.Run(c.files, func(t *testing.T) { requireClient(t, read(t, c.files), c.store, c.key) })
	}
}

func TestPEMWithoutItsNewlines(t *testing.T) {
	for _, newline := range []string{"", " ", `\n`, "\r\n"} {
		requireClient(t, bytes.ReplaceAll(read(t, "key-pbes2.pem cert.pem root.pem"), []byte("\n"), []byte(newline)), "", "keypass")
	}
}

func TestTrustStores(t *testing.T) {
	root, err := keystore.Certificates(read(t, "root.pem"), "")
	require.NoError(t, err)
	require.Equal(t, "root", root[0].Subject.CommonName)
	for _, c := range []struct {
		data     []byte
		password string
	}{
		{read(t, "trust.jks"), "storepass"},
		{read(t, "trust.jks"), ""},
		{read(t, "trust.p12"), "storepass"},
		{read(t, "key-pbes2.pem root.pem"), ""},
		{root[0].Raw, ""},
	} {
		got, err := keystore.Certificates(c.data, c.password)
		require.NoError(t, err)
		require.Equal(t, root, got)
	}
	_, err = keystore.Certificates(read(t, "key.pem"), "")
	require.ErrorContains(t, err, "no certificate")
}

func TestFaultsAreNamed(t *testing.T) {
	store, key := keystore.ErrStorePassword.Error(), keystore.ErrKeyPassword.Error()
	for _, c := range []struct {
		data             []byte
		store, key, want string
	}{
		{read(t, "client.jks"), "wrong", "keypass", store},
		{read(t, "client.jks"), "storepass", "", key},
		{read(t, "openssl.p12"), "wrong", "", store},
		{read(t, "openssl.p12"), "", "", store},
		{read(t, "key-pbes2.pem cert.pem"), "", "", key},
		{read(t, "key-pbes2.pem cert.pem"), "", "wrong", key},
		{read(t, "key-3des.pem cert.pem"), "", "wrong", key},
		{read(t, "key-traditional.pem cert.pem"), "", "wrong", key},
		{read(t, "trust.jks"), "storepass", "", "no private key"},
		{read(t, "trust.p12"), "storepass", "", "no private key"},
		{read(t, "key.pem root.pem"), "", "", "no certificate matches"},
		{read(t, "key.pem cert.pem")[:400], "", "", "no END line"},
		{read(t, "client.jks")[:300], "", "keypass", "damaged"},
		{[]byte("hello"), "", "", "not JKS, PKCS12 or PEM"},
		{nil, "", "", "not JKS, PKCS12 or PEM"},
	} {
		_, err := keystore.Identities(c.data, c.store, c.key)
		require.ErrorContains(t, err, c.want)
	}
}

func FuzzIdentities(f *testing.F) {
	for _, files := range []string{"client.jks", "trust.jks", "key-3des.pem cert.pem", "key-pbes2.pem cert.pem", "key-traditional.pem cert.pem"} {
		f.Add(read(f, files))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		identities, err := keystore.Identities(data, "", "keypass")
		require.Equal(t, err == nil, len(identities) > 0)
		for _, id := range identities {
			require.Equal(t, id.Leaf.Raw, id.Certificate[0])
		}
	})
}
