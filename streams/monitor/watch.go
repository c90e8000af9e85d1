package monitor

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
)

const (
	sampleInterval  = time.Second
	profileInterval = 20 * time.Millisecond
	// A request for the app's end waits endPoll at most, and the run waits endLinger for its answer to be sent.
	endPoll, endLinger = 5 * time.Second, time.Second
)

// watch is what a monitor gathers while its app runs, so that no request waits for a broker or a peer.
type watch struct {
	samples samples
	brokers brokerWatch
	surveys surveys
	history history

	ended       chan struct{}
	awaitingEnd atomic.Int32
}

// follow gathers until the app has ended.
func (m *Monitor) follow(ended <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { every(ctx, profileInterval, func(time.Time) { m.view.Profile() }) })
	running.Go(func() {
		every(ctx, sampleInterval, func(now time.Time) { m.samples.add(m.sample(m.view.Status(), now)) })
	})
	// Settings with which no client can be made end the run too, with the reason.
	client, err := m.view.NewAdmin()
	if err == nil {
		seeds := strings.Join(m.view.Config.Admin().List(config.BootstrapServers), ",")
		running.Go(func() { m.brokers.run(ctx, client, seeds, m.topics) })
		running.Go(func() { every(ctx, sampleInterval, func(now time.Time) { m.surveyIfDue(ctx, client, now) }) })
	}
	<-ended
	if cancel(); err == nil {
		client.Close()
	}
	running.Wait()
	m.samples.clear()
	close(m.ended)
	for began := time.Now(); m.awaitingEnd.Load() > 0 && time.Since(began) < endLinger; {
		time.Sleep(time.Millisecond)
	}
}

// every calls f at once, and then an interval after each call, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func(now time.Time)) {
	for ok := true; ok; ok = await.Sleep(ctx, interval) {
		f(time.Now())
	}
}

// topics lists those that the app is known to read or write.
func (m *Monitor) topics() []string {
	g := m.view.Graph
	names := g.InputTopics(m.app)
	if plan := m.surveys.last().plan; plan != nil {
		names = slices.AppendSeq(names, maps.Keys(plan.Partitions))
	}
	for _, global := range g.Globals {
		names = append(names, global.Topic)
	}
	for _, series := range m.view.Produced() {
		if series.Messages.Count > 0 {
			names = append(names, series.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// serveEnd answers once the app has ended. A program may exit as soon as Run returns, long before
// a page's next poll, so Run waits for this answer.
func (m *Monitor) serveEnd(w http.ResponseWriter, r *http.Request) {
	m.awaitingEnd.Add(1)
	defer m.awaitingEnd.Add(-1)
	select {
	case <-r.Context().Done():
	case <-time.After(endPoll):
		w.WriteHeader(http.StatusNoContent)
	case <-m.ended:
		body, _ := json.Marshal(m.wholeApp(m.admits(r))) // No field can fail.
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if _, err := w.Write(body); err == nil {
			_ = http.NewResponseController(w).Flush() // If it cannot, the answer goes as the handler returns.
		}
	}
}
