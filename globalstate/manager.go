package globalstate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/security"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// An Option sets what a [config.Config] cannot express.
type Option struct{ apply func(*conn.Env) }

// Logger sets the logger. The default is [slog.Default].
func Logger(logger *slog.Logger) Option {
	return Option{func(env *conn.Env) { env.Logger = logger }}
}

// TLS turns TLS on, in place of the ssl.* settings.
func TLS(c *tls.Config) Option { return Option{func(env *conn.Env) { env.TLS = c }} }

// SASL logs in with mechanism, in place of the sasl.* settings.
func SASL(mechanism sasl.Mechanism) Option {
	return Option{func(env *conn.Env) { env.SASL = mechanism }}
}

// Progress is how far one partition has been read.
type Progress struct {
	Topic     string
	Partition int32
	// Start is the offset at which this run began to read.
	Start int64
	// Position is the next offset to read. Once the manager is ready, tables show all before it.
	Position int64
	// End is the offset to load up to, and afterwards the partition's latest end.
	End int64
	// Records counts those read in this run.
	Records int64
}

// A Manager loads and follows the topics of its tables. It is safe for concurrent use, but only
// one Load or Run may be under way at a time.
type Manager struct {
	cfg *config.Config
	env conn.Env
	db  *state.DB

	inner   atomic.Pointer[global.Manager] // made by the first Load or Run
	refusal atomic.Pointer[error]          // why tables cannot be read any more

	mu     sync.Mutex
	stores []global.Store
	closed bool
}

// New returns a manager without tables. cfg comes from [config.NewReader] or [config.New].
// If state.dir is set, New locks the directory global@<application.id> within it, and empties it
// if it is damaged. It does not connect. Call [Manager.Close] when done.
func New(cfg *config.Config, opts ...Option) (*Manager, error) {
	if cfg == nil || len(cfg.GlobalConsumer().List(config.BootstrapServers)) == 0 {
		return nil, errors.New("global state needs settings from config.NewReader or config.New")
	}
	m := &Manager{cfg: cfg}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&m.env)
		}
	}
	m.env.Logger, m.env.Tokens = cmp.Or(m.env.Logger, slog.Default()), new(security.SharedTokens)
	var err error
	if m.db, err = open(cfg.Streams(), m.env.Logger); err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings() {
		m.env.Logger.Warn("check the settings", "warning", warning)
	}
	return m, nil
}

func open(settings config.View, log *slog.Logger) (*state.DB, error) {
	if !settings.IsSet(config.StateDir) {
		return state.OpenMemory(), nil
	}
	// No application.id has an @, so this is never the directory of an app with the same settings.
	dir := filepath.Join(settings.String(config.StateDir), "global@"+cmp.Or(settings.String(config.ApplicationID), "default"))
	options := state.Options{MemoryBytes: settings.Int(config.MemoryMaxBytes) / 2, Logger: log}
	db, err := state.Open(dir, options)
	if !errors.Is(err, state.ErrDamaged) {
		return db, err
	}
	log.Warn("reloading global state from the start", "error", err)
	if err := state.Destroy(dir); err != nil {
		return nil, err
	}
	return state.Open(dir, options)
}

func (m *Manager) start() (*global.Manager, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch inner := m.inner.Load(); {
	case m.closed:
		return nil, ErrClosed
	case inner != nil:
		return inner, nil
	case len(m.stores) == 0:
		return nil, errors.New("there is nothing to load; call globalstate.NewTable first")
	}
	inner, err := global.New(m.cfg, m.env, m.db, m.stores, global.Options{MemoryBytes: m.cfg.Streams().Int(config.MemoryMaxBytes) / 8})
	if err != nil {
		return nil, err
	}
	m.inner.Store(inner)
	return inner, nil
}

// Load reads every partition of every table up to the end that it has now. When it returns nil,
// the tables can be read. After a failure it may be called again, and resumes.
//
// Listing a topic's partitions and fetching its end offsets each get retries + 1 attempts of
// default.api.timeout.ms, retry.backoff.ms apart; then the error is a [*TimeoutError]. A missing
// topic or a refused login fails at once. Reading fails after task.timeout.ms without progress.
func (m *Manager) Load(ctx context.Context) error {
	inner, err := m.start()
	if err != nil {
		return err
	}
	err = inner.Load(ctx)
	if timeout, ok := errors.AsType[*global.TimeoutError](err); ok {
		return (*TimeoutError)(timeout)
	}
	return err
}

// Run loads the tables, unless Load already has, and keeps them up to date. It rides out broker
// outages, during which reads go on. It returns nil when ctx ends or the manager is closed,
// whether or not the load had finished. If it fails after the load, reads return its error too,
// rather than values that grow ever older.
func (m *Manager) Run(ctx context.Context) error {
	err := m.Load(ctx)
	if err == nil {
		if err = m.inner.Load().Follow(ctx); err != nil && !errors.Is(err, global.ErrBusy) {
			m.refusal.CompareAndSwap(nil, new(err))
		}
	}
	if errors.Is(err, ErrClosed) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (m *Manager) readable() (*global.Manager, error) {
	if err := m.refusal.Load(); err != nil {
		return nil, *err
	}
	inner := m.inner.Load()
	if inner == nil {
		return nil, ErrNotReady
	}
	return inner, inner.Readable()
}

// Ready reports whether the tables can be read.
func (m *Manager) Ready() bool {
	_, err := m.readable()
	return err == nil
}

// Progress returns every partition's, by table and then partition. A table has none until its
// partitions and their offsets have been listed.
func (m *Manager) Progress() []Progress {
	inner := m.inner.Load()
	if inner == nil {
		return nil
	}
	var all []Progress
	for _, p := range inner.Progress() {
		all = append(all, Progress{p.Topic, p.Partition, p.Start, p.Position, p.End, p.Records})
	}
	return all
}

// Retries counts the lookups that were tried again after a timeout.
func (m *Manager) Retries() int64 {
	if inner := m.inner.Load(); inner != nil {
		return inner.Retries()
	}
	return 0
}

// Close stops a running Load or Run, saves the state and unlocks its directory. Reads, and scans
// that are under way, then fail with [ErrClosed].
func (m *Manager) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	m.refusal.Store(new(ErrClosed))
	if inner := m.inner.Load(); inner != nil {
		inner.Close()
	}
	return m.db.Close()
}
