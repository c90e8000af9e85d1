package meter_test

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/meter"
)

// newSet returns a set and a function that moves its clock.
func newSet(o meter.Options) (*meter.Set, func(time.Duration)) {
	now := time.Unix(0, 0)
	o.Now = func() time.Time { return now }
	return meter.New(o), func(d time.Duration) { now = now.Add(d) }
}

func messages(s *meter.Set) map[string]int64 {
	counts := make(map[string]int64)
	for _, series := range s.Snapshot() {
		counts[series.Topic+"/"+series.Acks] = series.Messages.Count
	}
	return counts
}

func TestConcurrentSamplesSumToTheTotal(t *testing.T) {
	s := meter.New(meter.Options{})
	assert.Empty(t, s.Snapshot())
	var wg sync.WaitGroup
	for acks := int16(-1); acks <= 1; acks++ {
		wg.Go(func() {
			for range 1000 {
				s.Record("a", acks, meter.Sample{Messages: int64(acks) + 2})
			}
			s.Snapshot()
		})
	}
	wg.Wait()
	s.Record("b", 7, meter.Sample{Messages: 1})
	assert.Equal(t, map[string]int64{"a/": 6000, "a/-1": 1000, "a/0": 2000, "a/1": 3000, "b/": 1}, messages(s))
	assert.Zero(t, testing.AllocsPerRun(100, func() { s.Record("a", 1, meter.Sample{Latency: time.Second}) }))
}

func TestIdleSeriesExpireAndTotalsStay(t *testing.T) {
	s, advance := newSet(meter.Options{Idle: time.Minute})
	one := meter.Sample{Messages: 1}
	s.Record("t", 0, one)
	s.Record("t", 1, one)
	advance(59 * time.Second)
	s.Record("t", 1, one)
	assert.Equal(t, map[string]int64{"t/": 3, "t/0": 1, "t/1": 2}, messages(s))
	advance(time.Second)
	assert.Equal(t, map[string]int64{"t/": 3, "t/1": 2}, messages(s))
	advance(time.Hour)
	s.Record("t", 1, one) // restarts from zero, although nobody looked meanwhile
	assert.Equal(t, map[string]int64{"t/": 4, "t/1": 1}, messages(s))
}

func TestOff(t *testing.T) {
	s := meter.New(meter.Options{TotalsOnly: true})
	s.Record("t", 1, meter.Sample{Messages: 2})
	assert.Equal(t, map[string]int64{"t/": 2}, messages(s))

	s = nil
	s.Record("t", 1, meter.Sample{Messages: 2})
	assert.Empty(t, s.Snapshot())
}

func TestRatesFollowTheLoadThenDecay(t *testing.T) {
	s, advance := newSet(meter.Options{})
	load := func(perSecond int64, seconds int) meter.Reading {
		for range seconds {
			if perSecond > 0 {
				s.Record("t", 1, meter.Sample{Bytes: perSecond})
			}
			advance(time.Second)
		}
		return s.Snapshot()[0].Bytes
	}
	assert.Equal(t, meter.Reading{Count: 500, Mean: 100, Rate1: 100, Rate5: 100, Rate15: 100}, load(100, 5))

	busy := load(300, 60)
	assert.InDelta(t, 300-200*math.Exp(-1), busy.Rate1, 1e-6)
	assert.InDelta(t, 300-200*math.Exp(-1.0/5), busy.Rate5, 1e-6)
	assert.InDelta(t, 300-200*math.Exp(-1.0/15), busy.Rate15, 1e-6)

	idle := load(0, 300)
	assert.InDelta(t, busy.Rate1*math.Exp(-5), idle.Rate1, 1e-6)
	assert.InDelta(t, busy.Rate5*math.Exp(-1), idle.Rate5, 1e-6)
	assert.InDelta(t, 18500.0/365, idle.Mean, 1e-6)
}

func TestLatency(t *testing.T) {
	s := meter.New(meter.Options{})
	s.Record("t", 1, meter.Sample{Messages: 1})
	h := s.Snapshot()[1].Latency
	assert.Zero(t, h.Mean()+h.Quantile(0.5))

	for i := range 100 {
		s.Record("t", 1, meter.Sample{Latency: time.Duration(i+1) * time.Millisecond})
	}
	h = s.Snapshot()[1].Latency
	assert.InDelta(t, 50500*time.Microsecond, h.Mean(), 10)
	assert.InDelta(t, 50*time.Millisecond, h.Quantile(0.5), 10)
	assert.InDelta(t, 99*time.Millisecond, h.Quantile(0.99), 10)

	s.Record("t", 1, meter.Sample{Latency: time.Hour})
	assert.Equal(t, time.Hour, s.Snapshot()[1].Latency.Quantile(1))
}

func TestText(t *testing.T) {
	s, advance := newSet(meter.Options{})
	s.Record("perf-test", -1, meter.Sample{Bytes: 4096, Messages: 10, Requests: 1})
	s.Record("x,ack=1 Count=9\n", 0, meter.Sample{Errors: 1})
	advance(5 * time.Second)
	var text strings.Builder
	require.NoError(t, meter.WriteText(&text, meter.BrokerTopicMetrics, s.Snapshot()))

	lines := strings.Split(strings.TrimSpace(text.String()), "\n")
	require.Len(t, lines, 14)
	const rates = " Count=4096 OneMinuteRate=819.200 FiveMinuteRate=819.200 FifteenMinuteRate=819.200 MeanRate=819.200"
	assert.Equal(t, "kafka.server:type=BrokerTopicMetrics,name=BytesInPerSec,topic=perf-test"+rates, lines[0])
	assert.Equal(t, "kafka.server:type=BrokerTopicMetrics,name=BytesInPerSec,topic=perf-test,ack=-1"+rates, lines[3])
	assert.Contains(t, lines[13], `name=ErrorsPerSec,topic="x,ack=1\x20Count=9\n",ack=0 Count=1 `)
}

func TestTopicsThatOnlyFailAreBounded(t *testing.T) {
	s, _ := newSet(meter.Options{TotalsOnly: true})
	for i := range 5000 {
		s.Record(strconv.Itoa(i), 1, meter.Sample{Errors: 1})
	}
	s.Record("works", 1, meter.Sample{Messages: 1})
	s.Record("works", 1, meter.Sample{Errors: 1})
	failures := map[string]int64{}
	for _, series := range s.Snapshot() {
		failures[series.Topic] = series.Errors.Count
	}
	assert.Equal(t, 1002, len(failures))
	assert.Equal(t, []int64{1, 4000, 1}, []int64{failures["999"], failures[""], failures["works"]})
}
