package keystore

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"
)

// encryptedKeyInfo is PKCS#8's EncryptedPrivateKeyInfo.
type encryptedKeyInfo struct {
	Algorithm pkix.AlgorithmIdentifier
	Data      []byte
}

var oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

// decryptPKCS12Scheme reads keys from `openssl pkcs8 -v1 PBE-SHA1-3DES`, the
// usual advice for Kafka's Java client. ok is false for any other scheme.
func decryptPKCS12Scheme(der []byte, password string) (key crypto.PrivateKey, ok bool, err error) {
	var info encryptedKeyInfo
	if _, err := asn1.Unmarshal(der, &info); err != nil || !info.Algorithm.Algorithm.Equal(oidSHA1TripleDES) {
		return nil, false, nil // The caller's other decoder reports it.
	}
	var params struct {
		Salt       []byte
		Iterations int
	}
	_, err = asn1.Unmarshal(info.Algorithm.Parameters.FullBytes, &params)
	if err != nil || len(params.Salt) == 0 || params.Iterations > 1<<22 || len(info.Data) == 0 || len(info.Data)%des.BlockSize != 0 {
		return nil, true, errors.New("the encrypted private key is damaged")
	}
	secret := append(utf16BE(password), 0, 0)
	block, err := des.NewTripleDESCipher(deriveBytes(1, secret, params.Salt, params.Iterations, 24))
	if err != nil {
		return nil, true, err
	}
	plain := make([]byte, len(info.Data))
	cipher.NewCBCDecrypter(block, deriveBytes(2, secret, params.Salt, params.Iterations, des.BlockSize)).CryptBlocks(plain, info.Data)
	if key, err = plainKey(plain[:max(len(plain)-int(plain[len(plain)-1]), 0)]); err != nil {
		return nil, true, ErrKeyPassword
	}
	return key, true, nil
}

// deriveBytes is the key derivation of RFC 7292, appendix B, with SHA-1.
// purpose is 1 for a key and 2 for an IV.
func deriveBytes(purpose byte, secret, salt []byte, iterations, size int) []byte {
	const width = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, width)[:(len(b)+width-1)/width*width] }
	input := slices.Concat(fill(salt), fill(secret))
	var out []byte
	for len(out) < size {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)
		addend := fill(sum[:])
		for chunk := range slices.Chunk(input, width) {
			carry := 1
			for i := width - 1; i >= 0; i-- {
				carry += int(chunk[i]) + int(addend[i])
				chunk[i], carry = byte(carry&0xff), carry>>8
			}
		}
	}
	return out[:size]
}

func utf16BE(s string) []byte {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = binary.BigEndian.AppendUint16(b, unit)
	}
	return b
}
