package keystore

import (
	"bytes"
	"crypto"
	"crypto/sha1"
	"crypto/subtle"
	"encoding/asn1"
	"errors"
	"slices"

	"golang.org/x/crypto/cryptobyte"
)

// JKS, big-endian:
//
//	magic, u32 version (2), u32 count, entries, SHA-1(password, "Mighty Aphrodite", all before)
//	entry:       u32 tag, u16-sized alias, u64 time, then
//	  tag 1:     u32-sized protected key, u32 count, certificates
//	  tag 2:     one certificate
//	certificate: u16-sized type, u32-sized DER
//
// Passwords are UTF-16. The Go library for the format cannot read a store
// without its password or with one beyond Latin-1, and trusts its lengths.
var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

const (
	jksKeyEntry  = 1
	jksCertEntry = 2
)

var errDamagedJKS = errors.New("the JKS file is damaged; was it copied as text?")

func digest(parts ...[]byte) []byte {
	sum := sha1.Sum(slices.Concat(parts...))
	return sum[:]
}

func decodeJKS(data []byte, storePassword string, keyPassword *string) (contents, error) {
	if len(data) < len(jksMagic)+sha1.Size {
		return contents{}, errDamagedJKS
	}
	body, sum := data[:len(data)-sha1.Size], data[len(data)-sha1.Size:]
	if storePassword != "" && !bytes.Equal(sum, digest(utf16BE(storePassword), []byte("Mighty Aphrodite"), body)) {
		return contents{}, ErrStorePassword
	}
	protected, certs, ok := splitJKS(body[len(jksMagic):])
	if !ok {
		return contents{}, errDamagedJKS
	}
	var c contents
	for _, der := range certs {
		if err := c.addCertificate(der); err != nil {
			return contents{}, err
		}
	}
	for _, der := range protected {
		if keyPassword != nil {
			if err := c.addKey(recoverKey(der, utf16BE(*keyPassword))); err != nil {
				return contents{}, err
			}
		}
	}
	return c, nil
}

func splitJKS(s cryptobyte.String) (keys, certs [][]byte, ok bool) {
	var ignored cryptobyte.String
	readSized := func(into *[][]byte) bool {
		var size uint32
		var b []byte
		ok := s.ReadUint32(&size) && s.ReadBytes(&b, int(size))
		*into = append(*into, b)
		return ok
	}
	var version, entries uint32
	if !s.ReadUint32(&version) || version != 2 || !s.ReadUint32(&entries) {
		return nil, nil, false
	}
	for range entries {
		var tag uint32
		if !s.ReadUint32(&tag) || !s.ReadUint16LengthPrefixed(&ignored) || !s.Skip(8) {
			return nil, nil, false
		}
		chain := uint32(1)
		if tag != jksCertEntry && (tag != jksKeyEntry || !readSized(&keys) || !s.ReadUint32(&chain)) {
			return nil, nil, false
		}
		for range chain {
			if !s.ReadUint16LengthPrefixed(&ignored) || !readSized(&certs) {
				return nil, nil, false
			}
		}
	}
	return keys, certs, s.Empty()
}

// recoverKey undoes Sun's key protector: a salt, the key XORed with a chain of
// digests that starts from the salt, and a digest of the key.
func recoverKey(der, password []byte) (crypto.PrivateKey, error) {
	var info encryptedKeyInfo
	if _, err := asn1.Unmarshal(der, &info); err != nil || len(info.Data) < 2*sha1.Size {
		return nil, errDamagedJKS
	}
	end := len(info.Data) - sha1.Size
	stream, plain, check := info.Data[:sha1.Size], slices.Clone(info.Data[sha1.Size:end]), info.Data[end:]
	for chunk := range slices.Chunk(plain, sha1.Size) {
		stream = digest(password, stream)
		subtle.XORBytes(chunk, chunk, stream)
	}
	if !bytes.Equal(check, digest(password, plain)) {
		return nil, ErrKeyPassword
	}
	return plainKey(plain)
}
