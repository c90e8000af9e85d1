package browser

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

// assertReadable checks the page on a desktop and on a phone, in both themes.
func (b tab) assertReadable() {
	b.t.Helper()
	for _, width := range []int64{1280, 390} {
		b.do(chromedp.EmulateViewport(width, 900), chromedp.Reload())
		b.awaitText(".step .rate", "/s")
		for _, theme := range []string{"light", "dark"} {
			b.setTheme(theme)
			assert.Empty(b.t, b.eval("faults()"), "at %d pixels, %s", width, theme)
		}
	}
}

func TestAGraphOf200Operators(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	b, random := streams.NewBuilder(), rand.New(rand.NewPCG(1, 2))
	all := []streams.Stream[string, string]{streams.From(b, texts(c.CreateTopic(t, "in", 1)))}
	for i := range 200 {
		from, name := all[i], streams.Named(fmt.Sprintf("operator-%03d", i))
		if random.IntN(5) == 0 {
			from = all[random.IntN(i+1)]
		}
		if i%20 == 19 {
			all = append(all, from.Merge(all[i-10], name))
		} else {
			all = append(all, from.Peek(func(_, _ string) {}, name))
		}
	}
	page := start(t, c, b, nil).open()
	page.awaitText("#graph-size", "201 steps")
	assert.Empty(t, page.eval("faults()"))

	page.click("#zoom-fit")
	assert.Equal(t, "true", page.eval("graph.scrollWidth <= graph.clientWidth && graph.scrollHeight <= innerHeight"), "the overview has it all")
	page.enter("#find", "operator-177"+kb.Enter)
	assert.Equal(t, "1 of 201 steps", page.text("#graph-size"))
	assert.Equal(t, "operator-177", page.text("#detail h3"))
	assert.Equal(t, "true", page.eval("inView(all('.step[aria-expanded=true]')[0])"))
	assert.Empty(t, page.eval("settled().then(textFaults)"), "it is large enough to read again")
	page.choose("#view", "table")
	assert.Equal(t, "operator-177", page.text("#operators td:first-child"))
}
