package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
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

// sighting is a key in a partition of a topic or store.
type sighting struct {
	holder    string
	topic     string // empty for a store or a timer
	partition int32
	offset    int64
	key       []byte // nil if its bytes there are not known
}

func sightingAt(at record.Position, key []byte) sighting {
	return sighting{"topic " + at.Topic, at.Topic, at.Partition, at.Offset, key}
}

func (s sighting) String() string {
	if s.topic == "" {
		return fmt.Sprintf("partition %d of %s", s.partition, s.holder)
	}
	return fmt.Sprintf("offset %d in partition %d of %s", s.offset, s.partition, s.holder)
}

// judge checks keys for one goroutine.
type judge struct {
	*Meeting
	*witness
	// sources has the meeting's nodes by topic.
	sources map[string]*graph.Node
	// topic is the name that the rule's serde is told.
	topic string
}

// newJudge returns nil if keys cannot fail to meet under the plan.
func (m *Meeting) newJudge(applicationID string, plan *graph.Plan) *judge {
	j := &judge{Meeting: m, sources: map[string]*graph.Node{}}
	var partitions int32
	for _, in := range slices.Concat(plan.Inputs...) {
		if slices.Contains(m.Sources, in.Node) {
			j.sources[in.Topic], partitions = in.Node, plan.Partitions[in.Topic]
		}
	}
	if len(j.sources) < 2 || partitions < 2 {
		return nil
	}
	j.witness = graph.Shared(plan, m, func() *witness { return &witness{partitions: partitions, places: map[uint64][]place{}} })
	if m.Lead != nil {
		j.topic = m.Lead.Source.Internal.Name(applicationID)
	} else if m.Recode != nil {
		j.topic = m.Recode.Changelog(applicationID)
	}
	return j
}

// finding is a sighting with the key's identity, and the partition that a lead wants it in.
type finding struct {
	sighting
	id   []byte
	want int32
}

// examine gives no id to a key that cannot be placed: that is for the operators that use it to report.
func examine(j *judge, place Placer, k Ref, s sighting) (finding, error) {
	if j.topic == "" {
		return finding{sighting: s, id: s.key}, nil
	}
	want, id, err := place(k, j.partitions)
	if errors.Is(err, serde.ErrOutage) {
		return finding{}, err
	} else if err != nil {
		id = nil
	}
	return finding{s, id, want}, nil
}

// decide notes all the findings before it judges any, so that the error can name the partitioner.
func (j *judge) decide(findings ...finding) error {
	findings = slices.DeleteFunc(findings, func(f finding) bool { return f.id == nil })
	for _, f := range findings {
		j.note(f.sighting, f.id)
	}
	for _, f := range findings {
		if j.Lead != nil && f.want != f.partition {
			return j.fault("%s has a key that %s puts in partition %d. %s", f.sighting, j.lead(), f.want, j.remedy(f))
		}
		if j.Lead != nil {
			continue
		}
		if proof := j.conflict(f.sighting, f.id); proof != "" {
			return j.fault("%s. Write them with one partitioner and key serde, or read each with From and call Repartition on it first", proof)
		}
	}
	return nil
}

func (j *judge) lead() string {
	if j.Custom {
		return fmt.Sprintf("the PartitionBy of topic %s", j.topic)
	}
	return fmt.Sprintf("topic %s, by murmur2,", j.topic)
}

func (j *judge) remedy(f finding) string {
	source := j.sources[f.topic]
	if source != nil && source.Source.Internal != nil {
		return "Give every side the same PartitionBy and KeySerde. If the record was written under other ones, or by an earlier release, run `freshet reset`"
	}
	if f.topic == "" && f.key == nil {
		return "Drop KeyUnchanged from the processor that forwards such keys"
	}
	cause := fmt.Sprintf("The keys of %s fit %s", f.holder, j.fit(f.holder))
	if keys := j.Windowed[source]; keys != nil && f.key != nil {
		if inner, _, _ := keys.SplitKey(f.key); j.fit(f.holder) == 0 && record.PartitionFor(inner, j.partitions) == f.partition {
			cause = "It is placed by the key without its window, as To does"
		}
	}
	if window, ok := bytes.CutPrefix(f.key, f.id); ok && len(window) >= windowBytes && record.PartitionFor(f.key, j.partitions) == f.partition {
		cause = "It is placed by the whole key, but a windowed aggregate by the key without its window"
		if f.topic == "" {
			return cause + ": rebuild the store with `freshet reset`, after a Repartition if its input is an outside topic"
		}
		return fmt.Sprintf("%s: read %s with From and call Repartition on it first", cause, f.topic)
	}
	if f.key != nil && !bytes.Equal(f.key, f.id) {
		cause += ", and the two sides' key serdes give this key different bytes"
	}
	if f.topic == "" {
		return fmt.Sprintf("%s. If its input is placed so, give that partitioner to PartitionBy at %s. Otherwise call Repartition on that input, unless the app does already, and rebuild the store with `freshet reset`",
			cause, j.Lead.Site)
	}
	return fmt.Sprintf("%s. Give that partitioner to PartitionBy at %s, or read %s with From and call Repartition on it first", cause, j.Lead.Site, f.topic)
}

func (m *Meeting) fault(format string, args ...any) error {
	err := fmt.Errorf("keys do not meet in %s: %s", m.Operator.Label(), fmt.Sprintf(format, args...))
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
