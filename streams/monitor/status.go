package monitor

import (
	"github.com/freshet-go/freshet/config"
)

// about is what the page asks for once.
type about struct {
	App        string                               `json:"app"`
	Boot       string                               `json:"boot"`
	Guarantee  string                               `json:"guarantee"`
	Unlockable bool                                 `json:"unlockable"`
	Nodes      []nodeAbout                          `json:"nodes"`
	Stores     []storeView                          `json:"stores"`
	Settings   map[string]map[string]config.Setting `json:"settings"`
}

type nodeAbout struct {
	Sub      int      `json:"sub"`
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Site     string   `json:"site"`
	Topic    string   `json:"topic"`
	Stores   []string `json:"stores"`
	Children []int    `json:"children"`
	// Reader is the node that reads this one's internal topic, or -1.
	Reader int `json:"reader"`
}

type storeView struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Key   string `json:"key"`
	Value string `json:"value"`
	// Topic is set for a global store.
	Topic string `json:"topic"`
}

func (m *Monitor) about() about {
	g, cfg := m.view.Graph, m.view.Config
	a := about{
		App: m.app, Boot: m.boot, Guarantee: cfg.Streams().String(config.ProcessingGuarantee), Unlockable: m.unlockable(),
		Nodes: make([]nodeAbout, len(g.Nodes)), Settings: cfg.Explain(),
	}
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			v := nodeAbout{Sub: sub.ID, Kind: n.Kind, Name: n.Name, Site: n.Site, Topic: n.Topics(), Stores: n.StoreNames(), Reader: -1}
			for _, e := range n.Children {
				v.Children = append(v.Children, e.To.ID)
			}
			if n.Sink != nil && n.Sink.Internal != nil {
				v.Reader = n.Sink.Internal.Reader.ID
			}
			a.Nodes[n.ID] = v
		}
		for _, s := range sub.Stores {
			a.Stores = append(a.Stores, storeView{s.Name, s.Kind, s.KeyType, s.ValueType, ""})
		}
	}
	for _, global := range g.Globals {
		s := global.Spec
		a.Stores = append(a.Stores, storeView{s.Name, s.Kind, s.KeyType, s.ValueType, global.Topic})
	}
	return a
}

// statusView is one instance's totals. Its findings are those of the whole app.
type statusView struct {
	Time     int64  `json:"time"`
	Boot     string `json:"boot"`
	Process  string `json:"process"`
	Phase    string `json:"phase"`
	Paused   bool   `json:"paused"`
	Unlocked bool   `json:"unlocked"`

	Lag        int64 `json:"lag"`
	Rebalances int64 `json:"rebalances"`
	Recoveries int64 `json:"recoveries"`
	Latency    sum   `json:"latency"`
	Commits    sum   `json:"commits"`
	In         int64 `json:"in"`
	Out        int64 `json:"out"`

	Nodes    []nodeStatus  `json:"nodes"`
	Findings []finding     `json:"findings"`
	Restores []restoreView `json:"restores"`
	Errors   []errorView   `json:"errors"`
}

type nodeStatus struct {
	Records int64 `json:"records"`
	Dropped int64 `json:"dropped"`
	Holding bool  `json:"holding"`
}

func (m *Monitor) status(unlocked bool) statusView {
	at := m.moment()
	own, now := m.report(&at, unlocked), &at.now
	v := statusView{
		Time: now.at.UnixMilli(), Boot: m.boot, Process: at.Process, Phase: own.Phase, Paused: at.Paused, Unlocked: unlocked,
		Rebalances: at.Rebalances, Recoveries: at.Recoveries, Latency: now.latency, Commits: now.commits, In: now.in, Out: now.out,
		Nodes: make([]nodeStatus, len(own.Nodes)), Findings: m.merge(&at, own, unlocked).Findings, Restores: own.Restores, Errors: own.Errors,
	}
	for id, n := range own.Nodes {
		v.Nodes[id] = nodeStatus{n.Records, n.Dropped, n.Holding != "" && !n.Awaiting}
	}
	for _, t := range at.Tasks {
		for _, in := range t.Inputs {
			v.Lag += max(0, in.Lag)
		}
	}
	return v
}
