package secured

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// An Identity is a private key and its certificate. One from [NewAuthority] or
// [Identity.Intermediate] can issue others.
type Identity struct {
	Key     crypto.Signer
	Cert    *x509.Certificate
	Issuers []*x509.Certificate // nearest first, without the root
}

// NewAuthority returns a new root.
func NewAuthority(t testing.TB, name string) *Identity {
	t.Helper()
	root := &Identity{Key: newKey(t)}
	root.Cert = root.sign(t, root.Key.Public(), name, asAuthority)
	return root
}

// Intermediate returns an authority below this one.
func (a *Identity) Intermediate(t testing.TB, name string) *Identity {
	t.Helper()
	return a.Issue(t, name, asAuthority)
}

// Issue returns an identity for a client, or for a server at 127.0.0.1. Each
// edit changes the certificate before it is signed.
func (a *Identity) Issue(t testing.TB, name string, edits ...func(*x509.Certificate)) *Identity {
	t.Helper()
	id := &Identity{Key: newKey(t)}
	id.Cert = a.sign(t, id.Key.Public(), name, edits...)
	if a.Cert.CheckSignatureFrom(a.Cert) != nil {
		id.Issuers = append([]*x509.Certificate{a.Cert}, a.Issuers...)
	}
	return id
}

func asAuthority(c *x509.Certificate) {
	c.IsCA, c.KeyUsage, c.ExtKeyUsage, c.IPAddresses = true, x509.KeyUsageCertSign, nil, nil
}

func newKey(t testing.TB) crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func (a *Identity) sign(t testing.TB, public crypto.PublicKey, name string, edits ...func(*x509.Certificate)) *x509.Certificate {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-48 * time.Hour),
		NotAfter:              time.Now().Add(48 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		BasicConstraintsValid: true,
	}
	for _, edit := range edits {
		edit(template)
	}
	parent := a.Cert
	if parent == nil {
		parent = template
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, a.Key)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return cert
}

// ChainPEM returns the certificate and its issuers.
func (a *Identity) ChainPEM() string {
	var text []byte
	for _, der := range a.TLS().Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return string(text)
}

// KeyPEM returns the key as unencrypted PKCS#8.
func (a *Identity) KeyPEM(t testing.TB) string {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(a.Key)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// TLS returns the identity in the form of crypto/tls.
func (a *Identity) TLS() tls.Certificate {
	c := tls.Certificate{PrivateKey: a.Key, Leaf: a.Cert, Certificate: [][]byte{a.Cert.Raw}}
	for _, issuer := range a.Issuers {
		c.Certificate = append(c.Certificate, issuer.Raw)
	}
	return c
}

// Pool returns a pool that trusts this authority alone.
func (a *Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Cert)
	return pool
}
