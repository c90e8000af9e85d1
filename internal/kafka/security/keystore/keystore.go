// Package keystore reads certificates and private keys from JKS, PKCS12 and PEM.
// It tells the formats apart by content, since a .jks file is often PKCS12.
package keystore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"software.sslmate.com/src/go-pkcs12"
)

// Errors that a caller can tie to the setting that holds the password.
var (
	ErrStorePassword = errors.New("the store's password is wrong or missing, or the file is damaged")
	ErrKeyPassword   = errors.New("the private key's password is wrong or missing")
)

// Certificates returns the certificates in a trust store. A JKS store may be
// read without its password, as in Java.
func Certificates(data []byte, password string) ([]*x509.Certificate, error) {
	c, err := decode(data, password, nil)
	if err == nil && len(c.certs) == 0 {
		err = errors.New("it holds no certificate")
	}
	return c.certs, err
}

// Identities returns each private key in a key store with its chain, leaf
// first. An empty keyPassword means the store's.
func Identities(data []byte, storePassword, keyPassword string) ([]tls.Certificate, error) {
	if keyPassword == "" {
		keyPassword = storePassword
	}
	c, err := decode(data, storePassword, &keyPassword)
	if err != nil {
		return nil, err
	}
	if len(c.keys) == 0 {
		return nil, errors.New("it holds no private key; is it a trust store?")
	}
	identities := make([]tls.Certificate, len(c.keys))
	for i, key := range c.keys {
		if identities[i], err = identity(key, c.certs); err != nil {
			return nil, err
		}
	}
	return identities, nil
}

type contents struct {
	keys  []crypto.PrivateKey
	certs []*x509.Certificate
}

func (c *contents) addCertificate(der []byte) error {
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return fmt.Errorf("certificate %d is invalid: %w", len(c.certs)+1, err)
	}
	c.certs = append(c.certs, cert)
	return nil
}

// decode skips private keys if keyPassword is nil.
func decode(data []byte, storePassword string, keyPassword *string) (contents, error) {
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return decodeJKS(data, storePassword, keyPassword)
	case bytes.HasPrefix(data, []byte{0xce, 0xce, 0xce, 0xce}):
		return contents{}, errors.New("JCEKS is not supported; convert it with keytool -importkeystore -deststoretype PKCS12")
	case bytes.Contains(data, []byte("-----BEGIN")):
		return decodePEM(data, keyPassword)
	case len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80: // a long ASN.1 sequence
		if certs, err := x509.ParseCertificates(data); err == nil {
			return contents{certs: certs}, nil
		}
		return decodePKCS12(data, storePassword)
	}
	return contents{}, errors.New("it is not JKS, PKCS12 or PEM")
}

func decodePKCS12(data []byte, password string) (contents, error) {
	if certs, err := pkcs12.DecodeTrustStore(data, password); err == nil {
		return contents{certs: certs}, nil
	}
	key, leaf, rest, err := pkcs12.DecodeChain(data, password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return contents{}, ErrStorePassword
	case err != nil:
		return contents{}, fmt.Errorf("%w (a PKCS12 store must hold either one key, under the store's password, "+
			"or certificates marked as trusted, as by keytool -importcert; JKS and PEM have no such limits)", err)
	}
	return contents{keys: []crypto.PrivateKey{key}, certs: append([]*x509.Certificate{leaf}, rest...)}, nil
}

// identity finds key's certificate and its issuers, in whatever order and among
// whatever others they were stored.
func identity(key crypto.PrivateKey, certs []*x509.Certificate) (tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return tls.Certificate{}, errors.New("the private key must be RSA, ECDSA or Ed25519")
	}
	i := slices.IndexFunc(certs, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return tls.Certificate{}, errors.New("no certificate matches the private key")
	}
	id := tls.Certificate{PrivateKey: key, Leaf: certs[i]}
	rest := slices.Clone(certs)
	for i >= 0 {
		last := rest[i]
		id.Certificate = append(id.Certificate, last.Raw)
		rest = slices.DeleteFunc(rest, last.Equal)
		i = slices.IndexFunc(rest, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) &&
				(len(c.SubjectKeyId) == 0 || len(last.AuthorityKeyId) == 0 || bytes.Equal(c.SubjectKeyId, last.AuthorityKeyId))
		})
	}
	return id, nil
}
