package monitor

import (
	"errors"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// report is what an instance tells of itself. One of the first release tells only its phase and tasks.
type report struct {
	instanceView
	// Topology tells whether Nodes are numbered as another instance's are.
	Topology string     `json:"topology"`
	Nodes    []nodeView `json:"nodes"`
	// These are of the last few seconds. Cores is how many its operators kept busy.
	DroppedRate float64 `json:"droppedRate"`
	Cores       float64 `json:"cores"`
	Latency     sum     `json:"latency"`
	Commits     sum     `json:"commits"`

	Findings []finding   `json:"findings"`
	Errors   []errorView `json:"errors"`
}

type instanceView struct {
	instance
	Name        string        `json:"name"`
	Paused      bool          `json:"paused"`
	SilentSince int64         `json:"silentSince,omitempty"`
	InRate      float64       `json:"inRate"`
	OutRate     float64       `json:"outRate"`
	Lag         int64         `json:"lag"`
	Memory      int64         `json:"memory"`
	Restores    []restoreView `json:"restores"`
}

type restoreView struct {
	Store       string  `json:"store"`
	Partition   int32   `json:"partition"`
	Done        int64   `json:"done"`
	Total       int64   `json:"total"`
	SecondsLeft float64 `json:"secondsLeft,omitempty"`
}

type errorView struct {
	Time     int64       `json:"time"`
	Text     string      `json:"text"`
	Instance string      `json:"instance"`
	Record   *recordView `json:"record,omitempty"`
}

type recordView struct {
	position
	Operator string `json:"operator"`
	Stage    string `json:"stage"`
}

type position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// moment is the instance's status, with what came shortly before it.
type moment struct {
	status.Status
	now sample
	// earlier is never empty, and oldest first.
	earlier []sample
}

func (m *Monitor) moment() moment {
	earlier := m.samples.recent() // Taken first, so that no total is behind them.
	s := m.view.Status()
	m.surveys.last().freshenLag(s.Tasks)
	now := m.sample(s, time.Now())
	if len(earlier) == 0 {
		earlier = []sample{now}
	}
	return moment{s, now, earlier}
}

// rate turns the growth of a total since the first earlier sample into a rate.
func (at *moment) rate(growth int64) float64 {
	return float64(max(0, growth)) / max(at.now.at.Sub(at.earlier[0].at), sampleInterval).Seconds()
}

// report has keys and the text of errors only if unlocked.
func (m *Monitor) report(at *moment, unlocked bool) report {
	now, then := &at.now, &at.earlier[0]
	self := assign.Host{Process: at.Process, Endpoint: m.view.Config.Streams().String(config.ApplicationServer)}
	r := report{
		instanceView: instanceView{
			instance: describeSelf(at.Status), Name: self.Name(), Paused: at.Paused, Memory: processMemory(), Restores: at.restores(),
			InRate: at.rate(now.in - then.in), OutRate: at.rate(now.out - then.out),
		},
		Topology: m.topology, Nodes: m.nodes(at, unlocked), Findings: m.diagnoseSelf(at, unlocked),
		DroppedRate: at.rate(now.dropped - then.dropped), Latency: now.latency.minus(then.latency), Commits: now.commits.minus(then.commits),
	}
	r.Endpoint = self.Endpoint
	for id, counts := range now.nodes {
		r.Cores += at.rate(counts.Nanos-then.nodes[id].Nanos) / float64(time.Second)
	}
	for _, note := range slices.Backward(at.Notes) {
		r.Errors = append(r.Errors, errorOf(note, r.Name, unlocked))
	}
	return r
}

func (at *moment) restores() (all []restoreView) {
	for _, r := range restoring(at.Status) {
		v := restoreView{Store: r.Store, Partition: r.Partition, Done: r.Position - r.Start, Total: max(r.End, r.Position) - r.Start}
		for _, then := range at.earlier {
			if from, ok := then.restored[storePartition{r.Store, r.Partition}]; ok && from >= r.Start && from < r.Position {
				v.SecondsLeft = at.now.at.Sub(then.at).Seconds() * float64(v.Total-v.Done) / float64(r.Position-from)
				break
			}
		}
		all = append(all, v)
	}
	return all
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

// errorOf gives a locked page only where an error happened, as its cause may quote a record.
func errorOf(note status.Note, instance string, unlocked bool) errorView {
	const hidden = "its text is in the log, and shown here once the page is unlocked"
	v := errorView{Time: note.Time.UnixMilli(), Instance: instance, Text: "an error: " + hidden}
	if e, ok := errors.AsType[*task.RecordError](note.Err); ok {
		v.Record = &recordView{position{e.Topic, e.Partition, e.Offset}, e.Operator, e.Stage.String()}
		v.Text = (&task.RecordError{Position: e.Position, Operator: e.Operator, Stage: e.Stage, Err: errors.New(hidden)}).Error()
	}
	if unlocked {
		v.Text = clip(note.Err.Error())
	}
	return v
}
