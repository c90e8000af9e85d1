package keystore

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

// PEM inside a .properties file has often lost its newlines, which
// [pem.Decode] needs.
var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
	pemBlank = regexp.MustCompile(`\s|\\[nr]`)
)

func decodePEM(data []byte, keyPassword *string) (contents, error) {
	var c contents
	blocks := pemBlock.FindAllStringSubmatch(string(data), -1)
	if len(blocks) != strings.Count(string(data), "-----BEGIN") {
		return c, errors.New("a PEM block has no END line; in a .properties file, end each of its lines with a backslash")
	}
	for i, block := range blocks {
		whole, label, body := block[0], block[1], block[2]
		isKey := strings.HasSuffix(label, "PRIVATE KEY")
		if label != "CERTIFICATE" && (!isKey || keyPassword == nil) {
			continue
		}
		der, err := base64.StdEncoding.DecodeString(pemBlank.ReplaceAllString(body, ""))
		switch {
		case isKey && strings.Contains(body, "DEK-Info:"):
			err = c.addKey(legacyKey(whole, *keyPassword))
		case err != nil:
			err = fmt.Errorf("PEM block %d is not valid base64", i+1)
		case label == "ENCRYPTED PRIVATE KEY":
			err = c.addKey(encryptedKey(der, *keyPassword))
		case isKey:
			err = c.addKey(plainKey(der))
		default:
			err = c.addCertificate(der)
		}
		if err != nil {
			return contents{}, err
		}
	}
	return c, nil
}

func (c *contents) addKey(key crypto.PrivateKey, err error) error {
	if err == nil {
		c.keys = append(c.keys, key)
	}
	return err
}

func plainKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the private key is damaged, or not RSA, ECDSA or Ed25519")
}

func encryptedKey(der []byte, password string) (key crypto.PrivateKey, err error) {
	if password == "" {
		return nil, ErrKeyPassword
	}
	if key, ok, err := decryptPKCS12Scheme(der, password); ok {
		return key, err
	}
	defer func() {
		// The library passes lengths from the file to crypto/cipher unchecked.
		if recover() != nil {
			key, err = nil, errors.New("the encrypted private key is damaged")
		}
	}()
	key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	switch {
	case err == nil:
		return key, nil
	case strings.Contains(err.Error(), "incorrect password"):
		return nil, ErrKeyPassword
	}
	return nil, fmt.Errorf("%w; encrypt the key again with openssl pkcs8 -topk8 -v2 aes256", err)
}

// legacyKey reads OpenSSL's traditional encryption, which librdkafka's guides use.
func legacyKey(text, password string) (crypto.PrivateKey, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("a key with a DEK-Info header must keep its line breaks; or convert it with openssl pkcs8 -topk8")
	}
	der, err := x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // The user's file is in this format.
	if err != nil {
		return nil, ErrKeyPassword
	}
	key, err := plainKey(der)
	if err != nil {
		return nil, ErrKeyPassword
	}
	return key, nil
}
