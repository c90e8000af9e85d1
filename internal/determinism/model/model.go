// Package model says what a topology must give, by definition: each operator is a function of whole
// collections, with no tasks, stores or clocks. It imports nothing of Freshet's.
//
// It also says what has no one right result. [Model.Add] refuses such a node, with the reason, and
// a time, header or count that may vary is marked as such.
package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Sort is what a node gives.
type Sort int

// The sorts.
const (
	Stream Sort = iota + 1
	Table
	WindowedTable
	GlobalTable
	// Sums are a Timer's, whether it has emitted or still stores them. No node reads them.
	Sums
)

// The reasons for a drop.
const (
	nullKey   = "null_key"
	nullValue = "null_value"
	late      = "late"
	duplicate = "duplicate"
)

// Result is what one node must give.
type Result struct {
	// merged is set for a lookup that relies on its task to take both sides in order of time.
	merged bool
	// aggregated is set for a windowed aggregate's own table.
	aggregated bool
	Sort       Sort
	// Records are all of a stream, or a table's final rows.
	Records []Record
	Route
	table

	// second is the node's second output.
	second  []Record
	dropped map[string]int64
	// lateVaries is set if the node counts a table's updates that come out of order.
	lateVaries bool
}

// Model is a topology with its results.
type Model struct {
	Nodes   []Node
	Results []*Result
	// End is at or after the time of every input record.
	End int64
}

// Of evaluates a whole topology.
func Of(nodes []Node, end int64) (*Model, error) {
	m := &Model{End: end}
	for i, n := range nodes {
		if err := m.Add(n); err != nil {
			return nil, fmt.Errorf("n%d: %w", i, err)
		}
	}
	return m, nil
}

// Add evaluates one more node. It fails, and changes nothing, if the node's result would depend on
// the order of arrival, or if Build would refuse it.
func (m *Model) Add(n Node) error {
	s := &step{Node: n, model: m, out: &Result{Sort: Stream, dropped: map[string]int64{}}}
	for _, id := range n.In {
		s.in = append(s.in, m.Results[id])
	}
	s.out.Route = s.route()
	if s.evaluate(); s.refusal != "" {
		return errors.New(s.refusal)
	}
	m.Nodes, m.Results = append(m.Nodes, n), append(m.Results, s.out)
	for id, r := range m.Results {
		if r.merged && m.overtakes(m.Nodes[id]) {
			m.Truncate(len(m.Nodes) - 1)
			return errors.New("a plain table may get ahead of a stream that waits for it through a repartition too")
		}
	}
	return nil
}

// Truncate keeps the first n nodes.
func (m *Model) Truncate(n int) { m.Nodes, m.Results = m.Nodes[:n], m.Results[:n] }

// Dropped counts the dropped records by reason, and names the reasons whose counts may vary.
func (m *Model) Dropped() (counts map[string]int64, vary []string) {
	counts = map[string]int64{}
	for _, r := range m.Results {
		for reason, n := range r.dropped {
			counts[reason] += n
		}
		if r.lateVaries {
			vary = []string{late}
		}
	}
	return counts, vary
}

// step is the evaluation of one node.
type step struct {
	Node
	model   *Model
	in      []*Result
	out     *Result
	refusal string
}

func (s *step) evaluate() {
	switch s.Op {
	case "":
		s.out.Sort = 0
	case From:
		s.out.Records = s.input()
	case FromTable:
		s.toTable(s.input())
	case FromGlobal:
		s.toTable(s.input())
		s.out.Sort = GlobalTable
	case ToTable:
		s.toTable(s.in[0].Records)
	case Aggregate, Cogroup:
		if s.Windows.Shape == "" {
			s.aggregate()
		} else {
			s.aggregateWindows()
		}
	case Final, UntilClosed:
		s.finalResults()
	case Deduplicate:
		s.deduplicate()
	case Timer:
		s.timer()
	case KeyTimer:
		s.keyTimer()
	case SortByTime:
		s.sortByTime()
	case Detect:
		s.detect()
	case Timeouts:
		s.out.Records = s.in[0].second
	case JoinStreams:
		s.joinStreams()
	case Lookup:
		s.lookup()
	case JoinGlobal:
		s.joinGlobal()
	case FilterTable, MapTable, Materialize, Suppress, TableThrough:
		s.mapTable()
	case JoinTables:
		s.joinTables()
	case JoinForeign:
		s.joinForeign()
	case Regroup:
		s.regroup()
	default:
		s.stateless()
	}
}

// require refuses the node unless ok.
func (s *step) require(ok bool, otherwise string) {
	if !ok && s.refusal == "" {
		s.refusal = otherwise
	}
}

// input puts each key of a topic in a lane. Null keys go to any partition.
func (s *step) input() []Record {
	records := slices.Clone(s.Records)
	for i, r := range records {
		if r.Key != "" {
			r.lane = 1
			records[i] = r.on(r.Key)
		}
	}
	return records
}

func (s *step) emit(r Record) { s.out.Records = append(s.out.Records, r) }

// drop returns the records that do not meet the condition, and counts the others.
func (s *step) drop(records []Record, reason string, condition func(Record) bool) []Record {
	kept := where(records, func(r Record) bool { return !condition(r) })
	if n := len(records) - len(kept); n > 0 {
		s.out.dropped[reason] += int64(n)
	}
	return kept
}

func (s *step) withKeys(records []Record) []Record {
	return s.drop(records, nullKey, func(r Record) bool { return r.Key == "" })
}

func (s *step) withValues(records []Record) []Record {
	return s.drop(records, nullValue, func(r Record) bool { return r.Null })
}

func inKeyOrder(rows map[string]Record) (records []Record) {
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		records = append(records, rows[key])
	}
	return records
}
