package conn

import "github.com/freshet-go/freshet/internal/kafka/codes"

// Denied reports whether err is a failure of authentication, authorization or a certificate,
// which no retry will mend.
func Denied(err error) bool {
	return err != nil && (codes.CallsFor(err, codes.Denied) || is[*securityError](err) || tlsRefusal(err, "", nil) != nil)
}
