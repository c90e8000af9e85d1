package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestABrokerThatHangsShowsWithinFiveSeconds(t *testing.T) {
	// At worst it hangs just after an answer, and the page has just polled when that is known.
	const pagePoll = time.Second
	hung := time.UnixMilli(1_000_000)
	asked := hung.Add(sampleInterval)
	w := brokerWatch{brokers: map[int32]*broker{1: {address: "one:9092", answered: true, asked: asked}}}

	_, connected := w.view(asked.Add(time.Second))
	assert.True(t, connected, "a slow answer is no outage")
	all, connected := w.view(hung.Add(5*time.Second - pagePoll))
	assert.False(t, connected)
	assert.Equal(t, []brokerView{{"one:9092", asked.UnixMilli(), noAnswer}}, all)
}
