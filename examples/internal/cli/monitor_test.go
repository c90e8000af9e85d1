package cli_test

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func fetch(t *testing.T, url, token string) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

// serve runs a command with --http, and gives it what has been shown so far and the site's address.
func serve(t *testing.T, address string, run func(env *cli.Env, shown func() (text, site string)) error) (int, string) {
	var stderr strings.Builder
	code := cli.Command{Name: "served", Run: func(_ context.Context, env *cli.Env) error {
		return run(env, func() (string, string) {
			return stderr.String(), regexp.MustCompile(`http://[\d.:]+`).FindString(stderr.String())
		})
	}}.Execute(t.Context(), []string{"--http", address}, io.Discard, &stderr)
	return code, stderr.String()
}

func table(t *testing.T) *streams.Topology {
	b := streams.NewBuilder()
	streams.FromTable(b, serde.NewTopic("in", serde.String(), serde.String()))
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

func TestHTTPServesTheMonitor(t *testing.T) {
	for _, given := range []string{"", "from-the-environment"} {
		t.Setenv("FRESHET_MONITOR_TOKEN", given)
		code, stderr := serve(t, "127.0.0.1:0", func(env *cli.Env, shown func() (string, string)) error {
			return env.WithApp(table(t), nil, func(*streams.App) error {
				text, site := shown()
				_, token, made := strings.Cut(strings.TrimSpace(text), "#token=")
				assert.Equal(t, given == "", made)
				_, body := fetch(t, site+"/api/status", token+given)
				assert.Contains(t, body, `"unlocked":true`)
				_, body = fetch(t, site+"/api/status", "guess")
				assert.Contains(t, body, `"unlocked":false`)
				cfg, err := env.Config()
				require.NoError(t, err)
				assert.Equal(t, site, "http://"+cfg.Streams().String(config.ApplicationServer))
				return nil
			})
		})
		require.Zero(t, code, stderr)
		assert.NotContains(t, stderr, "from-the-environment")
	}
}

func TestHTTPWithoutAnApp(t *testing.T) {
	code, stderr := serve(t, "127.0.0.1:0", func(env *cli.Env, shown func() (string, string)) error {
		stop, err := env.Expose(func() bool { return false }, func() []cli.Sample {
			return []cli.Sample{{Name: "sent_total", Labels: map[string]string{"acks": "1"}, Value: 7}}
		})
		require.NoError(t, err)
		defer stop()
		_, site := shown()
		for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
			code, _ := fetch(t, site+path, "")
			assert.Equal(t, want, code, path)
		}
		_, body := fetch(t, site+"/metrics", "")
		assert.Contains(t, body, "# TYPE sent_total counter\nsent_total{acks=\"1\"} 7\n")
		return nil
	})
	require.Zero(t, code, stderr)
}

func TestABadHTTPAddressIsExplained(t *testing.T) {
	code, stderr := serve(t, "8080", func(env *cli.Env, _ func() (string, string)) error { return env.Serve(t.Context(), table(t)) })
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "--http needs a free address, such as localhost:8080")
}
