package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
)

func securityOptions(view config.View, env Env) ([]kgo.Opt, error) {
	opts := []kgo.Opt{kgo.DialTimeout(view.Duration(config.SocketConnectionSetupTimeoutMs))}
	if env.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(env.TLS))
	}
	if env.SASL != nil {
		opts = append(opts, kgo.SASL(env.SASL))
	}
	if view.String(config.SecurityProtocol) != "PLAINTEXT" && len(opts) == 1 {
		return nil, errors.New("security.protocol needs TLS or SASL passed as an option")
	}
	return opts, nil
}
