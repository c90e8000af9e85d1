package monitor

import (
	"errors"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// about is what the page asks for once.
type about struct {
	App        string                               `json:"app"`
	Guarantee  string                               `json:"guarantee"`
	Unlockable bool                                 `json:"unlockable"`
	Nodes      []nodeView                           `json:"nodes"`
	Stores     []storeView                          `json:"stores"`
	Settings   map[string]map[string]config.Setting `json:"settings"`
}

type nodeView struct {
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
		App: m.app, Guarantee: cfg.Streams().String(config.ProcessingGuarantee), Unlockable: m.unlockable(),
		Nodes: make([]nodeView, len(g.Nodes)), Settings: cfg.Explain(),
	}
	for _, sub := range g.Subs {
		for _, n := range sub.Nodes {
			v := nodeView{Sub: sub.ID, Kind: n.Kind, Name: n.Name, Site: n.Site, Topic: n.Topics(), Stores: n.StoreNames(), Reader: -1}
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

// statusView is what the page asks for each second. The page takes rates from two of them.
type statusView struct {
	Time     int64  `json:"time"`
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

type sum struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

type nodeStatus struct {
	Records int64 `json:"records"`
	Dropped int64 `json:"dropped"`
	Holding bool  `json:"holding"`
}

type restoreView struct {
	Store     string `json:"store"`
	Partition int32  `json:"partition"`
	Done      int64  `json:"done"`
	Total     int64  `json:"total"`
}

type errorView struct {
	Time int64  `json:"time"`
	Text string `json:"text"`
}

func (m *Monitor) status(unlocked bool) statusView {
	s, g := m.view.Status(), m.view.Graph
	a := &s.Activity
	v := statusView{
		Time: time.Now().UnixMilli(), Process: s.Process, Phase: s.Phase.String(), Paused: s.Paused, Unlocked: unlocked,
		Rebalances: s.Rebalances, Recoveries: s.Recoveries, Findings: diagnose(g, s, time.Now()), Nodes: make([]nodeStatus, len(g.Nodes)),
		Latency: sum{a.Latency.Count, a.Latency.Seconds}, Commits: sum{a.CommitLatency.Count, a.CommitLatency.Seconds},
	}
	written := map[string]int64{}
	for _, series := range m.view.Produced() {
		if series.Acks != "" {
			continue
		}
		if written[series.Topic] = series.Messages.Count; !m.view.IsInternal(series.Topic) {
			v.Out += series.Messages.Count
		}
	}
	for _, n := range g.Nodes {
		node := nodeStatus{Records: countsOf(a, n).Forwarded, Dropped: dropped(countsOf(a, n))}
		if n.Source != nil && n.Source.Internal == nil {
			v.In += node.Records + node.Dropped
		} else if n.Sink != nil {
			node.Records = m.sunk(n, a, written)
		}
		v.Nodes[n.ID] = node
	}
	for _, t := range s.Tasks {
		for _, op := range t.Operators {
			if op.Holding != "" {
				v.Nodes[op.Node].Holding = true
			}
		}
		for _, in := range t.Inputs {
			v.Lag += max(0, in.Lag)
		}
	}
	for _, r := range restoring(s) {
		v.Restores = append(v.Restores, restoreView{r.Store, r.Partition, r.Position - r.Start, max(r.End, r.Position) - r.Start})
	}
	for _, note := range slices.Backward(s.Notes) {
		v.Errors = append(v.Errors, errorView{note.Time.UnixMilli(), errorText(note.Err, unlocked)})
	}
	return v
}

// sunk returns what the brokers have taken for a sink's topic or, if it has no one topic, its input.
func (m *Monitor) sunk(n *graph.Node, a *status.Activity, written map[string]int64) (records int64) {
	if n.Sink.Internal != nil {
		return written[n.Sink.Internal.Name(m.app)]
	} else if n.Sink.Topic != "" {
		return written[n.Sink.Topic]
	}
	for _, parent := range n.Parents {
		records += countsOf(a, parent).Forwarded
	}
	return records
}

func countsOf(a *status.Activity, n *graph.Node) task.Counts {
	if n.ID < len(a.Nodes) {
		return a.Nodes[n.ID]
	}
	return task.Counts{}
}

func dropped(c task.Counts) (total int64) {
	for _, n := range c.Dropped {
		total += n
	}
	return total
}

// restoring lists the partitions that hold a task or the whole instance up.
func restoring(s status.Status) (all []status.Restore) {
	for _, t := range s.Tasks {
		if t.Role == status.RoleRestoring {
			all = append(all, t.Stores...)
		}
	}
	if s.Phase == status.Restoring && len(s.Tasks) == 0 {
		all = append(all, s.Globals...)
	}
	return all
}

// errorText gives a locked page only where an error happened, as its cause may quote a record.
func errorText(err error, unlocked bool) string {
	if unlocked {
		return clip(err.Error())
	}
	const hidden = "its text is in the log, and shown here once the page is unlocked"
	if e, ok := errors.AsType[*task.RecordError](err); ok {
		return (&task.RecordError{Position: e.Position, Operator: e.Operator, Stage: e.Stage, Err: errors.New(hidden)}).Error()
	}
	return "an error: " + hidden
}
