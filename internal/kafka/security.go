package kafka

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/security"
)

// Check returns the error that [NewClient] would for the security settings. It
// reads the key stores, but connects to nothing.
func Check(view config.View, env Env) error {
	_, err := securityOptions(view, env)
	return err
}

func securityOptions(view config.View, env Env) ([]kgo.Opt, error) {
	protocol := view.String(config.SecurityProtocol)
	var opts []kgo.Opt

	var tlsConfig func() *tls.Config
	var tlsErr error
	if env.TLS != nil {
		tlsConfig = env.TLS.Clone
	} else if strings.HasSuffix(protocol, "SSL") {
		var files *security.TLS
		if files, tlsErr = security.NewTLS(view, env.Logger); tlsErr == nil {
			tlsConfig = files.Config
		}
	}
	if tlsConfig != nil {
		d := &tlsDialer{config: tlsConfig, timeout: view.Duration(config.SocketConnectionSetupTimeoutMs)}
		opts = append(opts, kgo.Dialer(d.dial))
	}

	mechanism := env.SASL
	var loginErr error
	if mechanism == nil && strings.HasPrefix(protocol, "SASL") {
		mechanism, loginErr = builtInMechanism(view, env.Logger)
	}
	if mechanism != nil {
		watched := &watchedLogin{Mechanism: mechanism}
		opts = append(opts, kgo.SASL(watched), kgo.WithHooks(watched))
	}
	if err := errors.Join(tlsErr, loginErr); err != nil {
		return nil, &settingsError{err}
	}
	return opts, nil
}
