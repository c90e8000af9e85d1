package monitor

import "time"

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
