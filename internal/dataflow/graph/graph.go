package graph

import (
	"context"
	"regexp"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Graph is a topology. After Finish it is read-only.
type Graph struct {
	// Nodes are in the order added, so a parent comes before its children.
	Nodes   []*Node
	Globals []*Global
	Subs    []*Sub
	// IdleTimeout, if positive, is the milliseconds without input after which event time moves on.
	IdleTimeout int64
	// Decide, if set, chooses the error policy for each failure.
	Decide task.Decider
	// NoWatermarks lets every operator follow its own records, for a check that must then fail.
	NoWatermarks bool
	// SourceKeys and StoreKeys are for the Outline.
	SourceKeys map[*Node]KeyPlacement
	StoreKeys  map[string]KeyPlacement

	copartitioned [][]*Node
}

// Node is one operator.
type Node struct {
	ID int
	// Kind is the DSL call that added it, Name the user's name for it if any, and Site that
	// call's file and line.
	Kind, Name, Site string
	Parents          []*Node
	Children         []Edge
	// Stores are those that it reads or writes. Nodes that share one run in one task.
	Stores []*layout.Spec
	// Globals names the global stores that it reads.
	Globals []string
	Source  *Source
	Sink    *Sink
	// Holds is set if it keeps results until event time has passed. Delay is then the most by which
	// its output can trail its input, and Grace the part of that which is for disorder.
	Holds        bool
	Delay, Grace int64
	// Reorders is set if its output may leave in another order than its input came, though it has no store.
	Reorders bool
	// Processor is set if it runs a user's processor, which may set timers.
	Processor bool
	// Table, for a lookup, is the node of the table that it reads.
	Table *Node
	// LookedUp is set if it is some lookup's Table.
	LookedUp bool
	// WantsNullKeys makes repartition topics upstream keep records with a null key.
	WantsNullKeys bool
	// LongestCall, for an asynchronous operator, is the most that one record's calls can take.
	LongestCall time.Duration
	// Routes, for a router, is the source whose input it copies.
	Routes *Node
	// Make returns the operator's input for one task: a task.Sink, or for a source a NewSource.
	Make func(op *task.Op, out Outputs) any
}

// Edge leads from one of a node's outputs to a child.
type Edge struct {
	Port int
	To   *Node
}

// NewSource makes a source node's reader for one of its topics.
type NewSource func(topic string) task.Source

// Source is where a node reads: named topics, a pattern, or an internal topic.
type Source struct {
	Topics   []string
	Pattern  *regexp.Regexp
	Internal *Internal
	// EventTime is set if a record's time comes from a function, and not from its Kafka timestamp.
	EventTime bool
	// Reset overrides auto.offset.reset.
	Reset string
	// Probe, if set, judges where the keys of an outside topic are.
	Probe Probe
	// NewPlacer, if set, makes the partitioner that the user says an outside topic is written with.
	NewPlacer func(ctx context.Context, topic string) task.Placer
	// Windowed is the key serde of an outside topic whose keys have windows.
	Windowed layout.WindowedKeys
}

// Sink is where a node writes. With no topic of either kind, each record names its own.
type Sink struct {
	Topic    string
	Internal *Internal
}

// Internal is a repartition or foreign-key topic.
type Internal struct {
	// Suffix is its name after the application id and a dash.
	Suffix string
	// Partitions fixes its partition count, if positive.
	Partitions int32
	Config     map[string]string
	Reader     *Node
	Schemas    layout.Schemas
}

// Name returns the topic's full name.
func (in *Internal) Name(applicationID string) string { return applicationID + "-" + in.Suffix }

// Global is a store that every instance fills from all of a topic's partitions.
type Global struct {
	Spec        *layout.Spec
	Topic, Site string
	// NewLayout makes what applies the topic's records to the store.
	NewLayout func(ctx context.Context) state.Layout
}

// Sub is a sub-topology: nodes that are connected other than through a topic.
type Sub struct {
	ID    int
	Nodes []*Node
	// Stores are in the order of their first use, so none feeds one that comes before it.
	Stores []*layout.Spec
}

// Add numbers a node and adds it.
func (g *Graph) Add(n *Node) *Node {
	n.ID = len(g.Nodes)
	g.Nodes = append(g.Nodes, n)
	return n
}

// Connect sends one of parent's outputs to child.
func Connect(parent *Node, port int, child *Node) {
	parent.Children = append(parent.Children, Edge{port, child})
	child.Parents = append(child.Parents, parent)
}

// Copartition requires the topics that feed these nodes to have equal partition counts.
func (g *Graph) Copartition(nodes ...*Node) { g.copartitioned = append(g.copartitioned, nodes) }

// Hold says that the node keeps results until event time has passed.
func (n *Node) Hold(delay, grace int64) { n.Holds, n.Delay, n.Grace = true, delay, grace }

// Label names the node in errors, logs and metrics.
func (n *Node) Label() string {
	if n.Name != "" {
		return n.Kind + " " + n.Name
	}
	return n.Kind + " (" + n.Site + ")"
}

// Reaches reports whether match holds for n or a node downstream, through internal topics too.
func (n *Node) Reaches(match func(*Node) bool) bool {
	return walk(n, match, func(n *Node) []*Node {
		var next []*Node
		for _, e := range n.Children {
			next = append(next, e.To)
		}
		if n.Sink != nil && n.Sink.Internal != nil {
			next = append(next, n.Sink.Internal.Reader)
		}
		if n.Routes != nil {
			next = append(next, n.Routes)
		}
		return next
	})
}

// sources returns the source nodes that feed n within its sub-topology.
func (n *Node) sources() []*Node {
	var found []*Node
	walk(n, func(n *Node) bool {
		if n.Source != nil {
			found = append(found, n)
		}
		return false
	}, func(n *Node) []*Node { return n.Parents })
	return found
}

func walk(from *Node, stop func(*Node) bool, next func(*Node) []*Node) bool {
	seen := map[*Node]bool{from: true}
	for queue := []*Node{from}; len(queue) > 0; queue = queue[1:] {
		if stop(queue[0]) {
			return true
		}
		for _, n := range next(queue[0]) {
			if !seen[n] {
				seen[n], queue = true, append(queue, n)
			}
		}
	}
	return false
}

// TaskStores lists the stores that are not global.
func (g *Graph) TaskStores() (specs []*layout.Spec) {
	for _, sub := range g.Subs {
		specs = append(specs, sub.Stores...)
	}
	return specs
}

// StoresOf lists a sub-topology's stores. The routers that a plan adds have none.
func (g *Graph) StoresOf(sub int) []*layout.Spec {
	if sub >= len(g.Subs) {
		return nil
	}
	return g.Subs[sub].Stores
}

// Store finds a store, global or not, by name. The sub-topology is nil for a global one.
func (g *Graph) Store(name string) (*layout.Spec, *Sub) {
	for _, sub := range g.Subs {
		for _, spec := range sub.Stores {
			if spec.Name == name {
				return spec, sub
			}
		}
	}
	for _, global := range g.Globals {
		if global.Spec.Name == name {
			return global.Spec, nil
		}
	}
	return nil, nil
}
