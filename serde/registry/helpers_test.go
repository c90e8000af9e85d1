package registry_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
)

const (
	userSchema = `{"type":"record","name":"User","namespace":"shop","fields":[{"name":"name","type":"string"}]}`
	retries    = 2
)

type user struct {
	Name string `avro:"name" json:"name"`
}

var useLatest = config.Map{config.AutoRegisterSchemas: false, config.UseLatestVersion: true}

func values() *serde.Context { return &serde.Context{Topic: "t"} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connect(t testing.TB, url string, settings config.Map, opts ...registry.ClientOption) *registry.Client {
	t.Helper()
	cfg, err := config.NewProducer(config.Map{config.BootstrapServers: "127.0.0.1:9092", config.SchemaRegistryURL: url}, settings)
	require.NoError(t, err)
	opts = append([]registry.ClientOption{registry.Retries(retries, time.Millisecond), registry.Timeout(time.Minute)}, opts...)
	c, err := registry.New(cfg, opts...)
	require.NoError(t, err)
	return c
}

func start(t testing.TB) (*registrytest.Registry, *registry.Client) {
	t.Helper()
	r := registrytest.Start(t)
	return r, connect(t, r.URL(), nil)
}

func users(c *registry.Client) serde.Serde[user] { return must(registry.Avro[user](c, userSchema)) }

// header registers a schema as another writer would, and returns how its records start.
func header(t testing.TB, r *registrytest.Registry, subject string, kind sr.SchemaType, text string) string {
	t.Helper()
	return register(t, r, subject, sr.Schema{Type: kind, Schema: text})
}

func register(t testing.TB, r *registrytest.Registry, subject string, s sr.Schema) string {
	t.Helper()
	id, _, err := r.RegisterSchema(subject, s)
	require.NoError(t, err)
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
}

func write[T any](t testing.TB, s serde.Serde[T], v T) string {
	t.Helper()
	data, err := s.Append(values(), []byte("kept"), v)
	require.NoError(t, err)
	require.Equal(t, "kept", string(data[:4]))
	return string(data[4:])
}

func read[T any](t testing.TB, s serde.Serde[T], data string) T {
	t.Helper()
	v, err := s.Decode(values(), []byte(data))
	require.NoError(t, err)
	return v
}

func requireBadRecord[T any](t testing.TB, s serde.Serde[T], data, why string) {
	t.Helper()
	v, err := s.Decode(values(), []byte(data))
	require.ErrorContains(t, err, why)
	require.NotErrorIs(t, err, serde.ErrOutage)
	require.Zero(t, v)
}

func requireOutage(t testing.TB, err error, why string) {
	t.Helper()
	require.ErrorIs(t, err, serde.ErrOutage)
	require.ErrorContains(t, err, why)
}

func writeError[T any](s serde.Serde[T], v T) error {
	_, err := s.Append(values(), nil, v)
	return err
}

func readError[T any](s serde.Serde[T], data string) error {
	_, err := s.Decode(values(), []byte(data))
	return err
}

func testdata(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }
