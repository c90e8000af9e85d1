package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func textTopic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func countTopic(name string) serde.Topic[string, int64] {
	return serde.NewTopic(name, serde.String(), serde.Int64())
}

func ms(n int64) time.Time { return time.UnixMilli(n) }

func build(t testing.TB, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

// drive builds a topology and starts a driver that closes with the test.
func drive(t testing.TB, b *streams.Builder, opts ...testutil.Option) *testutil.Driver {
	t.Helper()
	d, err := testutil.NewDriver(build(t, b), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// pairs reads a topic's new records as "key=value", with "null" for a null.
func pairs[K, V any](t testing.TB, out *testutil.OutputTopic[K, V]) []string {
	t.Helper()
	results, err := out.Read()
	require.NoError(t, err)
	var lines []string
	for _, r := range results {
		key, value := serde.Optional[K]{Value: r.Key, Valid: !r.NullKey}, serde.Optional[V]{Value: r.Value, Valid: !r.NullValue}
		lines = append(lines, fmt.Sprintf("%v=%v", key, value))
	}
	return lines
}

// must is for examples, which have no test to fail.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
