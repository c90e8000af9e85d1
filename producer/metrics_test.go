package producer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/producer"
)

func awaitMessages(t *testing.T, p *producer.Producer, n int64) []producer.Metrics {
	t.Helper()
	require.Eventually(t, func() bool {
		all := p.Metrics()
		return len(all) > 0 && all[0].Messages.Count == n
	}, testTimeout, tick)
	return p.Metrics()
}

func TestMetricsCountWhatWasOnTheWire(t *testing.T) {
	t.Parallel()
	for _, acks := range []string{"-1", "0", "1"} {
		t.Run("acks="+acks, func(t *testing.T) {
			each(t, 3, func(t *testing.T, r *rig) {
				p := r.open(config.Map{"acks": acks, "compression.type": "gzip", "batch.size": 500, "linger.ms": 5})
				for _, key := range numbers(200) {
					require.NoError(t, p.Send(t.Context(), producer.Record{Topic: r.topic, Key: []byte(key), Value: []byte(hundred)}, nil))
				}
				require.NoError(t, p.Flush(t.Context()))
				r.awaitSent(200)
				var bytes int
				for _, b := range r.seen() {
					bytes += b.size
				}
				all := awaitMessages(t, p, 200)
				require.Len(t, all, 2)
				assert.Equal(t, []string{"", acks}, []string{all[0].Acks, all[1].Acks})
				for _, m := range all {
					assert.Equal(t, r.topic, m.Topic)
					assert.Equal(t, []int64{int64(bytes), 200, int64(len(r.seen())), 0},
						[]int64{m.Bytes.Count, m.Messages.Count, m.Requests.Count, m.Errors.Count})
				}
				var text strings.Builder
				require.NoError(t, p.WriteMetrics(&text))
				assert.Contains(t, text.String(), fmt.Sprintf("name=MessagesInPerSec,topic=%s,ack=%s Count=200 ", r.topic, acks))
			})
		})
	}
}

func TestMetricsOfLatencyAndErrors(t *testing.T) {
	each(t, 1, func(t *testing.T, r *rig) {
		p := r.open(config.Map{"linger.ms": forever})
		r.refuse(1, kerr.InvalidRecord.Code)
		r.send(p, "a", "b")
		require.Error(t, p.Flush(t.Context()))
		require.Error(t, p.Send(t.Context(), r.record(strings.Repeat("x", 2<<20)), nil))
		r.once(proxy.Action{DelayReply: quiet}, kmsg.Produce)
		r.warm(p)

		m := awaitMessages(t, p, 1)[1]
		assert.EqualValues(t, 3, m.Errors.Count)
		assert.GreaterOrEqual(t, m.Latency.Mean, quiet)
		assert.GreaterOrEqual(t, m.Latency.Max, m.Latency.P99)
		assert.Greater(t, m.Latency.P50, 100*time.Millisecond)
	})
}

func TestAcksSeriesCanBeOffOrExpire(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), 1)
	off := r.open(config.Map{"metrics.acks.enabled": false})
	r.warm(off)
	assert.Len(t, awaitMessages(t, off, 1), 1)

	brief := r.open(config.Map{"metrics.acks.idle.ms": 100})
	r.warm(brief)
	awaitMessages(t, brief, 1)
	require.Eventually(t, func() bool { return len(brief.Metrics()) == 1 }, testTimeout, tick)
	assert.EqualValues(t, 1, brief.Metrics()[0].Messages.Count, "the total stays")
}
