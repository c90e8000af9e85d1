package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// State stays in the tasks that it was placed in, whatever becomes of its input. An input with another
// number of partitions is routed: tasks that the plan adds copy it into a topic with one partition for
// each task that has state, and put each key where its producers used to.
//
// A router merges its partitions by time, so that a key's records keep their order when it moves. It
// has all the partitions whose numbers are equal modulo the number of routers, which divides every
// count. A hash then keeps each key with one router, and each routed partition has one writer.

// Routing says how an outside topic's records reach their tasks, where its count alone does not.
type Routing struct {
	// Tasks is the count by which the state of its keys is placed, or 0 if they have none.
	Tasks int32 `json:"tasks,omitempty"`
	// Partitions is the topic's count when the rest was decided, or 0 if that count has never differed.
	Partitions int32 `json:"partitions,omitempty"`
	// Routers is how many tasks copy it to its routed topic, or 0 if it is read directly.
	Routers int32 `json:"routers,omitempty"`
	// Partitioner says how they place a key. See [Source.Placer]. It is empty until there are keys to tell it by.
	Partitioner string `json:"partitioner,omitempty"`
	// Mergers, if positive, is how many tasks read a topic with no state, as routers would, until the
	// group has committed the offsets in Until, where its partitions ended when it had grown.
	Mergers int32   `json:"mergers,omitempty"`
	Until   []int64 `json:"until,omitempty"`
}

// Routings are by the outside topic's name.
type Routings map[string]Routing

// The partitioners that a Routing can name beside those of package record.
const (
	// Custom is the source's own.
	Custom = "custom"
	// Windowed is murmur2 of the key without its window.
	Windowed = "murmur2-windowed"
	// Unkeyed takes no account of the key.
	Unkeyed = "none"
)

// A reset tool that knows nothing of routing takes such a topic for a repartition topic, which it is.
const routedSuffix = "-freshet.routed-repartition"

// RoutedTopic names the topic through which an input is routed.
func RoutedTopic(applicationID, input string) string {
	if name := applicationID + "-" + input + routedSuffix; record.LegalTopic(name) {
		return name
	}
	return fmt.Sprintf("%s-%016x%s", applicationID, xxhash.Sum64String(input), routedSuffix)
}

// IsRouted reports whether a topic is one through which some app routes an input.
func IsRouted(topic string) bool { return strings.HasSuffix(topic, routedSuffix) }

// Placer returns the partitioner of that name for one of the source's topics and one goroutine, or
// nil if the source has no such partitioner.
func (s *Source) Placer(ctx context.Context, topic, partitioner string) task.Placer {
	switch known := record.PartitionerNamed(partitioner); {
	case known != 0:
		return func(r *record.Record, n int32) (int32, error) { return known.Place(r.Key, n), nil }
	case partitioner == Custom && s.NewPlacer != nil:
		return s.NewPlacer(ctx, topic)
	case partitioner == Windowed && s.Windowed != nil:
		return func(r *record.Record, n int32) (int32, error) {
			inner, _, _ := s.Windowed.SplitKey(r.Key)
			return record.PartitionFor(inner, n), nil
		}
	}
	return nil
}

// errFirstKey ends a router's session, so that the group's leader looks at the input again.
var errFirstKey = fmt.Errorf("the input has its first keys, which will show how they are to be routed (%w)", serde.ErrOutage)

// addRouter adds the sub-topology that copies a routed input. Its one node is both source and sink.
func (p *Plan) addRouter(in Input) error {
	r, g := p.Routings[in.From], p.graph
	if r.Partitioner == Custom && in.Node.Source.NewPlacer == nil {
		return fmt.Errorf("the keys of %s are routed to their state by the PartitionBy that %s no longer has: give it again", in.From, in.Node.Label())
	}
	n := g.Add(&Node{Kind: in.Node.Kind, Name: in.Node.Name, Site: in.Node.Site, Source: in.Node.Source, Sink: &Sink{Topic: in.Topic}, Routes: in.Node})
	n.Make = func(op *task.Op, out Outputs) any {
		decode := in.Node.Make(op, out).(NewSource)
		return NewSource(func(topic string) task.Source {
			place := n.Source.Placer(op.Context, topic, r.Partitioner)
			if r.Partitioner == "" {
				place = func(*record.Record, int32) (int32, error) { return 0, errFirstKey }
			}
			return op.Router(decode(topic), in.Topic, r.Tasks, place, p.Restores(in))
		})
	}
	g.Subs = append(g.Subs, &Sub{ID: len(g.Subs), Nodes: []*Node{n}})
	p.Tasks, p.Inputs = append(p.Tasks, r.Routers), append(p.Inputs, []Input{{Topic: in.From, Node: n}})
	return nil
}

// Changelog returns the topic that a store is restored from. An input's routed topic takes its place.
func (p *Plan) Changelog(applicationID string, spec *layout.Spec) string {
	if p.Routings[spec.SourceTopic].Routers > 0 {
		return RoutedTopic(applicationID, spec.SourceTopic)
	}
	return spec.Changelog(applicationID)
}

// Restores reports whether a store is restored from the input, which must then keep every row.
func (p *Plan) Restores(in Input) bool { return p.graph.restores(in) }

func (g *Graph) restores(in Input) bool {
	return in.Node.Routes == nil && slices.ContainsFunc(g.TaskStores(), func(s *layout.Spec) bool { return s.SourceTopic == cmp.Or(in.From, in.Topic) })
}

// route adds the routers, and cuts down the tasks of the sub-topologies whose inputs are being merged.
func (p *Plan) route() (errs []error) {
	own := *p.graph
	own.Nodes, own.Subs, p.graph = slices.Clip(own.Nodes), slices.Clip(own.Subs), &own
	for sub, inputs := range p.Inputs {
		var mergers int32
		for _, in := range inputs {
			if mergers = GCD(mergers, p.Routings[in.Topic].Mergers); in.From != "" {
				errs = append(errs, p.addRouter(in))
			}
		}
		if mergers > 0 && len(own.Subs[sub].Stores) == 0 && !slices.ContainsFunc(inputs, Input.Internal) {
			p.Tasks[sub] = mergers
		}
	}
	p.Subs = own.Subs
	return errs
}

// GCD returns the greatest number that divides all the counts. Those that are 0 make no difference.
func GCD(counts ...int32) (divisor int32) {
	for _, n := range counts {
		for n != 0 {
			divisor, n = n, divisor%n
		}
	}
	return divisor
}

// opID is the number under which a task knows the node. A router's drops count as its source's.
func (n *Node) opID() int {
	if n.Routes != nil {
		return n.Routes.ID
	}
	return n.ID
}
