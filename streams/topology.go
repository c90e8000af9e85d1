package streams

import (
	"github.com/freshet-go/freshet/internal/bridge"
)

// Topology is a checked graph of operators. It never changes, so any number of apps and test
// drivers may share it.
type Topology struct {
	bridgedTopology
	placement *placement
}

type bridgedTopology = bridge.Topology

// Describe lists the sub-topologies with their operators, topics and stores.
func (t *Topology) Describe() string { return bridge.Graph(t).Text() }

// Mermaid draws what Describe lists, as a Mermaid flowchart.
func (t *Topology) Mermaid() string { return bridge.Graph(t).Mermaid() }
