package browser

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func TestAStoppedBrokerIsNamed(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	in := start(t, c, table(c.CreateTopic(t, "in", 1)), nil)
	page := in.open()
	page.awaitText("#phase", "running")

	began := time.Now()
	in.proxy.Down()
	page.awaitText("#phase", "disconnected")
	t.Log("shown after", time.Since(began))
	assert.Regexp(t, `^Broker 127\.0\.0\.1:\d+ cannot be reached.*Since .*\d\d:\d\d:\d\dZ`, page.text("#findings li"))
	assert.NotContains(t, page.text("#findings"), "Rebalancing")
	page.awaitTitle("(disconnected) " + c.Name("app") + " · Freshet")

	in.proxy.Up()
	page.awaitText("#phase", "running")
}

func TestAFatalRecordStaysOnThePage(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	in := start(t, c, checking(topic), nil)
	page, other := in.open(), in.open() // One of them waits for the end, and tells the other.
	page.awaitText("#phase", "running")
	other.awaitText("#phase", "running")

	asked := in.asked.Load()
	await(t, "the page to wait for the end", func() bool { return in.asked.Load() > asked })
	c.Produce(t, pair(topic, "k", ""), pair(topic, "k", "<b>this</b>"))
	page.awaitText("#phase", "failed")
	other.awaitText("#failure", "cannot use <b>this</b>")
	page.awaitText("#stale", "cannot be reached")
	assert.Equal(t, "failed", page.text("#phase"))
	assert.Regexp(t, "^This instance failed.*"+topic+", partition 0, offset 1.*cannot use <b>this</b>", page.text("#failure"))

	in.stop()
	in.run(checking(topic), config.Map{config.ErrorsProcessingPolicy: "skip"})
	page.awaitText("#phase", "running")
	assert.Regexp(t, "^An earlier run failed.*cannot use", page.text("#failure"))
	page.click("#failure button")
	assert.Empty(t, page.text("#failure"))
}

func TestARestartIsAFreshStart(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	named := func(name string) *streams.Builder {
		b := streams.NewBuilder()
		streams.From(b, texts(topic)).ForEach(func(_, _ string) error { return nil }, streams.Named(name))
		return b
	}
	c.Produce(t, pair(topic, "a", ""), pair(topic, "b", ""))
	in := start(t, c, named("before"), config.Map{config.ClientRack: "old-rack"})
	page := in.open()
	page.inspect(topic)
	page.awaitText("#detail", "2 records in all")
	page.awaitText("#settings", "old-rack")
	in.awaitProcessed(2)
	page.eval(`(window.negative = [], new MutationObserver(() => negative.push(...shownText('figcaption b, .rate, .figures span').match(/-\d.*/g) ?? []))
		.observe(document.body, {subtree: true, childList: true}))`)

	in.stop()
	in.run(named("after"), config.Map{config.ClientRack: "new-rack"})
	page.awaitText("#settings", "new-rack")
	page.awaitText("#phase", "running")
	assert.Equal(t, topic+"\nafter", page.text(".step > b"))
	page.inspect(topic)
	page.awaitText("#detail", "0 records in all")
	assert.Empty(t, page.eval("negative"))
}

func TestAJoinSaysWhatItHoldsAndUntilWhen(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	left, right := c.CreateTopic(t, "left", 1), c.CreateTopic(t, "right", 1)
	b := streams.NewBuilder()
	streams.LeftJoinStreams(streams.From(b, texts(left)), streams.From(b, texts(right)), "paired", streams.JoinWindow{After: time.Minute},
		func(_, v string, _ serde.Optional[string]) (string, error) { return v, nil }).ForEach(func(_, _ string) error { return nil })
	c.Produce(t, at(1000, 0, pair(left, "k", "v")))
	in := start(t, c, b, nil)
	page := in.open()

	const held = "records with no partner until event time reaches 1970-01-01 00:01:01"
	page.awaitText("#findings", held)
	assert.NotContains(t, page.text("#findings"), "passed none on")
	assert.Equal(t, "holding", page.text(".step .badge"))

	// A finding keeps the focus while a graver one comes before it.
	page.eval("all('#findings .link')[0].focus()")
	in.Pause()
	page.awaitText("#findings li:first-child", "The app is paused")
	page.press(kb.Enter)
	assert.Regexp(t, "^paired.*"+held, page.text("#detail"))
}
