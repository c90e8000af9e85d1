package monitor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// listLife is how long a list of instances is reused, however many pages ask for it.
const listLife = time.Second

type instance struct {
	Process  string     `json:"process"`
	Endpoint string     `json:"endpoint"`
	Self     bool       `json:"self"`
	Phase    string     `json:"phase"`
	Tasks    []taskView `json:"tasks"`
	// Problem says why the instance could not be asked. Its tasks are then as assigned.
	Problem string `json:"problem"`
}

type taskView struct {
	ID   string `json:"id"`
	Role string `json:"role"`
	// Lag is that of the inputs, or for a task that is not active, of the changelogs. -1 is unknown.
	Lag int64 `json:"lag"`
}

func describeSelf(s status.Status) instance {
	self := instance{Process: s.Process, Phase: s.Phase.String()}
	for _, t := range s.Tasks {
		self.Tasks = append(self.Tasks, taskView{t.ID.String(), string(t.Role), lagOf(t)})
	}
	return self
}

func lagOf(t status.Task) (lag int64) {
	if len(t.Inputs)+len(t.Stores) == 0 {
		return -1
	}
	for _, in := range t.Inputs {
		if in.Lag < 0 {
			return -1
		}
		lag += in.Lag
	}
	for _, r := range t.Stores {
		lag += max(0, r.End-r.Position)
	}
	return lag
}

// instances asks each member of the last rebalance for its tasks.
func (m *Monitor) instances() []instance {
	p := m.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.listedAt) < listLife {
		return p.listed
	}
	s := m.view.Status()
	hosts := s.Hosts.List()
	if !slices.ContainsFunc(hosts, func(h assign.Host) bool { return h.Process == s.Process }) {
		hosts = append(slices.Clip(hosts), assign.Host{Process: s.Process})
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	all := make([]instance, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts {
		asking.Go(func() {
			if host.Process == s.Process {
				all[i] = describeSelf(s)
			} else {
				all[i] = p.describe(ctx, host)
			}
			all[i].Endpoint, all[i].Self = host.Endpoint, host.Process == s.Process
		})
	}
	asking.Wait()
	slices.SortFunc(all, instance.compare)
	p.listed, p.listedAt = all, time.Now()
	return all
}

func (a instance) compare(b instance) int {
	return cmp.Or(cmp.Compare(a.Endpoint, b.Endpoint), cmp.Compare(a.Process, b.Process))
}

func (p *peers) describe(ctx context.Context, host assign.Host) instance {
	told, err := p.report(ctx, host)
	if err != nil {
		return assigned(host, query.Reason(err), func(assign.TaskID) int64 { return -1 })
	}
	return told.instance
}

// assigned describes an instance that could not be asked.
func assigned(host assign.Host, problem string, lag func(assign.TaskID) int64) instance {
	in := instance{Process: host.Process, Problem: problem}
	for _, id := range host.Active {
		in.Tasks = append(in.Tasks, taskView{id.String(), string(status.RoleActive), lag(id)})
	}
	for _, id := range host.Standby {
		in.Tasks = append(in.Tasks, taskView{id.String(), string(status.RoleStandby), -1})
	}
	return in
}

// report asks for what an instance tells anyone.
func (p *peers) report(ctx context.Context, host assign.Host) (report, error) {
	if host.Endpoint == "" {
		return report{}, errors.New("it has no application.server, so it cannot be asked")
	}
	r, err := p.request(ctx, http.MethodGet, host.Endpoint, tasksPath, nil)
	if err != nil {
		return report{}, err
	}
	a, err := p.exchange(r)
	if err != nil {
		return report{}, err
	}
	return reportFrom(host, a)
}

// unlockedReport asks for that with keys and the text of errors.
func (p *peers) unlockedReport(ctx context.Context, host assign.Host) (report, error) {
	a, err := p.postTwice(ctx, host.Endpoint, reportPath, nil)
	if err != nil {
		return report{}, err
	}
	return reportFrom(host, a)
}

func reportFrom(host assign.Host, a reply) (report, error) {
	told, err := decodeReply[report](a)
	if err == nil && told.Process != host.Process {
		err = errors.New("another instance answers at its application.server")
	}
	return told, err
}
