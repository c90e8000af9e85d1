package conn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const checkCredentials = "check the user and password, or the token, in sasl.jaas.config or sasl.username and sasl.password, and sasl.mechanism"

var advice = []struct {
	code *kerr.Error
	text string
}{
	{kerr.SaslAuthenticationFailed, "the broker refused the login: " + checkCredentials},
	{kerr.UnsupportedSaslMechanism, "the broker's listener does not offer this sasl.mechanism: set the one that it does"},
	{kerr.IllegalSaslState, "the broker's listener takes no SASL login: set security.protocol to SSL or PLAINTEXT, or use the SASL listener's port"},
	{kerr.TopicAuthorizationFailed, "this user lacks an ACL on the topic: docs/security.md lists those needed"},
	{kerr.GroupAuthorizationFailed, "this user lacks the Read ACL on the group, which is named by application.id"},
	{kerr.TransactionalIDAuthorizationFailed, "this user lacks the Write ACL on the transactional id, which in an app starts with application.id"},
	{kerr.ClusterAuthorizationFailed, "this user lacks an ACL: an idempotent producer needs Write on some topic; docs/security.md lists those needed"},
}

// Explain adds the cause and the fix to a failure of authentication,
// authorization or TLS. It returns any other error, one that is explained
// already, and nil unchanged. The result wraps err.
func Explain(err error) error {
	if err == nil || is[*securityError](err) || is[*explained](err) {
		return err
	}
	for _, a := range advice {
		if errors.Is(err, a.code) {
			return &explained{a.text, err}
		}
	}
	switch refusal := tlsRefusal(err, "", nil); {
	case refusal != nil:
		return &explained{refusal.Error(), err}
	case strings.Contains(err.Error(), "tls alert record"): // franz-go gives it no type
		return &explained{"the broker's listener expects TLS: set security.protocol to SSL or SASL_SSL", err}
	}
	return err
}

type explained struct {
	advice string
	err    error
}

func (e *explained) Error() string { return e.err.Error() + "; " + e.advice }
func (e *explained) Unwrap() error { return e.err }

func brokerAt(addr string) string {
	if addr == "" {
		return "the broker"
	}
	return "broker " + addr
}

func noTLS(addr string) error {
	return &securityError{message: brokerAt(addr) + " does not speak TLS: set security.protocol to PLAINTEXT or SASL_PLAINTEXT, or use its TLS port"}
}

// tlsRefusal explains err if it is one side refusing the other, and otherwise returns nil.
func tlsRefusal(err error, addr string, offered []tls.Certificate) error {
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &securityError{cause: failure, message: fmt.Sprintf("the certificate of %s %s (%v)", brokerAt(addr), serverFault(failure), failure.Err)}
	}
	if is[tls.RecordHeaderError](err) {
		return noTLS(addr)
	}
	// crypto/tls reports the peer's alerts in this form, without a type.
	op, ok := errors.AsType[*net.OpError](err)
	if !ok || op.Op != "remote error" {
		return nil
	}
	alert := op.Err.Error()
	var fault string
	switch {
	case strings.Contains(alert, "certificate") || strings.Contains(alert, "access denied") || strings.Contains(alert, "decrypt"):
		fault = clientFault(offered)
	case strings.Contains(alert, "protocol version") || strings.Contains(alert, "insufficient security"):
		fault = "shares no TLS version with this client: check ssl.enabled.protocols and ssl.protocol"
	case strings.Contains(alert, "handshake failure"):
		fault = "refused the TLS handshake: it wants a client certificate that it trusts (ssl.keystore.location), or other ssl.cipher.suites"
	default:
		return nil
	}
	return &securityError{message: fmt.Sprintf("%s %s (%s)", brokerAt(addr), fault, alert)}
}

func serverFault(failure *tls.CertificateVerificationError) string {
	if is[x509.HostnameError](failure.Err) {
		return "is for another host name: connect by a name that it lists, or set ssl.endpoint.identification.algorithm empty"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure.Err); ok && invalid.Reason == x509.Expired {
		return "has expired or is not yet valid: renew it, or correct this machine's clock"
	}
	issuer := "its issuer"
	if certs := failure.UnverifiedCertificates; len(certs) > 0 {
		issuer += fmt.Sprintf(" %q", certs[len(certs)-1].Issuer)
	}
	return "is not trusted: put the certificate of " + issuer + " in ssl.truststore.location, ssl.truststore.certificates or ssl.ca.location"
}

func clientFault(offered []tls.Certificate) string {
	if len(offered) == 0 || offered[0].Leaf == nil {
		return "requires a client certificate that it trusts: set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain"
	}
	leaf := offered[0].Leaf
	if time.Now().After(leaf.NotAfter) {
		return fmt.Sprintf("refused the client certificate %q, which expired on %s: renew it", leaf.Subject, leaf.NotAfter.UTC().Format(time.DateOnly))
	}
	return fmt.Sprintf("refused the client certificate %q: use one from an issuer that the broker trusts, not %q; check ssl.keystore.location", leaf.Subject, leaf.Issuer)
}
