package browser

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

const token = "a-test-token"

// serve runs an app for the length of the test, with its monitor under /ops/app.
func serve(t *testing.T, c *kafkatest.Cluster, b *streams.Builder) (*streams.App, *httptest.Server) {
	topology, err := b.Build()
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(nil)
	cfg, err := config.New(config.Map{
		config.ApplicationID: c.Name("app"), config.BootstrapServers: c.Addr(), config.StateDir: t.TempDir(),
		config.ApplicationServer: server.Listener.Addr().String(), config.CommitIntervalMs: 50,
		config.ErrorsProcessingPolicy: "skip", config.ClientRack: "<u>rack</u>",
	})
	require.NoError(t, err)
	app, err := streams.New(topology, cfg, streams.Logger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	require.NoError(t, err)
	m, err := monitor.New(app, monitor.Token(token))
	require.NoError(t, err)
	server.Config.Handler = http.StripPrefix("/ops/app", m)
	server.Start()

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- app.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-ended)
		m.Close()
		server.Close()
	})
	return app, server
}

func pair(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

func TestThePageShowsMarkupAsText(t *testing.T) {
	kafkatest.RequireKafka(t) // That switch stands for every test that needs more than Go.
	const key, value, label = `<img src=x onerror="document.title='hit'">`, `</td><script>document.title='hit'</script>&amp;`, "<i>check</i>"
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	var rows []*kgo.Record
	for i := range 30 {
		rows = append(rows, pair(topic, fmt.Sprintf("k%04d", i), fmt.Sprint(i)))
	}
	c.Produce(t, append(rows, pair(topic, key, value))...)
	b := streams.NewBuilder()
	streams.FromTable(b, serde.NewTopic(topic, serde.String(), serde.String()), streams.StoreName("rows")).ToStream().ForEach(func(k, v string) error {
		if k == key {
			return errors.New("bad " + v)
		}
		return nil
	}, streams.Named(label))
	app, server := serve(t, c, b)
	await(t, "a commit", func() bool { return app.Totals().Processed == 31 })

	page := openTab(t, server.URL+"/ops/app")
	page.awaitText("phase", "running")
	page.awaitText("graph", label)
	page.awaitText("graph", "1 dropped")
	page.awaitText("findings", label+" has dropped 1 record: skipped")
	page.awaitText("instances", "0_1")
	page.awaitText("settings", "<u>rack</u>")
	page.awaitText("errors", "once the page is unlocked")
	page.unlock("wrong")
	page.awaitText("no-access", "refused")
	assert.NotContains(t, page.eval("document.body.textContent"), "hit")

	page.unlock(token)
	page.awaitText("entries", key+value)
	page.awaitText("errors", "bad "+value)
	assert.Equal(t, "0", page.eval("document.querySelectorAll('main :is(img, script, i, u)').length"))
	assert.Equal(t, c.Name("app")+" · Freshet", page.eval("document.title"))
	assert.Equal(t, "TypeError", page.eval("(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()"), "the policy forbids markup")
	assert.Equal(t, "true", page.eval("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.href) && r.responseStatus === 200)"))
	page.eval("document.getElementById('next').click()")
	page.awaitText("entries", "k0029")

	await(t, "a live rate", func() bool {
		c.Produce(t, pair(topic, "k0000", "again"))
		return page.eval("document.querySelectorAll('#graph .edge.flowing').length") == "3"
	})

	page.unlock("wrong")
	page.awaitText("no-access", "refused")
	page.eval("location.hash = '#token=" + token + "'")
	page.awaitText("errors", "bad "+value)
	assert.Equal(t, server.URL+"/ops/app/", page.eval("location.href"), "the token leaves the address")

	server.CloseClientConnections()
	server.Close()
	page.awaitText("phase", "no answer")
}
