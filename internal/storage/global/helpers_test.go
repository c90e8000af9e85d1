package global

import (
	"context"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const testTimeout = 60 * time.Second

// setup describes a manager of one store, "table". Only addr and topic are needed.
type setup struct {
	addr, topic string
	settings    config.Map
	dir         string // in memory if empty
	layout      layoutFunc
	memory      int64
}

type layoutFunc func(*state.Partition, *record.Record) error

func (f layoutFunc) Apply(p *state.Partition, r *record.Record) error { return f(p, r) }

type rig struct {
	*Manager
	db   *state.DB
	part *state.Partition
}

func (s setup) start(t testing.TB) *rig {
	t.Helper()
	settings := config.Map{config.BootstrapServers: s.addr, config.RetryBackoffMs: 10}
	maps.Copy(settings, s.settings)
	cfg, err := config.NewReader(settings)
	require.NoError(t, err)
	r := &rig{db: state.OpenMemory()}
	if s.dir != "" {
		r.db, err = state.Open(s.dir, state.Options{MemoryBytes: 16 << 20})
		require.NoError(t, err)
	}
	r.part, err = r.db.Partition(state.ID{Store: "table"}, false)
	require.NoError(t, err)
	var layout state.Layout = state.KeyValue{}
	if s.layout != nil {
		layout = s.layout
	}
	r.Manager, err = New(cfg, conn.Env{}, r.db, []Store{{Name: "table", Topic: s.topic, Part: r.part, Layout: layout}}, Options{MemoryBytes: s.memory})
	require.NoError(t, err)
	t.Cleanup(func() { r.stop(t) })
	return r
}

func (s setup) load(t testing.TB) *rig {
	t.Helper()
	r := s.start(t)
	require.NoError(t, r.tryLoad(t))
	return r
}

func (r *rig) tryLoad(t testing.TB) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	return r.Load(ctx)
}

func (r *rig) stop(t testing.TB) {
	t.Helper()
	r.Close()
	require.NoError(t, r.db.Close())
}

// background runs f, and returns a function that waits for its result.
func background(ctx context.Context, t *testing.T, f func(context.Context) error) func() error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	return func() error {
		select {
		case err := <-done:
			return err
		case <-time.After(testTimeout):
			require.FailNow(t, "the call never returned")
			return nil
		}
	}
}

func (r *rig) contents() map[string]string {
	snapshot := r.part.Committed()
	defer snapshot.Close()
	all := map[string]string{}
	for key, stored := range snapshot.Scan(nil, nil, false) {
		value, _ := state.SplitValue(stored)
		all[string(key)] = string(value)
	}
	return all
}

func (r *rig) await(t *testing.T, key, want string) {
	t.Helper()
	require.Eventually(t, func() bool {
		value, _, _, err := r.Get("table", []byte(key), nil)
		return err == nil && string(value) == want
	}, testTimeout, 2*time.Millisecond, "%s never became %q", key, want)
}

func (r *rig) records() (n int64) {
	for _, p := range r.Progress() {
		n += p.Records
	}
	return n
}

func pair(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

func at(partition int32, r *kgo.Record) *kgo.Record {
	r.Partition = partition
	return r
}
