package security

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/freshet-go/freshet/internal/base/properties"
)

// Each part of a TLS identity can be given in several ways, of which only one may be used.
var (
	trustKeys = []string{"ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location"}
	keyKeys   = []string{"ssl.keystore.location", "ssl.keystore.key", "ssl.key.location"}
	chainKeys = []string{"ssl.keystore.location", "ssl.keystore.certificate.chain", "ssl.certificate.location"}
)

// CheckTLS finds the faults in the ssl.* settings that show without reading a file.
func CheckTLS(s Settings) []error {
	var errs []error
	for _, keys := range [][]string{trustKeys, keyKeys, chainKeys} {
		if set := setAmong(s, keys); len(set) > 1 {
			errs = append(errs, fmt.Errorf("%s are alternatives: set only one", strings.Join(set, " and ")))
		}
	}
	if key, chain := setAmong(s, keyKeys), setAmong(s, chainKeys); len(key) == 0 && len(chain) > 0 {
		errs = append(errs, fmt.Errorf("%s needs its private key: set %s", chain[0], strings.Join(keyKeys[1:], " or ")))
	} else if len(key) > 0 && len(chain) == 0 {
		errs = append(errs, fmt.Errorf("%s needs its certificate: set %s", key[0], strings.Join(chainKeys[1:], " or ")))
	}
	if _, err := baseConfig(s); err != nil {
		errs = append(errs, err)
	}
	return errs
}

func setAmong(s Settings, keys []string) (set []string) {
	for _, key := range keys {
		if s.String(key) != "" {
			set = append(set, key)
		}
	}
	return set
}

// A part is the bytes that one setting holds or points to. The zero part is absent.
type part struct {
	name string // for messages
	data string
}

// material is everything that a TLS configuration is parsed from. It is
// comparable, which is how a rotation is noticed.
type material struct {
	trust, key, chain part
}

func readMaterial(s Settings) (m material, err error) {
	var errs [3]error
	m.trust, errs[0] = readPart(s, trustKeys)
	m.key, errs[1] = readPart(s, keyKeys)
	m.chain, errs[2] = readPart(s, chainKeys[1:])
	return m, errors.Join(errs[:]...)
}

func readPart(s Settings, keys []string) (part, error) {
	set := setAmong(s, keys)
	if len(set) == 0 {
		return part{}, nil
	}
	key, value := set[0], s.String(set[0])
	switch {
	case !strings.HasSuffix(key, ".location"):
		return part{key, value}, nil
	case strings.Contains(value, "-----BEGIN"):
		return part{}, fmt.Errorf("%s must be a path, but holds PEM; use %s for that", key, keys[len(keys)-2])
	case key == "ssl.ca.location" && value == "probe":
		return part{}, nil
	}
	read := properties.ReadFile
	if info, err := os.Stat(value); err == nil && info.IsDir() && key == "ssl.ca.location" {
		read = readPEMDirectory
	}
	data, err := read(value)
	if err != nil && properties.IsBase64Key(value) {
		return part{}, fmt.Errorf("%s must be a path, but holds base64; decode that into a file", key)
	}
	if err != nil {
		return part{}, fmt.Errorf("%s: %w", key, err)
	}
	return part{key + "=" + value, string(data)}, nil
}

// readPEMDirectory joins a directory's PEM files, and passes over anything else in it.
func readPEMDirectory(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	var all []byte
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if data, err := properties.ReadFile(path); err == nil && strings.Contains(string(data), "-----BEGIN CERTIFICATE") {
			all = append(all, data...)
		}
	}
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s holds no PEM certificate", dir)
	}
	return all, err
}
