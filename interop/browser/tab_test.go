package browser

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

const patience = 90 * time.Second

// shared ends when the tests do, and with it the browser.
var shared, endShared = context.WithCancel(context.Background())

func TestMain(m *testing.M) {
	// The tests mostly wait for the page's next poll, so all of them run at once.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	code := m.Run()
	endShared()
	sharedEnded.Wait()
	os.Exit(code)
}

var sharedEnded sync.WaitGroup

// chromium starts the one headless browser, which can reach only the loopback address.
var chromium = sync.OnceValues(func() (context.Context, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(patience))...)
	ctx, closeBrowser := chromedp.NewContext(allocator)
	sharedEnded.Go(func() {
		<-shared.Done()
		closeBrowser()
		stop()
	})
	return ctx, chromedp.Do(ctx)
})

// begin starts each test.
func begin(t *testing.T) {
	kafkatest.RequireKafka(t) // That switch stands for every test that needs more than Go.
	t.Parallel()
}

// tab is a page in a window of its own. An exception that the page does not catch fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	browser, err := chromium()
	require.NoError(t, err, "this test needs Chromium")
	ctx, closeTab := chromedp.NewContext(browser)
	b := tab{t, ctx}
	t.Cleanup(func() {
		defer closeTab()
		assert.Equal(t, "", b.eval("uncaught"))
		if t.Failed() {
			t.Log("the page showed:\n" + b.eval("document.body.innerText"))
		}
	})
	b.do(chromedp.EmulateViewport(1280, 900))
	_, err = chromedp.Call(ctx, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{Source: checks})
	require.NoError(t, err)
	b.do(chromedp.Navigate(url))
	return b
}

// checks are the functions that tests call in the page.
//
//go:embed checks.js
var checks string

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// eval returns the value of a script as text, once any promise of it is kept.
func (b tab) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+script+").then(String)", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return result
}

// text returns the text of all that a selector matches, as far as it is shown.
func (b tab) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("shownText(%q)", selector))
}

func (b tab) awaitText(selector, text string) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%s to show %s", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
}

// awaitTitle waits, since under load the page is rightly stale now and then.
func (b tab) awaitTitle(title string) {
	b.t.Helper()
	await(b.t, "the title "+title, func() bool { return b.eval("document.title") == title })
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// enter types into a field, in place of what it has.
func (b tab) enter(selector, keys string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("(field => (field.value = '', field.focus()))(document.querySelector(%q))", selector))
	b.press(keys)
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b tab) choose(selector, value string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("(list => (list.value = %q, list.dispatchEvent(new Event('change'))))(document.querySelector(%q))", value, selector))
}

// inspect opens the details of the step with a name.
func (b tab) inspect(name string) {
	b.t.Helper()
	b.awaitText(".step .rate", "/s")
	b.eval(fmt.Sprintf("all('.step > b').findLast(b => b.textContent === %q).click()", name))
}

func (b tab) setTheme(theme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
	require.NoError(b.t, err)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
