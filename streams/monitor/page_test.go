package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// tab is a page in a headless Chromium that can reach only the loopback address.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "this test needs Chromium")
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url)))
	return tab{t, ctx}
}

func (b tab) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	require.NoError(b.t, err)
	return result
}

func (b tab) awaitText(id, text string) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("#%s to show %s", id, text), func() bool {
		return strings.Contains(b.eval(fmt.Sprintf("document.getElementById(%q)?.textContent", id)), text)
	})
}

func (b tab) unlock(token string) {
	b.eval(fmt.Sprintf("(document.getElementById('token').value = %q, document.querySelector('#unlock button').click())", token))
}

func TestThePageShowsMarkupAsText(t *testing.T) {
	kafkatest.RequireKafka(t) // That switch stands for every test that needs more than Go.
	const key, value, label = `<img src=x onerror="document.title='hit'">`, `</td><script>document.title='hit'</script>&amp;`, "<i>check</i>"
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	fill(t, c, topic, 30, "")
	c.Produce(t, pair(topic, key, value))
	b := streams.NewBuilder()
	streams.FromTable(b, texts(topic), streams.StoreName("rows")).ToStream().ForEach(func(k, v string) error {
		if k == key {
			return errors.New("bad " + v)
		}
		return nil
	}, streams.Named(label))
	n := newNode(t, c, build(t, b), config.Map{config.ErrorsProcessingPolicy: "skip", config.ClientRack: "<u>rack</u>"}, monitor.Token(token)).start()
	n.serve(http.StripPrefix("/ops/app", n.monitor))
	await(t, "a commit", func() bool { return n.Totals().Processed == 31 })

	page := openTab(t, n.server.URL+"/ops/app")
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
	assert.Equal(t, n.server.URL+"/ops/app/", page.eval("location.href"), "the token leaves the address")

	n.kill()
	page.awaitText("phase", "no answer")
}
