package browser

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

func TestThePageShowsMarkupAsText(t *testing.T) {
	begin(t)
	const key, value, label = `<img src=x onerror="document.title='hit'">`, `</td><script>document.title='hit'</script>&amp;`, "<i>check</i>"
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	b := streams.NewBuilder()
	streams.FromTable(b, texts(topic), streams.StoreName("rows")).ToStream().ForEach(func(_, v string) error {
		if v == value {
			return errors.New("bad " + v)
		}
		return nil
	}, streams.Named(label))
	c.Produce(t, pair(topic, key, value))
	in := start(t, c, b, config.Map{config.ErrorsProcessingPolicy: "skip", config.ClientRack: "<u>rack</u>"})
	in.awaitProcessed(1)

	page := openTab(t, in.server.URL+prefix)
	page.awaitText("#graph", "1 skipped")
	page.awaitText("#findings", label+" has dropped 1 record: skipped")
	page.awaitText("#settings", "<u>rack</u>")
	page.awaitText("#errors", "once the page is unlocked")
	page.enter("#token", "wrong"+kb.Enter)
	page.awaitText("#no-access", "refused")
	assert.NotContains(t, page.eval("document.body.textContent"), "hit")

	page.enter("#token", token+kb.Enter)
	page.awaitText("#entries", key+value)
	page.awaitText("#errors", "bad "+value)
	page.inspect(label)
	page.awaitText("#detail", label)
	page.choose("#view", "table")
	page.awaitText("#operators", label)
	assert.Equal(t, "0", page.eval("document.querySelectorAll('main :is(img, script, i, u)').length"))
	page.awaitTitle(c.Name("app") + " · Freshet")
	assert.Equal(t, "TypeError", page.eval("(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()"), "the policy forbids markup")
	assert.Empty(t, page.eval("performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.href) || r.responseStatus >= 300).map(r => r.name)"))

	page.eval("location.hash = '#token=wrong'")
	page.awaitText("#no-access", "refused")
	assert.NotContains(t, page.eval("document.body.textContent"), "hit")
	assert.Equal(t, in.server.URL+prefix+"/", page.eval("location.href"), "the token leaves the address")
}

func TestBrowsingStoresAndSettings(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	rows := []*kgo.Record{pair(topic, "0xab12", "is text"), pair(topic, "\xab\x12", "is binary")}
	for i := range 60 {
		rows = append(rows, pair(topic, fmt.Sprintf("k%02d", i), fmt.Sprint("value ", i)))
	}
	c.Produce(t, rows...)
	in := start(t, c, table(topic), nil)
	in.awaitProcessed(62)
	page := in.open()
	awaitKeys := func(want string) {
		t.Helper()
		await(t, "the keys "+want, func() bool { return strings.HasPrefix(page.text("#entries td:first-child"), want) })
	}

	awaitKeys("0xab12\nk00")
	for _, turn := range []struct{ button, first string }{{"#next", "k24"}, {"#next", "k49"}, {"#previous", "k24"}, {"#previous", "0xab12"}} {
		page.click(turn.button)
		awaitKeys(turn.first)
	}
	page.enter("#prefix", "0xab12"+kb.Enter)
	awaitKeys("0xab12\n0xab12bytes")
	assert.Equal(t, "is text\nis binary", page.text("#entries td:nth-child(2)"))
	page.enter("#prefix", "k")
	page.enter("#contains", "e 57"+kb.Enter)
	awaitKeys("k57")

	page.enter("#setting", "SESSION.time")
	assert.Regexp(t, `^session\.timeout\.ms300000code at instance_test\.go:\d+.*main\.consumer`, page.text("#settings tbody tr"))
	page.enter("#setting", "standby")
	assert.Contains(t, page.text("#settings"), "num.standby.replicas0default")
}

func TestEventTimeIsOnTheGraph(t *testing.T) {
	begin(t)
	const hot = "<i>hot</i>"
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	b := streams.NewBuilder()
	streams.WindowBy(streams.From(b, texts(topic)).GroupByKey(), streams.Tumbling(time.Second, 0)).Count("counts")
	in := start(t, c, b, nil)
	page := in.open()
	page.awaitText("#phase", "running")

	// Half of partition 0 is one key. Partition 1 is behind, and has a late record.
	var records []*kgo.Record
	for i := range 300 {
		records = append(records, at(9000, 0, pair(topic, []string{hot, fmt.Sprint(i)}[i%2], "")))
	}
	c.ProduceAt(t, append(records, at(5000, 1, pair(topic, "a", "")), at(1000, 1, pair(topic, "a", "")))...)
	page.awaitText(".step", "1 late")
	page.awaitText(".step", "hot key 50%")
	page.awaitText(".step .watermark", " d behind")
	page.inspect(topic)
	page.awaitText("#detail", hot+" has 50% of "+topic+", partition 0")
	page.inspect("counts")
	page.awaitText("#detail", "Watermark1970-01-01 00:00:05Z")
	page.awaitText("#detail", "Held back by"+topic+", partition 1")
	page.awaitText("#detail", "late "+topic+", partition 1, offset 1")
}

func TestTheBottleneckIsMarked(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	records := make([]*kgo.Record, 5000)
	for i := range records {
		records[i] = pair(topic, fmt.Sprint(i), "")
	}
	c.Produce(t, records...)
	b, quick := streams.NewBuilder(), func(_, _ string) {}
	streams.From(b, texts(topic)).Peek(quick).Peek(func(_, _ string) { time.Sleep(30 * time.Millisecond) }, streams.Named("slow")).Peek(quick)
	page := start(t, c, b, nil).open()
	page.awaitText(".step.bottleneck > b", "slow")
	page.awaitText(".step.bottleneck.flowing .badge", "bottleneck")
	await(t, "the diagnosis to lead to it", func() bool {
		page.eval("all('#tally .link')[0]?.click()")
		return page.text("#detail h3") == "slow"
	})
}
