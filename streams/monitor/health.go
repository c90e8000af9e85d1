package monitor

import (
	"fmt"
	"net/http"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// stuck returns the work that has waited longest for the instance itself, and for how long. No wait
// for a broker counts, since a restart would not end it.
func (m *Monitor) stuck() (what string, waited time.Duration) {
	what, since := m.view.Overdue()
	if what == "" {
		return "", 0
	}
	return what, time.Since(since)
}

// stuckLimit is how long an instance may be stuck and still be healthy. A callback has as long.
func (m *Monitor) stuckLimit() time.Duration {
	return m.view.Config.MainConsumer().Duration(config.MaxPollIntervalMs)
}

func (m *Monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	phase := m.view.Phase()
	if what, waited := m.stuck(); waited >= m.stuckLimit() && phase < status.Stopped {
		probe(w, false, fmt.Sprintf("stuck: %s is overdue by %s, and max.poll.interval.ms is %d", what, waited.Round(time.Second), m.stuckLimit().Milliseconds()))
		return
	}
	probe(w, phase < status.Stopped, phase.String())
}

func (m *Monitor) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	probe(w, m.view.Ready(), m.view.Phase().String())
}

func probe(w http.ResponseWriter, good bool, body string) {
	if w.Header().Set("Content-Type", "text/plain; charset=utf-8"); !good {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = fmt.Fprintln(w, body)
}
