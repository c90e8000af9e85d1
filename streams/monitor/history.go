package monitor

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// The history has a point every historyStep at most, so 721 of them bound its memory.
const historySpan, historyStep = time.Hour, 5 * time.Second

// history is the whole app's last hour.
type history struct {
	mu     sync.Mutex
	points []point // oldest first
}

type point struct {
	time, lag, memory      int64
	in, out                float64
	watermarkDelay, commit *float64
}

type historyView struct {
	Boot           string     `json:"boot"`
	Time           []int64    `json:"time"`
	In             []float64  `json:"in"`
	Out            []float64  `json:"out"`
	Lag            []int64    `json:"lag"`
	WatermarkDelay []*float64 `json:"watermarkDelay"`
	Commit         []*float64 `json:"commit"`
	Memory         []int64    `json:"memory"`
}

func (h *history) add(v *appView) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Points that are later than this one are from before the clock was set back.
	h.points = slices.DeleteFunc(h.points, func(p point) bool { return p.time < v.Time-historySpan.Milliseconds() || p.time > v.Time })
	step := historyStep.Milliseconds()
	if n := len(h.points); n == 0 || v.Time/step > h.points[n-1].time/step {
		h.points = append(h.points, point{v.Time, v.Lag, v.Memory, v.InRate, v.OutRate, v.WatermarkDelay, v.CommitTime})
	}
}

func (h *history) after(since int64) historyView {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := historyView{Time: []int64{}, In: []float64{}, Out: []float64{}, Lag: []int64{}, WatermarkDelay: []*float64{}, Commit: []*float64{}, Memory: []int64{}}
	for _, p := range h.points {
		if p.time > since {
			v.Time, v.In, v.Out, v.Lag = append(v.Time, p.time), append(v.In, p.in), append(v.Out, p.out), append(v.Lag, p.lag)
			v.WatermarkDelay, v.Commit, v.Memory = append(v.WatermarkDelay, p.watermarkDelay), append(v.Commit, p.commit), append(v.Memory, p.memory)
		}
	}
	return v
}

func (m *Monitor) serveHistory(w http.ResponseWriter, r *http.Request) {
	text := r.URL.Query().Get("since")
	since, err := strconv.ParseInt(text, 10, 64)
	if err != nil && text != "" {
		http.Error(w, "since must be a time in Unix milliseconds", http.StatusBadRequest)
		return
	}
	v := m.history.after(since)
	v.Boot = m.boot
	writeJSON(w, v)
}
