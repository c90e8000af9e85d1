package monitor

import (
	"iter"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/engine"
)

// MetricNames lists the app's own metrics, without their prefix.
func MetricNames() (names []string) {
	for _, f := range families {
		names = append(names, f.name)
	}
	return names
}

// ShiftClock makes a monitor that has not yet served tell another time to its peers.
func (m *Monitor) ShiftClock(by time.Duration) {
	m.replays.epoch += by.Microseconds()
	m.replays.floor = m.replays.epoch
}

// NewReplayGuard returns a guard's clock and its verdict.
func NewReplayGuard() (now func() int64, admits func(nonce string, time int64) bool) {
	g := newReplayGuard()
	return g.now, func(nonce string, time int64) bool { return g.admits(proof{nonce: nonce, time: time}) }
}

// NewOfEngine is New for an engine with options that no app has.
func NewOfEngine(e *engine.Engine) (*Monitor, error) { return newMonitor(e.View(), nil) }

// AwaitingEnd counts the requests that wait for the app's end.
func (m *Monitor) AwaitingEnd() int { return int(m.awaitingEnd.Load()) }

// HistoryOf returns the times that a history keeps, of those given.
func HistoryOf(times iter.Seq[int64]) []int64 {
	var h history
	for time := range times {
		h.add(&appView{Time: time})
	}
	return h.after(0).Time
}

// The types of /api/app.
type (
	AppView      = appView
	InstanceView = instanceView
)
