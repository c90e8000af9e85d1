package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

const (
	// A task shows the witness its first records, and then one in so many.
	firstSightings   = 4096
	sightingInterval = 64
	// scannedRows is how many of a store's rows are checked when its task starts.
	scannedRows = 256
	// windowBytes is the least that a window adds to a key.
	windowBytes = 8
)

// Meeting is a set of sources whose equal keys must be in one task.
type Meeting struct {
	// Operator is where they meet.
	Operator *graph.Node
	Sources  []*graph.Node
	// Windowed has the key serdes of those whose keys have windows.
	Windowed map[*graph.Node]layout.WindowedKeys
	// Lead, if set, reads an internal topic, whose rule then holds for every key. Otherwise the topics
	// need only agree with each other.
	Lead *graph.Node
	// Custom is set if the lead's rule is a user's function.
	Custom bool
	// Recode, if set, is a store whose name serdes are told when keys are encoded to be compared.
	// Without it or a lead, keys are compared as their topics have them.
	Recode *layout.Spec
}

func (m *Meeting) fault(format string, args ...any) error {
	err := fmt.Errorf("%w in %s: %s", task.ErrMisplaced, m.Operator.Label(), fmt.Sprintf(format, args...))
	if m.Operator.Processor {
		err = fmt.Errorf("%w. If its state is meant to be by partition, pass streams.StateByPartition", err)
	}
	return err
}

// Guard returns a check of each key on its way to a meeting, or nil if none is needed. The check
// stops the task, whatever the error policy, and reports false, if the key cannot meet its like.
func Guard(op *task.Op, m *Meeting, rule Rule) func(Ref) bool {
	j := m.newJudge(op.ApplicationID, graph.PlanOf(op.Task))
	if j == nil {
		return nil
	}
	place, seen := rule(op.Context, j.topic), 0
	return func(k Ref) bool {
		seen++
		if m.Lead != nil && seen > sightingInterval {
			if want, _, err := place(k, j.partitions); err == nil && want == op.Partition {
				return true
			}
		} else if seen > firstSightings && seen%sightingInterval != 0 {
			return true
		}
		s := sightingAt(op.Position(), op.InputKey())
		if s.topic == "" {
			if s = (sighting{holder: "a timer's output", partition: op.Partition}); m.Lead == nil {
				return true
			}
		}
		f, err := examine(j, place, k, s)
		return op.Check(err) && op.Check(j.decide(f))
	}
}

// GuardStore stops the task if rows that its store already has cannot meet their like. The records
// that brought them may have been read before anything checked them, or under another rule.
func GuardStore(op *task.Op, m *Meeting, rule Rule, spec *layout.Spec, key codec.Serde) {
	j := m.newJudge(op.ApplicationID, graph.PlanOf(op.Task))
	if j == nil {
		return
	}
	format, part, place := spec.NewFormat(), op.Stores[spec.Name], rule(op.Context, j.topic)
	keys, k := key.Codec(), key.Type.New()
	sc := &serde.Context{Context: op.Context, Topic: spec.Changelog(op.ApplicationID), IsKey: true}
	var findings []finding
	for e := range format.Scan(part, layout.All()) {
		s := sighting{holder: "store " + spec.Name, partition: op.Partition, key: bytes.Clone(e.Key)}
		if keys.Decode(sc, s.key, k) != nil {
			break // Whatever reads the row reports that.
		}
		if windows, ok := format.(*layout.Windows); ok {
			s.key, _, _ = windows.Shape.Split(s.key)
		}
		f, err := examine(j, place, k, s)
		f.id = bytes.Clone(f.id)
		if findings = append(findings, f); !op.Check(err) || len(findings) == scannedRows {
			break
		}
	}
	if op.Check(part.Err()) {
		op.Check(j.decide(findings...))
	}
}

// Probe returns the probe for a source all of whose records go to a meeting.
func Probe(m *Meeting, rule Rule, key codec.Serde) graph.Probe {
	return func(ctx context.Context, applicationID string, plan *graph.Plan, sample []graph.Keyed) error {
		j := m.newJudge(applicationID, plan)
		if j == nil {
			return nil
		}
		keys, k, place := key.Codec(), key.Type.New(), rule(ctx, j.topic)
		var findings []finding
		for _, r := range sample {
			// A bad record is left to the error policy, and an outage to the task that meets it.
			if err := keys.Decode(&serde.Context{Context: ctx, Topic: r.Topic, IsKey: true}, r.Key, k); errors.Is(err, serde.ErrOutage) {
				break
			} else if err == nil {
				f, err := examine(j, place, k, sightingAt(r.Position, r.Key))
				if err != nil {
					break
				}
				f.id = bytes.Clone(f.id)
				findings = append(findings, f)
			}
		}
		return j.decide(findings...)
	}
}

// Rival is another internal topic of a meeting, whose rule may differ from that of the one written.
type Rival struct {
	Reader *graph.Node
	Rule   Rule
}

// Settle returns a [Destination.Settle] for the topic that reader reads. It places keys by own, unless
// that is nil, and stops the task before it writes a key that a rival would put elsewhere.
func Settle(op *task.Op, m *Meeting, reader *graph.Node, own Rule, rivals []Rival) Settler {
	name := func(n *graph.Node) string { return n.Source.Internal.Name(op.ApplicationID) }
	var place Placer
	if own != nil {
		place = own(op.Context, name(reader))
	}
	others := make([]Placer, len(rivals))
	for i, r := range rivals {
		others[i] = r.Rule(op.Context, name(r.Reader))
	}
	return func(k Ref, partition, n int32) (int32, bool) {
		if place != nil {
			var err error
			if partition, _, err = place(k, n); err != nil {
				op.Reject(task.Producing, err)
				return 0, false
			}
		}
		for i, other := range others {
			if want, key, err := other(k, n); errors.Is(err, serde.ErrOutage) {
				op.Fail(err)
			} else if err == nil && key != nil && want != partition {
				op.Fail(m.fault("topic %s (%s) puts a key in partition %d, and topic %s (%s) puts it in partition %d. Give both the same PartitionBy and KeySerde",
					name(reader), reader.Site, partition, name(rivals[i].Reader), rivals[i].Reader.Site, want))
			}
		}
		return partition, op.Err() == nil
	}
}
