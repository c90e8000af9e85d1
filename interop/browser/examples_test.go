//go:build unix

package browser

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openExample builds and runs an example, on its embedded broker, and follows the link that it prints.
func openExample(t *testing.T, name string) (tab, *os.Process) {
	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-ldflags=-s -w", "-o", dir, "./examples/"+name).CombinedOutput()
	require.NoError(t, err, "%s", out)
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	example := exec.CommandContext(t.Context(), filepath.Join(dir, name), "--http", "127.0.0.1:0")
	example.Stderr, example.Env = log, []string{"TMPDIR=" + dir}
	require.NoError(t, example.Start())
	t.Cleanup(func() {
		_ = example.Wait() // The test's context has killed it.
		assert.NoError(t, log.Close())
	})
	var link []byte
	await(t, "the link", func() bool {
		printed, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		link = regexp.MustCompile(`http://\S+#token=\w+`).Find(printed)
		return link != nil
	})
	return openTab(t, string(link)), example.Process
}

func TestOrdersCanBeReadAndIsStaleWhenFrozen(t *testing.T) {
	begin(t)
	page, process := openExample(t, "orders")
	page.awaitText("#phase", "running")
	for _, name := range []string{"settled-right-repartition", "shipments-subscription-registration-topic", "shipments-subscription-response-topic", "unpaid-orders"} {
		assert.Contains(t, page.text(".step > b"), name)
	}
	page.assertReadable()

	// The page's own timers tell the time, since load delays them all alike and keeps their order. It polls
	// each second, so 3.5 s after a request that gets no answer is within 5 s of the freeze.
	page.eval(`(window.verdict = new Promise(done => {
		const original = fetch;
		fetch = (path, options) => {
			const timer = path === 'api/app' && setTimeout(() => done(shownText('#phase')), 3500);
			return original(path, options).finally(() => clearTimeout(timer));
		};
	}), 0)`)
	page.eval("new Promise(done => new MutationObserver(done).observe(document.getElementById('plot-time'), {childList: true}))")
	began := time.Now()
	require.NoError(t, process.Signal(syscall.SIGSTOP))
	page.awaitText("#stale", "does not answer")
	t.Log("shown after", time.Since(began))
	assert.Equal(t, "stale", page.eval("verdict"))
	require.NoError(t, process.Signal(syscall.SIGCONT))
	await(t, "the notice to go", func() bool { return page.text("#stale") == "" })
}

func TestTheShopCanBeReadAndUsedByKeyboard(t *testing.T) {
	begin(t)
	page, _ := openExample(t, "shop")
	page.awaitText(".step .badge", "holding")
	await(t, "five plots", func() bool { return page.eval("plotted()") == "5" })
	assert.Equal(t, "true", page.eval("graph.scrollWidth <= graph.clientWidth && graph.scrollHeight <= graph.clientHeight"), "a desktop shows the whole graph")
	assert.Equal(t, "1", page.eval("all('.edge.lookup').length"), "the customers lead to the join that reads them")

	tabTo := func(selector string) {
		t.Helper()
		for presses := 0; page.eval("document.activeElement.matches('"+selector+"')") != "true"; presses++ {
			require.Less(t, presses, 40, "Tab does not lead to %s", selector)
			page.press(kb.Tab)
		}
	}
	tabTo("#plots")
	now := page.text("#plot-time")
	await(t, "the plots to go back in time", func() bool {
		page.press(kb.ArrowLeft)
		return page.text("#plot-time") < now
	})

	tabTo(".step")
	page.press(kb.ArrowRight + kb.Enter)
	assert.Equal(t, "shop.orders", page.text("#detail h3"))
	page.press(kb.ArrowDown)
	assert.Equal(t, page.text(".step:focus > b"), page.text("#detail h3"))
	tabTo("#detail .link")
	page.press(kb.Enter)
	assert.Equal(t, "shop.orders", page.text("#detail h3"))
	page.press(kb.Escape)
	assert.Equal(t, "shop.orders", page.text("#details, .step:focus > b"))
	page.inspect("revenue")
	tabTo("#detail [data-store]")
	page.press(kb.Enter)
	assert.Equal(t, "revenue", page.eval("document.activeElement.value"), "a store's name leads to its entries")
	page.awaitText("#entries", "DE")
	tabTo("#next")
	tabTo("#setting")
	assert.Equal(t, "0", page.eval("unreachable()"))
	page.assertReadable()
}
