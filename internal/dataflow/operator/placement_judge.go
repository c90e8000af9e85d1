package operator

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/serde"
)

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
