// Package bridge lets this module's other packages reach what package streams does not export.
// Package streams sets the functions as it is initialised.
package bridge

import (
	"github.com/freshet-go/freshet/internal/engine"
	"github.com/freshet-go/freshet/internal/graph"
)

var (
	// Graph returns the graph of a *streams.Topology.
	Graph func(topology any) *graph.Graph
	// Engine returns the engine of a *streams.App.
	Engine func(app any) *engine.Engine
	// PublicError turns a task's error into the one that users see.
	PublicError func(error) error
)
