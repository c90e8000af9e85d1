package graph

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Outline is what it takes to save an app, and to move its state to other tasks, without its code.
type Outline struct {
	Subs []SubOutline `json:"subs"`
}

// SubOutline is that of a sub-topology.
type SubOutline struct {
	Inputs []InputOutline `json:"inputs"`
	Stores []StoreOutline `json:"stores,omitempty"`
	// Fixed says why its task count cannot be changed, if so.
	Fixed string `json:"fixed,omitempty"`
}

// The roles of a topic that tasks read.
const (
	Outside       = ""     // others write it
	Loop          = "loop" // it is not internal, yet the app writes it
	Repartition   = "repartition"
	Edits         = "edits" // a truncate is in every partition
	Subscriptions = "subscriptions"
	SinkLog       = "sink"
)

// InputOutline is that of a topic that a sub-topology reads.
type InputOutline struct {
	Topic string `json:"topic"`
	Role  string `json:"role,omitempty"`
	// Suffix is how many bytes at the end of a key, which are windows, play no part in placing it.
	Suffix int `json:"suffix,omitempty"`
	// Matched is set if a pattern chose it.
	Matched bool `json:"matched,omitempty"`
	// Responses, for a foreign-key join's subscriptions, is the topic whose partitions they name.
	Responses string `json:"responses,omitempty"`
}

// Internal reports whether the app owns the topic.
func (in InputOutline) Internal() bool { return in.Role != Outside && in.Role != Loop }

// StoreOutline is that of a store.
type StoreOutline struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Changelog is empty if it has none of its own.
	Changelog string `json:"changelog,omitempty"`
	// Input is a topic whose keys its own are placed like, once they have lost a Suffix.
	Input  string `json:"input,omitempty"`
	Suffix int    `json:"suffix,omitempty"`
	// Table is set if it has the rows of Input, and no others.
	Table bool `json:"table,omitempty"`
	// Source is set if that input, or its routed topic, serves as its changelog.
	Source bool `json:"source,omitempty"`
	// Processor is set if a user's code chooses its keys.
	Processor bool          `json:"processor,omitempty"`
	Windows   *window.Shape `json:"windows,omitempty"`
}

// KeyPlacement is how the keys of a source or a store come to their tasks.
type KeyPlacement struct {
	// Source, for a store, is a node whose keys its own are placed like.
	Source *Node
	Suffix int
	// Role is that of an internal topic, if it is more than a Repartition. Responses goes with Subscriptions.
	Role      string
	Responses *Internal
	// Unknown says why only the app's code could place a key, if so.
	Unknown string
}

// Outline describes the graph, whose sources read those topics.
func (g *Graph) Outline(applicationID string, inputs [][]Input) *Outline {
	o := new(Outline)
	for _, sub := range g.Subs {
		var s SubOutline
		fix := func(why string) {
			if s.Fixed == "" {
				s.Fixed = why
			}
		}
		topics := map[*Node]string{}
		for _, in := range inputs[sub.ID] {
			keys := g.SourceKeys[in.Node]
			out := InputOutline{Topic: cmp.Or(in.From, in.Topic), Role: keys.Role, Suffix: keys.Suffix, Matched: in.Node.Source.Pattern != nil}
			if keys.Responses != nil {
				out.Responses = keys.Responses.Name(applicationID)
			}
			switch internal := in.Node.Source.Internal; {
			case internal == nil && slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Sink != nil && n.Sink.Topic == out.Topic }):
				out.Role = Loop
			case internal == nil:
			case out.Role == SinkLog:
				fix("a sink has a checkpoint for each partition")
			case internal.Partitions > 0:
				fix("the code gives its count with Partitions")
			}
			if out.Role == Outside && in.Node.Source.Internal != nil {
				out.Role = Repartition
			}
			fix(keys.Unknown)
			s.Inputs, topics[in.Node] = append(s.Inputs, out), out.Topic
		}
		for _, spec := range sub.Stores {
			keys := g.StoreKeys[spec.Name]
			out := StoreOutline{Name: spec.Name, Kind: spec.Kind, Input: topics[keys.Source], Suffix: keys.Suffix, Table: spec.Table.Topic != ""}
			out.Processor = g.Nodes[spec.Node].Processor && spec.Kind != layout.SortBufferKind
			if w, ok := spec.NewFormat().(*layout.Windows); ok {
				out.Windows = new(w.Shape)
			}
			if spec.Logged() {
				out.Changelog = spec.Changelog(applicationID)
				fix(keys.Unknown)
			} else if spec.SourceTopic != "" {
				out.Source = true
				fix("the store " + spec.Name + " has its input for a changelog")
			}
			s.Stores = append(s.Stores, out)
		}
		o.Subs = append(o.Subs, s)
	}
	return o
}
