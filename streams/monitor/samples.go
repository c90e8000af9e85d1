package monitor

import (
	"os"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// keptSamples is how many seconds a rate spans.
const keptSamples = 5

// sample is an instance's totals at one time. Rates come from two of them.
type sample struct {
	at               time.Time
	in, out, dropped int64
	latency, commits sum
	// nodes have, for a sink, what the brokers have taken as Forwarded.
	nodes    []task.Counts
	restored map[storePartition]int64 // positions
}

type storePartition struct {
	store     string
	partition int32
}

type sum struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

func (s sum) minus(other sum) sum { return sum{s.Count - other.Count, s.Seconds - other.Seconds} }
func (s sum) plus(other sum) sum  { return sum{s.Count + other.Count, s.Seconds + other.Seconds} }

func (s sum) mean() *float64 {
	if s.Count == 0 {
		return nil
	}
	return new(s.Seconds / float64(s.Count))
}

func (m *Monitor) sample(s status.Status, now time.Time) sample {
	a := &s.Activity
	v := sample{
		at: now, latency: sum{a.Latency.Count, a.Latency.Seconds}, commits: sum{a.CommitLatency.Count, a.CommitLatency.Seconds},
		nodes: make([]task.Counts, len(m.view.Graph.Nodes)), restored: map[storePartition]int64{},
	}
	written := map[string]int64{}
	for _, series := range m.view.Produced() {
		if series.Acks != "" {
			continue
		}
		if written[series.Topic] = series.Messages.Count; !m.view.IsInternal(series.Topic) {
			v.out += series.Messages.Count
		}
	}
	for _, n := range m.view.Graph.Nodes {
		counts := countsOf(a, n)
		switch {
		case n.Source != nil && n.Source.Internal == nil:
			v.in += counts.Forwarded + dropped(counts)
		case n.Sink != nil && n.Sink.Internal != nil:
			counts.Forwarded = written[n.Sink.Internal.Name(m.app)]
		case n.Sink != nil && n.Sink.Topic != "":
			counts.Forwarded = written[n.Sink.Topic]
		}
		v.nodes[n.ID], v.dropped = counts, v.dropped+dropped(counts)
	}
	for _, r := range restoring(s) {
		v.restored[storePartition{r.Store, r.Partition}] = r.Position
	}
	return v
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

// samples are the last few.
type samples struct {
	mu   sync.Mutex
	list []sample // oldest first; never changed in place
}

func (s *samples) add(latest sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list[max(0, len(s.list)+1-keptSamples):], latest)
}

func (s *samples) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = nil
}

func (s *samples) recent() []sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list
}

// processMemory is the process's resident memory or, where the system has no /proc, what Go holds.
func processMemory() int64 {
	statm, _ := os.ReadFile("/proc/self/statm")
	if fields := strings.Fields(string(statm)); len(fields) > 1 {
		if pages, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			return pages * int64(os.Getpagesize())
		}
	}
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	return int64(held[0].Value.Uint64() - held[1].Value.Uint64())
}
