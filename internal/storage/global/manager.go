// Package global keeps whole topics in local stores: it loads every partition up to the end, and
// then follows them. It joins no group and commits nothing to Kafka.
package global

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/storage/replay"
	"github.com/freshet-go/freshet/internal/storage/state"
)

const defaultMemory = 64 << 20

var (
	// ErrNotReady refuses a read of a store that is not wholly loaded.
	ErrNotReady = errors.New("global state is not loaded yet")
	// ErrClosed refuses any use after Close.
	ErrClosed = errors.New("global state is closed")

	// ErrBusy refuses a Load or Follow while another runs.
	ErrBusy = errors.New("global state is already being loaded or followed")
)

// Store is a topic and where it goes.
type Store struct {
	Name, Topic string
	// Part belongs to the manager until Close. Others may use only its Committed snapshots. Its
	// checkpoint is not a position in any changelog.
	Part *state.Partition
	// Layout gets the records of all partitions, one at a time. An error or a panic stops the
	// manager, and undoes whatever the store had not committed.
	Layout state.Layout
	// Policy, if set, is told of each record that Layout fails on, and may try it again.
	// It returns nil to go on.
	Policy func(ctx context.Context, at record.Position, err error, again func() error) error
	// Begin, if set, is given the context of each replay before that applies a record.
	Begin func(context.Context)
}

// Options are a manager's optional settings.
type Options struct {
	// ClientID overrides the global consumer's client.id.
	ClientID string
	// MemoryBytes bounds fetched records and uncommitted writes together. Zero means 64 MiB.
	MemoryBytes int64
	// SpoolDir is for batches that do not fit in that. If it is empty, the system's temporary folder is.
	SpoolDir string
}

// Progress is how far one partition has been read.
type Progress struct {
	Store, Topic string
	Partition    int32
	// Start is where this run began to read, and Position is the next offset. End is the offset to
	// load up to, and afterwards the partition's latest end.
	Start, Position, End int64
	// Records counts those applied in this run.
	Records int64
}

// Manager loads and follows stores. One Load or Follow runs at a time; the other methods are safe
// from any goroutine.
type Manager struct {
	stores   []*store
	byName   map[string]*store
	lookup   lookup
	retrier  *retrier
	consumer *fetch.Consumer
	admin    *admin.Client
	log      *slog.Logger

	stall       time.Duration
	stallCause  string
	metadataAge time.Duration
	// committedByDefault says that no setting of the user's asks for read_committed.
	committedByDefault bool

	life    context.Context // ends at Close
	end     context.CancelFunc
	running chan struct{} // holds a token during Load, Follow or Close
	failure error         // of Follow; guarded by running
	ready   atomic.Bool
}

// New returns a manager of stores, whose partitions must belong to db. It does not connect.
func New(cfg *config.Config, env conn.Env, db *state.DB, stores []Store, o Options) (*Manager, error) {
	settings, view := cfg.Streams(), cfg.GlobalConsumer()
	memory := cmp.Or(o.MemoryBytes, defaultMemory)
	clientID := cmp.Or(o.ClientID, view.String(config.ClientID))
	m := &Manager{
		byName:      map[string]*store{},
		lookup:      brokers{view, env, clientID},
		running:     make(chan struct{}, 1),
		log:         cmp.Or(env.Logger, slog.New(slog.DiscardHandler)),
		metadataAge: max(view.Duration(config.MetadataMaxAgeMs), 100*time.Millisecond),
	}
	m.retrier = &retrier{
		policy:  retry.Policy{Attempts: settings.Int(config.Retries) + 1, Wait: settings.Duration(config.RetryBackoffMs), Retriable: isTimeout},
		timeout: view.Duration(config.DefaultAPITimeoutMs),
		log:     m.log,
	}
	m.committedByDefault = !view.IsSet(config.IsolationLevel) &&
		(!settings.IsSet(config.ProcessingGuarantee) || settings.String(config.ProcessingGuarantee) == config.AtLeastOnce)
	m.stall = settings.Duration(config.TaskTimeoutMs)
	m.stallCause = fmt.Sprintf("task.timeout.ms=%d", m.stall.Milliseconds())
	if m.stall == 0 { // "fail at the first timeout", as in Java
		m.stall = view.Duration(config.RequestTimeoutMs)
		m.stallCause += fmt.Sprintf(", request.timeout.ms=%d", m.stall.Milliseconds())
	}

	for _, s := range stores {
		if m.byName[s.Name] != nil {
			return nil, fmt.Errorf("two global stores are named %s; rename one", s.Name)
		}
		if i := slices.IndexFunc(m.stores, func(other *store) bool { return other.Topic == s.Topic }); i >= 0 {
			return nil, fmt.Errorf("global stores %s and %s both read topic %s; keep one", m.stores[i].Name, s.Name, s.Topic)
		}
		m.byName[s.Name] = &store{Store: s, db: db, readCommitted: readsCommitted(view), readers: newReaders(s.Part)}
		m.stores = append(m.stores, m.byName[s.Name])
	}
	var err error
	if m.admin, err = admin.New(view, env, clientID); err != nil {
		return nil, err
	}
	if m.consumer, err = fetch.New(view, env, clientID, memory/2); err != nil {
		m.admin.Close()
		return nil, err
	}
	m.consumer.SpoolIn(o.SpoolDir)
	// One at a time, since the functions of a user's stores may share memory.
	restorer := replay.New(m.consumer, db, replay.Options{MemoryBytes: memory / 2, Logger: m.log, Brokers: m.admin, Timeout: max(m.stall, m.retrier.timeout), Serial: true})
	for _, s := range m.stores {
		s.restorer = restorer
	}
	m.life, m.end = context.WithCancel(context.Background())
	return m, nil
}

// exclusively runs f with a context that also ends at Close.
func (m *Manager) exclusively(ctx context.Context, f func(context.Context) error) error {
	locked := false
	select {
	case m.running <- struct{}{}:
		locked = true
		defer func() { <-m.running }()
	default:
	}
	switch {
	case m.life.Err() != nil:
		return ErrClosed
	case !locked:
		return ErrBusy
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()
	return f(ctx)
}

// eachStore runs f for all the stores at once. The first failure ends the others' context.
func (m *Manager) eachStore(ctx context.Context, f func(context.Context, *store) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range m.stores {
		group.Go(func() error { return f(ctx, s) })
	}
	return group.Wait()
}

// Ready reports whether Load has succeeded and Close has not been called.
func (m *Manager) Ready() bool { return m.ready.Load() }

// Readable returns why the stores cannot be read, or nil.
func (m *Manager) Readable() error {
	switch {
	case m.ready.Load():
		return nil
	case m.life.Err() != nil:
		return ErrClosed
	}
	return ErrNotReady
}

// Get reads a committed value of a store with the KeyValue layout, and appends it to dst.
func (m *Manager) Get(store string, key, dst []byte) (value []byte, time int64, ok bool, err error) {
	s := m.byName[store]
	if s == nil {
		return dst, 0, false, fmt.Errorf("there is no global store named %s", store)
	}
	if err := m.Readable(); err != nil {
		return dst, 0, false, err
	}
	return s.readers.get(key, dst)
}

// Progress returns every partition's, by store and then partition. A store has none until its
// offsets have been listed. Once the manager is ready, all before Position can be read.
func (m *Manager) Progress() []Progress {
	var all []Progress
	for _, s := range m.stores {
		all = append(all, s.progress(m.ready.Load())...)
	}
	return all
}

// Retries counts the lookups that were tried again after a timeout.
func (m *Manager) Retries() int64 { return m.retrier.count.Load() }

// Close stops a running Load or Follow, waits for it, and disconnects. It leaves the DB open.
func (m *Manager) Close() {
	m.end()
	m.running <- struct{}{}
	defer func() { <-m.running }()
	m.ready.Store(false)
	m.consumer.Close()
	m.admin.Close()
	for _, s := range m.stores {
		s.readers.release()
	}
}
