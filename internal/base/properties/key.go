package properties

import "regexp"

// The base64 of DER, of a JKS file and of PEM. The shortest keys take 64 characters.
var base64Key = regexp.MustCompile(`^(M|/u3\+7Q|LS0tLS1CRUdJT)[A-Za-z0-9+/=\s]{63,}$`)

// IsBase64Key reports whether a setting's value may be a key or a key store, as when one is pasted
// where its path belongs. Such a value must not be shown.
func IsBase64Key(value string) bool { return base64Key.MatchString(value) }
