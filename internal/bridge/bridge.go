// Package bridge lets this module's other packages reach what package streams does not export.
// Its types embed these, which adds nothing to their API.
package bridge

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/engine"
)

// Topology is the inside of a streams.Topology.
type Topology struct {
	nodes       *graph.Graph
	publicError func(error) error
}

// NewTopology wraps a graph. publicError turns a task's error into the one that users see.
func NewTopology(g *graph.Graph, publicError func(error) error) Topology {
	return Topology{g, publicError}
}

func (t Topology) inside() Topology { return t }

type topology interface{ inside() Topology }

// Graph returns the graph of a *streams.Topology.
func Graph(t topology) *graph.Graph { return t.inside().nodes }

// PublicError turns the error of one of a *streams.Topology's tasks into the one that users see.
func PublicError(t topology, err error) error { return t.inside().publicError(err) }

// App is the inside of a streams.App. It hides its *engine.View's type, or each package that names
// an App would compile the generic code that a View can reach.
type App struct{ view any }

// NewApp wraps what may be seen of an instance.
func NewApp(v *engine.View) App { return App{v} }

func (a App) inside() App { return a }

// View returns what may be seen of a *streams.App.
func View(app interface{ inside() App }) *engine.View { return app.inside().view.(*engine.View) }
