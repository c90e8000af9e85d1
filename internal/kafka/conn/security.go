package conn

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

// Check returns what keeps the view's security settings from working by
// themselves. It reads the key stores, but connects to nothing.
func Check(view config.View) []error {
	_, tlsErr := tlsOptions(view, Env{})
	_, loginErr := loginOptions(view, Env{})
	return slices.DeleteFunc([]error{tlsErr, loginErr}, func(err error) bool { return err == nil })
}

func securityOptions(view config.View, env Env) ([]kgo.Opt, error) {
	dial, tlsErr := tlsOptions(view, env)
	login, loginErr := loginOptions(view, env)
	if err := errors.Join(tlsErr, loginErr); err != nil {
		return nil, err
	}
	return append(dial, login...), nil
}

func tlsOptions(view config.View, env Env) ([]kgo.Opt, error) {
	var source func() *tls.Config
	switch {
	case env.TLS != nil:
		source = env.TLS.Clone
	case strings.HasSuffix(view.String(config.SecurityProtocol), "SSL"):
		files, err := security.NewTLS(view, env.Logger)
		if err != nil {
			return nil, err
		}
		source = files.Config
	default:
		return nil, nil
	}
	d := &tlsDialer{connect: env.Dial, config: source, timeout: view.Duration(config.SocketConnectionSetupTimeoutMs)}
	if d.connect == nil {
		d.connect = new(net.Dialer).DialContext
	}
	return []kgo.Opt{kgo.Dialer(d.dial)}, nil
}

func loginOptions(view config.View, env Env) ([]kgo.Opt, error) {
	watched := &watchedLogin{Mechanism: env.SASL}
	if env.SASL == nil {
		if !strings.HasPrefix(view.String(config.SecurityProtocol), "SASL") {
			return nil, nil
		}
		var err error
		if watched.Mechanism, err = builtInMechanism(view, env.Logger); err != nil {
			return nil, err
		}
	}
	return []kgo.Opt{kgo.SASL(watched), kgo.WithHooks(watched)}, nil
}
