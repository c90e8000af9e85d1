package streams

import (
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/graph"
)

// Topology is a checked graph of operators. It never changes, so any number of apps and test
// drivers may share it.
type Topology struct{ graph *graph.Graph }

// Describe lists the sub-topologies with their operators, topics and stores.
func (t *Topology) Describe() string { return t.graph.Text() }

// Mermaid draws what Describe lists, as a Mermaid flowchart.
func (t *Topology) Mermaid() string { return t.graph.Mermaid() }

func init() {
	bridge.Graph = func(t any) *graph.Graph { return t.(*Topology).graph }
	bridge.PublicError = publicError
}
