package globalstate_test

import (
	"context"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const testTimeout = 60 * time.Second

func newManager(t *testing.T, c *kafkatest.Cluster, settings config.Map, options ...globalstate.Option) *globalstate.Manager {
	t.Helper()
	all := config.Map{"bootstrap.servers": c.Addr(), "retry.backoff.ms": 10}
	maps.Copy(all, settings)
	cfg, err := config.NewReader(all)
	require.NoError(t, err)
	m, err := globalstate.New(cfg, append(options, globalstate.Logger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func newTable[V any](t *testing.T, m *globalstate.Manager, topic string, value serde.Serde[V]) *globalstate.Table[string, V] {
	t.Helper()
	table, err := globalstate.NewTable(m, serde.NewTopic(topic, serde.String(), value))
	require.NoError(t, err)
	return table
}

// seed creates a topic with keys and values in turn.
func seed(t *testing.T, c *kafkatest.Cluster, base string, pairs ...string) string {
	t.Helper()
	topic := c.CreateTopic(t, base, 3)
	put(t, c, topic, pairs...)
	return topic
}

func put(t *testing.T, c *kafkatest.Cluster, topic string, pairs ...string) {
	t.Helper()
	var records []*kgo.Record
	for ; len(pairs) > 0; pairs = pairs[2:] {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(pairs[0]), Value: []byte(pairs[1])})
	}
	c.Produce(t, records...)
}

// keys lists a scan, with "!" for an error.
func keys[V any](scan iter.Seq2[globalstate.Entry[string, V], error]) (list []string) {
	for e, err := range scan {
		if err != nil {
			e.Key = "!"
		}
		list = append(list, e.Key)
	}
	return list
}

func inMemoryAndOnDisk(t *testing.T, f func(*testing.T, config.Map)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { f(t, nil) })
	t.Run("disk", func(t *testing.T) { f(t, config.Map{"state.dir": t.TempDir()}) })
}

func TestTypedReads(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		numbers := seed(t, c, "numbers", "c", "3", "a", "1", "bad", "{", "b", "2", "ca", "4")
		words := seed(t, c, "words", "a", "one", "empty", "")
		inMemoryAndOnDisk(t, func(t *testing.T, settings config.Map) {
			ctx, m := t.Context(), newManager(t, c, settings)
			ints, raw := newTable(t, m, numbers, serde.JSON[int]()), newTable(t, m, numbers, serde.Bytes())
			nullable := newTable(t, m, words, serde.Nullable(serde.String()))
			_, _, err := ints.Get(ctx, "a")
			require.ErrorIs(t, err, globalstate.ErrNotReady)
			assert.Equal(t, []string{"!"}, keys(ints.All(ctx)))
			require.NoError(t, m.Load(ctx))

			n, ok, err := ints.Get(ctx, "b")
			assert.Equal(t, []any{2, true, nil}, []any{n, ok, err})
			n, ok, err = ints.Get(ctx, "absent")
			assert.Equal(t, []any{0, false, nil}, []any{n, ok, err})
			word, ok, err := nullable.Get(ctx, "empty")
			assert.Equal(t, []any{serde.Some(""), true, nil}, []any{word, ok, err})
			_, _, err = ints.Get(ctx, "bad")
			require.ErrorContains(t, err, numbers+`: decode the value of key "bad"`)

			assert.Equal(t, []string{"a", "b", "!", "c", "ca"}, keys(ints.All(ctx)))
			assert.Equal(t, []string{"b", "bad", "c"}, keys(raw.Range(ctx, "b", "c")))
			assert.Empty(t, keys(raw.Range(ctx, "c", "b")))
			for e, err := range raw.All(ctx) {
				require.NoError(t, err)
				assert.WithinDuration(t, time.Now(), e.Time, time.Hour)
				e.Value[0] = 'x' // the caller's own copy
			}
			kept, _, _ := raw.Get(ctx, "a")
			assert.Equal(t, "1", string(kept))

			cancelled, cancel := context.WithCancel(ctx)
			cancel()
			assert.Equal(t, []string{"!"}, keys(ints.All(cancelled)))
		})
	})
}

func TestRunFollowsUntilClose(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, settings config.Map) {
		before := goleak.IgnoreCurrent()
		c := kafkatest.Embedded(t)
		topic := seed(t, c, "live", "a", "1", "b", "1")
		m := newManager(t, c, settings)
		table := newTable(t, m, topic, serde.String())
		ran := make(chan error)
		go func() { ran <- m.Run(t.Context()) }()
		require.Eventually(t, m.Ready, testTimeout, time.Millisecond)

		var seen []string
		for e, err := range table.All(t.Context()) {
			require.NoError(t, err)
			seen = append(seen, e.Value)
			put(t, c, topic, "b", "2")
			require.Eventually(t, func() bool {
				value, _, _ := table.Get(t.Context(), "b")
				return value == "2"
			}, testTimeout, time.Millisecond)
		}
		assert.Equal(t, []string{"1", "1"}, seen, "a scan shows one moment")

		var last error
		for _, last = range table.All(t.Context()) {
			require.NoError(t, m.Close())
		}
		require.ErrorIs(t, last, globalstate.ErrClosed)
		require.NoError(t, <-ran)
		_, _, err := table.Get(t.Context(), "a")
		require.ErrorIs(t, err, globalstate.ErrClosed)
		require.ErrorIs(t, m.Load(t.Context()), globalstate.ErrClosed)
		c.Fake.Close()
		require.Eventually(t, func() bool { return goleak.Find(before) == nil }, testTimeout, 10*time.Millisecond)
	})
}

func TestReadsFailOnceUpdatesHaveStopped(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := seed(t, c, "doomed", "a", "1")
	m := newManager(t, c, nil)
	table := newTable(t, m, topic, serde.String())
	require.NoError(t, m.Load(t.Context()))
	_, err := kadm.NewClient(c.Client(t)).DeleteTopic(t.Context(), topic)
	require.NoError(t, err)
	seed(t, c, "doomed", "a", "2")
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	failure := m.Run(ctx)
	require.ErrorContains(t, failure, "deleted and created again")
	_, _, err = table.Get(ctx, "a")
	require.ErrorIs(t, err, failure)
	assert.False(t, m.Ready())
}

func TestStateDir(t *testing.T) {
	c := kafkatest.Embedded(t)
	topic := seed(t, c, "kept", "a", "1", "b", "2")
	dir := t.TempDir()
	load := func(settings config.Map) (read int64) {
		m := newManager(t, c, settings)
		table := newTable(t, m, topic, serde.String())
		require.NoError(t, m.Load(t.Context()))
		assert.Equal(t, []string{"a", "b"}, keys(table.All(t.Context())))
		for _, p := range m.Progress() {
			assert.Equal(t, p.End, p.Position)
			read += p.Records
		}
		require.NoError(t, m.Close())
		return read
	}
	onDisk := config.Map{"state.dir": dir}
	assert.EqualValues(t, 2, load(onDisk))
	put(t, c, topic, "a", "3")
	assert.EqualValues(t, 1, load(onDisk))
	assert.EqualValues(t, 3, load(nil))
	assert.EqualValues(t, 3, load(nil), "without state.dir nothing is kept")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "global@default", "FORMAT"), []byte("junk"), 0o600))
	assert.EqualValues(t, 3, load(onDisk), "damaged state is reloaded")

	newManager(t, c, onDisk)
	cfg, err := config.NewReader(config.Map{"bootstrap.servers": c.Addr()}, onDisk)
	require.NoError(t, err)
	_, err = globalstate.New(cfg)
	require.ErrorContains(t, err, "locked")
}

func TestEveryConnectionLogsIn(t *testing.T) {
	login := scram.Auth{User: "reader", Pass: "right-secret"}.AsSha256Mechanism()
	c := kafkatest.Embedded(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "reader", "right-secret")).With(kgo.SASL(login))
	topic := seed(t, c, "guarded", "a", "1")
	settings := config.Map{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "reader", "sasl.password": "right-secret"}
	for _, m := range []*globalstate.Manager{newManager(t, c, settings), newManager(t, c, nil, globalstate.SASL(login))} {
		table := newTable(t, m, topic, serde.String())
		require.NoError(t, m.Load(t.Context()))
		go func() { assert.NoError(t, m.Run(t.Context())) }()
		key := time.Now().String()
		put(t, c, topic, key, "2")
		require.Eventually(t, func() bool {
			_, ok, _ := table.Get(t.Context(), key)
			return ok
		}, testTimeout, time.Millisecond)
	}

	settings["sasl.password"], settings["retries"] = "wrong-secret", 5
	m := newManager(t, c, settings)
	newTable(t, m, topic, serde.String())
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout/2)
	defer cancel()
	err := m.Load(ctx)
	require.ErrorContains(t, err, "check the user and password")
	assert.NotContains(t, err.Error(), "secret")
	assert.Zero(t, m.Retries())
}

func TestMisuse(t *testing.T) {
	c := kafkatest.Embedded(t)
	cfg, err := config.NewProducer(config.Map{"bootstrap.servers": c.Addr()})
	require.NoError(t, err)
	_, err = globalstate.New(cfg)
	require.ErrorContains(t, err, "config.NewReader")

	m := newManager(t, c, nil)
	require.ErrorContains(t, m.Run(t.Context()), "NewTable first")
	_, err = globalstate.NewTable(m, serde.Topic[string, string]{Name: "bare"})
	require.ErrorContains(t, err, "serdes")
	newTable(t, m, "missing", serde.String())
	require.ErrorContains(t, m.Run(t.Context()), "global topic missing: the topic does not exist")
	_, err = globalstate.NewTable(m, serde.NewTopic("late", serde.String(), serde.String()))
	require.ErrorContains(t, err, "before Load")
}
