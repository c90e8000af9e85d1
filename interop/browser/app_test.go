package browser

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestAnotherInstanceIsShownAndIsSilentOnceKilled(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	skip := config.Map{config.ErrorsProcessingPolicy: "skip"}
	one := start(t, c, checking(topic), skip)
	page := one.open()
	page.awaitText("#phase", "running")
	two := start(t, c, checking(topic), skip)
	await(t, "a task each", func() bool {
		return page.text(".figures > :first-child") == "Tasks1\nTasks1" && page.text(".instance .badge") == "running\nrunning" &&
			page.eval("all('.task.active').length") == "2"
	})
	page.awaitText("#rebalance", "Last rebalance")
	assert.Regexp(t, `^Last rebalance .* ago: \w`, page.text("#rebalance"))

	c.ProduceAt(t, at(1, 0, pair(topic, "k", "bad")), at(1, 1, pair(topic, "k", "bad")))
	page.awaitText("#errors", "on "+one.address())
	page.awaitText("#errors", "on "+two.address())
	page.awaitText(".step", "2 skipped")
	produced := int64(2)
	await(t, "a rate on both", func() bool {
		c.ProduceAt(t, at(1, 0, pair(topic, "k", "")), at(1, 1, pair(topic, "k", "")))
		produced += 2
		return page.eval("all('.figures > :nth-child(2) span').filter(rate => parseFloat(rate.textContent) > 0).length") == "2"
	})
	await(t, "a commit", func() bool { return one.Totals().Processed+two.Totals().Processed == produced })

	two.kill()
	for _, lag := range []string{"Lag10", "Lag20"} {
		for i := range int32(20) {
			c.ProduceAt(t, at(1, i%2, pair(topic, "k", "")))
		}
		page.awaitText(".instance:first-child h3", two.address()+" silent for")
		page.awaitText(".instance:first-child .figures", lag)
		page.awaitText("figcaption", lag)
	}
	assert.Contains(t, page.text("#findings"), "Instance "+two.address()+" is silent")
	assert.NotContains(t, page.text("#findings"), "All input")
	page.awaitText("#phase", "needs attention")
}

func TestARestoreShowsItsTimeLeft(t *testing.T) {
	begin(t)
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	records := make([]*kgo.Record, 6000)
	for i := range records {
		records[i] = pair(topic, fmt.Sprint(i), strings.Repeat("x", 2000))
	}
	c.Produce(t, records...)
	in := start(t, c, table(topic), config.Map{config.CompressionType: "none"})
	page := in.open()
	in.awaitProcessed(6000)
	in.stop()

	// A fetch a second, of one batch each, makes the restore outlast the test.
	in.proxy.Intercept(func(r *proxy.Request) (a proxy.Action) {
		if strings.HasSuffix(r.ClientID, "-restore-consumer") {
			a.DelayReply = time.Second
		}
		return a
	}, kmsg.Fetch)
	in.run(table(topic), config.Map{config.StateDir: t.TempDir(), "restore.consumer.max.partition.fetch.bytes": 1024})
	estimate := regexp.MustCompile(`^Restoring rows, partition 0: [\d.]+K? of [\d.]+K, [\d.]+ \w+ left$`)
	await(t, "an estimate", func() bool { return estimate.MatchString(page.text(".restore")) })
	page.awaitText("#phase", "restoring")
}
