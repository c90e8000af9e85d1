package conn

import "errors"

// Denied reports whether err is a failure of authentication, authorization or a certificate,
// which no retry will mend.
func Denied(err error) bool {
	for _, a := range advice {
		if errors.Is(err, a.code) {
			return true
		}
	}
	return err != nil && (is[*securityError](err) || tlsRefusal(err, "", nil) != nil)
}
