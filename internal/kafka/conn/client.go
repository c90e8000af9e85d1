// Package conn turns settings into franz-go clients, and classifies their errors.
package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

// Env is what only Go can express. The zero value works.
type Env struct {
	// Logger gets the clients' warnings. Nil discards them.
	Logger *slog.Logger
	// TLS turns TLS on, and replaces the ssl.* settings.
	TLS *tls.Config
	// SASL turns logging in on, and replaces the sasl.* settings.
	SASL sasl.Mechanism
	// Dial, if set, makes every connection to a broker. TLS runs over what it returns.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Tokens, if set, lets the clients share an OAuth token, and keeps it when they close.
	Tokens *security.SharedTokens
}

// NewClient returns a client with the view's brokers, security, timeouts and
// retries, and no produce or consume options. It does not connect. An empty
// clientID means the view's. Options in extra win, except over
// security: a dialer among them is not used.
func NewClient(view config.View, env Env, clientID string, extra ...kgo.Opt) (*kgo.Client, error) {
	seeds := view.List(config.BootstrapServers)
	if len(seeds) == 0 {
		return nil, errors.New("these settings have no bootstrap.servers for this client; those from config.NewProducer serve only a producer")
	}
	clientID = cmp.Or(clientID, view.String(config.ClientID))
	clientID = clientID[:min(len(clientID), maxClientID)]

	backoff := max(view.Duration(config.RetryBackoffMs), time.Millisecond)
	maxAge := clamp(view.Duration(config.MetadataMaxAgeMs), 10*time.Millisecond, time.Hour)
	idle := view.Duration(config.ConnectionsMaxIdleMs)
	if idle < 0 {
		idle = maxTimeout
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(clientID),
		kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(clamp(view.Duration(config.RequestTimeoutMs), 100*time.Millisecond, maxTimeout)),
		kgo.ConnIdleTimeout(clamp(idle, time.Second, maxTimeout)),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }),
		kgo.OnRebootstrapRequired(func() ([]string, error) { return nil, rebootstrapError{} }),
		kgo.MetadataMaxAge(maxAge),
		// After a retriable produce error franz-go waits this long, not the backoff.
		kgo.MetadataMinAge(clamp(backoff, 10*time.Millisecond, maxAge)),
	}
	opts = append(opts, retryOptions(view)...)
	if env.Logger != nil {
		opts = append(opts, kgo.WithLogger(&logger{to: env.Logger.With("client", clientID), last: map[string]time.Time{}}))
	}
	secure, err := securityOptions(view, env)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(slices.Concat(opts, extra, secure)...)
	if err != nil {
		return nil, fmt.Errorf("create Kafka client %s: %w", clientID, err)
	}
	return client, nil
}

// franz-go's limits.
const (
	maxTimeout  = 15 * time.Minute
	maxClientID = 256
)

func retryOptions(view config.View) []kgo.Opt {
	retries, limit := view.Int(config.Retries), view.Duration(config.DefaultAPITimeoutMs)
	if view.String(config.Acks) != "" {
		// A producer's retries count sends of a batch, not its other requests.
		retries, limit = 20, view.Duration(config.MaxBlockMs)
	}
	// To franz-go a limit of zero is none.
	return []kgo.Opt{kgo.RequestRetries(int(retries)), kgo.RetryTimeout(max(limit, time.Millisecond))}
}

func clamp(d, lo, hi time.Duration) time.Duration { return min(max(d, lo), hi) }
