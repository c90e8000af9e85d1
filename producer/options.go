package producer

import (
	"crypto/tls"
	"log/slog"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Option gives [New] something that a setting cannot express.
type Option struct{ apply func(*options) }

type options struct {
	env         conn.Env
	partitioner func(topic string, key, value []byte, partitions int32) int32
}

// Logger receives the producer's warnings. The default is [slog.Default].
func Logger(l *slog.Logger) Option { return Option{func(o *options) { o.env.Logger = l }} }

// TLS turns TLS on, in place of the ssl.* settings.
func TLS(c *tls.Config) Option { return Option{func(o *options) { o.env.TLS = c }} }

// SASL logs in with a franz-go mechanism, in place of the sasl.* settings.
func SASL(m sasl.Mechanism) Option { return Option{func(o *options) { o.env.SASL = m }} }

// Partitioner places the records that name no partition. choose gets the encoded key and value,
// which it must not keep, and returns a partition below partitions, or -1 to leave the choice to
// partitioner.class. Any other result, or a panic, fails the send. It is called concurrently.
func Partitioner(choose func(topic string, key, value []byte, partitions int32) int32) Option {
	return Option{func(o *options) { o.partitioner = choose }}
}
