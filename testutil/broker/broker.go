package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// maxPartitions keeps a mistyped count from exhausting memory.
const maxPartitions = 10_000

var errClosed = errors.New("the broker is closed")

// Broker is a running embedded broker. Its methods are safe for concurrent use.
type Broker struct {
	settings settings
	listener *listener
	meters   *meter.Set
	names    sync.Map // topic ID to name

	// mu is held for reading around calls into cluster, which never return once it is closed.
	mu      sync.RWMutex
	cluster *kfake.Cluster // nil when closed
	dir     *dataDir       // nil when closed or in memory
}

// Start starts a broker, which accepts connections once Start returns. The caller
// must Close it.
func Start(opts ...Option) (*Broker, error) {
	s := defaults()
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&s)
		}
	}
	b := &Broker{
		settings: s,
		meters:   meter.New(meter.Options{TotalsOnly: s.totalsOnly, Idle: s.idle}),
	}
	if err := b.start(); err != nil {
		b.Close()
		return nil, fmt.Errorf("embedded broker: %w", err)
	}
	return b, nil
}

func (b *Broker) start() (err error) {
	s := &b.settings
	if s.partitions < 1 || s.partitions > maxPartitions {
		return fmt.Errorf("the default partition count is %d: it must be from 1 to %d", s.partitions, maxPartitions)
	}
	if s.idle <= 0 {
		return fmt.Errorf("the idle time of acks metrics is %v: it must be positive", s.idle)
	}
	if b.listener, err = listen(s.listen, b); err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	var path string
	if s.dataDir != "" {
		if b.dir, err = openDataDir(s.dataDir); err != nil {
			return err
		}
		path = b.dir.path
	}
	b.cluster, err = kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return b.listener, nil }),
		kfake.DefaultNumPartitions(s.partitions),
		kfake.GroupMinSessionTimeout(0),
		kfake.DataDir(path),
		kfake.WithLogger(clusterLogger{s.logger}),
		// kfake's cleaner compacts away committed values in favour of open
		// transactions, and expires compacted topics. It must never run.
		kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1", "log.cleaner.backoff.ms": "3153600000000"}),
	)
	if err == nil && b.dir != nil && b.dir.unclean {
		s.logger.Warn("the broker was not stopped cleanly; recovering", "dir", s.dataDir)
		err = b.settleTransactions()
		b.dir.unclean = err != nil
	}
	if err != nil && b.dir != nil {
		return fmt.Errorf("cannot load %s (delete it to start empty): %w", path, err)
	}
	b.listener.open()
	return err
}

// Addr returns the broker's host:port, for bootstrap.servers.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

// Close stops the broker and saves its data directory, if it has one. Further
// calls do nothing.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cluster != nil {
		b.cluster.Close()
		b.cluster = nil
	}
	if b.listener != nil {
		_ = b.listener.Close() // the cluster, if it started, has closed it already
	}
	if b.dir != nil {
		b.dir.close()
		b.dir = nil
	}
}

// use calls f with the cluster, unless the broker is closed.
func (b *Broker) use(f func(*kfake.Cluster) error) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.cluster == nil {
		return errClosed
	}
	return f(b.cluster)
}

// clusterLogger passes kfake's warnings and errors on.
type clusterLogger struct{ to *slog.Logger }

func (l clusterLogger) Logf(level kfake.LogLevel, format string, args ...any) {
	switch {
	case strings.Contains(format, " slow "): // a few milliseconds, and nothing to act on
	case level == kfake.LogLevelError:
		l.to.Error(fmt.Sprintf(format, args...))
	case level == kfake.LogLevelWarn:
		l.to.Warn(fmt.Sprintf(format, args...))
	}
}
