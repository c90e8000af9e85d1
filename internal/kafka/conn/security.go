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
	_, tlsErr := dialer(view, Env{})
	_, loginErr := loginOptions(view, Env{})
	return slices.DeleteFunc([]error{tlsErr, loginErr}, func(err error) bool { return err == nil })
}

func securityOptions(view config.View, env Env) ([]kgo.Opt, error) {
	watch, tlsErr := dialer(view, env)
	login, loginErr := loginOptions(view, env)
	if err := errors.Join(tlsErr, loginErr); err != nil {
		return nil, err
	}
	watch.logsIn = login != nil
	return append(login, kgo.Dialer(watch.dial), kgo.WithHooks(watch)), nil
}

// dialer makes a client's connections, under TLS if that is set.
func dialer(view config.View, env Env) (*hangUps, error) {
	connect, timeout := env.Dial, view.Duration(config.SocketConnectionSetupTimeoutMs)
	if connect == nil {
		connect = (&net.Dialer{Timeout: timeout}).DialContext
	}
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
		return &hangUps{connect: connect}, nil
	}
	d := &tlsDialer{connect: connect, config: source, timeout: timeout}
	return &hangUps{connect: d.dial, encrypts: true}, nil
}

func loginOptions(view config.View, env Env) ([]kgo.Opt, error) {
	watched := &watchedLogin{Mechanism: env.SASL}
	if env.SASL == nil {
		if !strings.HasPrefix(view.String(config.SecurityProtocol), "SASL") {
			return nil, nil
		}
		var err error
		if watched.Mechanism, err = builtInMechanism(view, env); err != nil {
			return nil, err
		}
	}
	hooks := []kgo.Hook{watched}
	if b, ok := watched.Mechanism.(*bearer); ok {
		hooks = append(hooks, b)
	}
	return []kgo.Opt{kgo.SASL(watched), kgo.WithHooks(hooks...)}, nil
}
