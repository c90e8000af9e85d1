package monitor

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

const (
	keptErrors = 20
	// An app has a bottleneck only if it is behind, and an instance's operators keep this many cores busy.
	bottleneckCores = 0.5
)

// appView is the whole app, as one instance sees it. The page asks for it each second.
type appView struct {
	// These are of the instance that serves it.
	Time          int64          `json:"time"`
	Boot          string         `json:"boot"`
	Phase         string         `json:"phase"`
	Paused        bool           `json:"paused"`
	Unlocked      bool           `json:"unlocked"`
	Connected     bool           `json:"connected"`
	Brokers       []brokerView   `json:"brokers"`
	Rebalances    int64          `json:"rebalances"`
	Recoveries    int64          `json:"recoveries"`
	LastRebalance *rebalanceView `json:"lastRebalance"`
	Failure       *errorView     `json:"failure"`

	InRate         float64  `json:"inRate"`
	OutRate        float64  `json:"outRate"`
	DroppedRate    float64  `json:"droppedRate"`
	Lag            int64    `json:"lag"`
	Latency        *float64 `json:"latency"`
	CommitTime     *float64 `json:"commitTime"`
	WatermarkDelay *float64 `json:"watermarkDelay"`
	Memory         int64    `json:"memory"`

	Findings  []finding      `json:"findings"`
	Errors    []errorView    `json:"errors"`
	Nodes     []nodeView     `json:"nodes"`
	Instances []instanceView `json:"instances"`
}

type rebalanceView struct {
	Time   int64  `json:"time"`
	Reason string `json:"reason"`
}

func (m *Monitor) wholeApp(unlocked bool) *appView {
	at := m.moment()
	return m.merge(&at, m.report(&at, unlocked), unlocked)
}

// merge adds the other instances' last reports to this one's.
func (m *Monitor) merge(at *moment, own report, unlocked bool) *appView {
	v := &appView{
		Time: at.now.at.UnixMilli(), Boot: m.boot, Phase: own.Phase, Paused: at.Paused, Unlocked: unlocked,
		Rebalances: at.Rebalances, Recoveries: at.Recoveries, Nodes: make([]nodeView, len(own.Nodes)),
	}
	if v.Brokers, v.Connected = m.brokers.view(at.now.at); at.Rebalances > 0 {
		v.LastRebalance = &rebalanceView{at.RebalancedAt.UnixMilli(), at.RebalanceReason}
	}
	if at.Failure != nil {
		v.Failure = new(errorOf(*at.Failure, own.Name, unlocked))
	}
	own.Self = true
	reports, s := []report{own}, m.surveys.last()
	for _, host := range s.hosts {
		// Once the instance has ended, it hears no more of the others.
		if p, other := s.peers[host.Process]; other && at.Phase < status.Stopped {
			reports = append(reports, s.reportOf(host, p, unlocked))
		}
	}
	var latency, commits sum
	var cores float64
	for _, r := range reports {
		v.InRate, v.OutRate, v.DroppedRate, v.Memory = v.InRate+r.InRate, v.OutRate+r.OutRate, v.DroppedRate+r.DroppedRate, v.Memory+r.Memory
		latency, commits, cores = latency.plus(r.Latency), commits.plus(r.Commits), max(cores, r.Cores)
		v.Errors, v.Instances = append(v.Errors, r.Errors...), append(v.Instances, r.instanceView)
		for id := 0; r.Topology == own.Topology && id < min(len(r.Nodes), len(v.Nodes)); id++ {
			v.Nodes[id].add(r.Nodes[id])
		}
	}
	v.Latency, v.CommitTime, v.WatermarkDelay = latency.mean(), commits.mean(), watermarkDelay(v.Nodes, at.now.at)
	v.Errors = first(keptErrors, v.Errors, func(a, b errorView) int { return cmp.Compare(b.Time, a.Time) })
	slices.SortFunc(v.Instances, func(a, b instanceView) int { return a.compare(b.instance) })
	if v.addLag(s); cores >= bottleneckCores && float64(v.Lag) > v.InRate {
		v.markBottleneck()
	}
	v.Findings = diagnose(m.view.Graph, v, reports)
	return v
}

// reportOf returns another instance's report, or else what the group and the brokers say of it.
func (s *survey) reportOf(host assign.Host, p peer, unlocked bool) (r report) {
	switch {
	case unlocked && p.unlocked != nil:
		r = *p.unlocked
	case p.locked != nil:
		r = *p.locked
	default:
		r.instance = assigned(host, query.Reason(p.problem), s.lag)
		if !p.silentSince.IsZero() {
			r.SilentSince = p.silentSince.UnixMilli()
		}
	}
	r.Name, r.Endpoint, r.Self = host.Name(), host.Endpoint, false
	return r
}

// addLag takes each task's lag from its owner or, if no instance runs it, from the brokers.
func (v *appView) addLag(s *survey) {
	told := map[string]int64{}
	for i := range v.Instances {
		in := &v.Instances[i]
		for _, t := range in.Tasks {
			if t.Role == string(status.RoleActive) && t.Lag >= 0 {
				// A task that has moved may still be in the last report of its former owner.
				if in.Lag += t.Lag; in.Self || !has(told, t.ID) {
					told[t.ID] = t.Lag
				}
			}
		}
	}
	for _, lag := range told {
		v.Lag += lag
	}
	for _, id := range tasksOf(s.plan) {
		if !has(told, id.String()) {
			v.Lag += max(0, s.lag(id))
		}
	}
}

func has(lags map[string]int64, task string) bool {
	_, ok := lags[task]
	return ok
}

func (v *appView) markBottleneck() {
	busiest := &nodeView{}
	for id := range v.Nodes {
		if v.Nodes[id].Busy > busiest.Busy {
			busiest = &v.Nodes[id]
		}
	}
	busiest.Bottleneck = true
}
